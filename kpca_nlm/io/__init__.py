"""Read, despeckle and write ultrasound files: PNG, JPEG, BMP, TIFF, NPY, DICOM, NIfTI and video."""

from ._despeckle import despeckle_file
from ._scan import Scan, read_mask, read_scan, write_scan

__all__ = ["Scan", "despeckle_file", "read_mask", "read_scan", "write_scan"]
