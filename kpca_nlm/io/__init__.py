"""Read, despeckle and write ultrasound files: pictures, loops, volumes and arrays."""

from ._despeckle import FileReport, despeckle_file
from ._scan import Scan, find_series, read_mask, read_scan
from ._write import write_scan

__all__ = [
    "FileReport",
    "Scan",
    "despeckle_file",
    "find_series",
    "read_mask",
    "read_scan",
    "write_scan",
]
