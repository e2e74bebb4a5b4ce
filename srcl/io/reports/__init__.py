"""The HTML reports."""

from srcl.io.reports._cards import report_pictures

__all__ = ["report_pictures"]
