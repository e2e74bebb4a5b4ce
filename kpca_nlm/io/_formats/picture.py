"""PNG, JPEG and BMP."""

import io
import struct
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, PngImagePlugin

from srcl._common.decoder.picture import Picture, open_picture

from .._geometry import MM_PER_INCH, Geometry, length, spelled
from .._stored import MAX_PLANE_PIXELS, Output, Plane, StoredScan, require_dtype

_NAMES = {".png": "PNG", ".bmp": "BMP"}
_JPEG_OPTIONS = {"quality": 95, "subsampling": 0}
_MOST_JPEG_DPI = 2**16 - 1
_SHAPING_DPI = 300  # For pixels of which only the shape is known. JPEG rounds it to a whole number.
_PNG_HEADER_BYTES = 33  # The signature and IHDR, which must come first.


def read(path: Path) -> StoredScan:
    picture = open_picture(path, MAX_PLANE_PIXELS)
    return StoredScan.of(
        picture,
        read=lambda indices: map(np.copy, picture.read(indices)),
        geometry=picture_geometry(picture),
        header=picture,
    )


def picture_geometry(picture: Picture) -> Geometry:
    """A picture's resolution is often for printing, so its steps have no unit."""
    return Geometry(x=length(picture.steps[0], None), y=length(picture.steps[1], None))


def write(output: Output, planes: Iterator[Plane], scan: StoredScan) -> None:
    name = _NAMES.get(output.suffix, "JPEG")
    if scan.n_planes > 1:
        raise ValueError(
            f"{name} holds one picture, and this file has {scan.n_planes}. "
            "Write TIFF, NPY or the input's own format."
        )
    require_dtype(scan, name, "uint8", *(["uint16"] if name == "PNG" else []))
    if name != "PNG" and scan.channels in (2, 4):
        raise ValueError(f"{name} cannot hold transparency. Write PNG or TIFF instead.")
    (plane,) = planes
    options: dict[str, Any] = dict(_JPEG_OPTIONS) if name == "JPEG" else {}
    if isinstance(source := scan.header, Picture) and source.channels == scan.channels:
        options["icc_profile"] = source.icc_profile
    dpi = _dpi(scan)
    if name == "PNG":
        _write_png(output.file, plane, options, dpi, scan.geometry)
    else:
        options |= {"dpi": dpi} if dpi and max(dpi) <= _MOST_JPEG_DPI else {}
        Image.fromarray(plane).save(output.file, name, **options)


def _dpi(scan: StoredScan) -> tuple[float, float] | None:
    """Return the dots per inch across and down, or None if nothing is known of a pixel."""
    x, aspect = scan.geometry.x, scan.geometry.aspect
    if x.unit or x.step != 1:
        across = MM_PER_INCH / x.step
    elif isinstance(scan.header, Picture) and scan.header.dpi:
        across = scan.header.dpi
    elif aspect != 1:
        across = _SHAPING_DPI
    else:
        return None
    return across, across * aspect


def _write_png(
    file: Any, plane: Plane, options: dict[str, Any], dpi: Any, geometry: Geometry
) -> None:
    content = io.BytesIO()
    if plane.dtype == np.uint16 and plane.ndim == 3:  # Pillow would cut it to 8 bits.
        from imagecodecs import png_encode

        content.write(png_encode(np.ascontiguousarray(plane)))
    else:
        Image.fromarray(plane).save(content, "PNG", **options)
    file.write(content.getbuffer()[:_PNG_HEADER_BYTES])
    if dpi:
        per_metre = (round(1000 * each / MM_PER_INCH) for each in dpi)
        PngImagePlugin.putchunk(file, b"pHYs", struct.pack(">IIB", *per_metre, 1))
    if geometry.x.unit or geometry.x.step != 1:  # ITK reads this chunk alone, as millimetres.
        PngImagePlugin.putchunk(file, b"sCAL", b"\1" + spelled(geometry.steps[:2], "\0").encode())
    file.write(content.getbuffer()[_PNG_HEADER_BYTES:])
