"""Tables and folders of images, read into rows."""

from srcl.io.tables._inputs import read_inputs
from srcl.io.tables._options import TableOptions
from srcl.io.tables._references import read_references, usable_rows
from srcl.io.tables._rows import Row, Rows

__all__ = ["Row", "Rows", "TableOptions", "read_inputs", "read_references", "usable_rows"]
