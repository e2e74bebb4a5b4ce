"""Goes once the reports read the rows' caveats."""

from srcl.grading._caveats import NOT_CALIBRATED as NOT_CALIBRATED
