"""PNG, JPEG and BMP."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import IO, Any

import imagecodecs
import numpy as np
from PIL import ExifTags, Image

from ._source import (
    MAX_PLANE_PIXELS,
    Plane,
    ScanError,
    Source,
    check_limits,
    positive_pair,
    require_dtype,
    swaps_axes,
    upright,
)

_MM_PER_INCH = 25.4
_PNG_DEPTH_OFFSET = 24  # The bit depth, then the colour type, in the leading IHDR chunk.
_PNG_CHANNELS = {2: 3, 4: 2, 6: 4}
_JPEG_OPTIONS = {"quality": 95, "subsampling": 0}


def read(path: Path) -> Source:
    with _open(path) as image:
        check_limits(image.size[::-1])
        if image.format == "PNG" and getattr(image, "n_frames", 1) > 1:
            raise ScanError("An animated PNG cannot be read. Save the loop as TIFF or video.")
        orientation = image.getexif().get(ExifTags.Base.Orientation, 1)
        mode = _plain_mode(image)
        deep_channels = _deep_png_channels(path) if image.format == "PNG" else None
        size, dpi = image.size, positive_pair(*image.info.get("dpi", (0, 0)))
        profile = image.info.get("icc_profile") if image.mode == mode else None

    def planes(indices: Sequence[int]) -> Iterator[Plane]:
        if deep_channels:  # Pillow would cut these to 8 bits.
            pixels = imagecodecs.png_decode(path.read_bytes())[..., :deep_channels]
        else:
            with _open(path) as image:
                pixels = np.array(image.convert(mode))
        yield upright(pixels, orientation)

    if swaps_axes(orientation):
        size, dpi = size[::-1], dpi and dpi[::-1]
    channels = deep_channels or Image.getmodebands(mode)
    options = {"dpi": dpi, "icc_profile": profile}
    return Source(
        shape=size[::-1] + ((channels,) if channels > 1 else ()),
        dtype=np.dtype(np.uint16 if deep_channels or mode == "I;16" else np.uint8),
        read=planes,
        header={name: value for name, value in options.items() if value},
    )


def write(file: IO[bytes], planes: Iterator[Plane], source: Source, suffix: str) -> None:
    name = Image.registered_extensions()[suffix]
    if source.n_planes > 1:
        raise ValueError(
            f"{name} holds one picture, and this file has {source.n_planes}. "
            "Write TIFF, NPY or the input's own format."
        )
    require_dtype(source, name, "uint8", *(["uint16"] if name == "PNG" else []))
    if name != "PNG" and source.channels in (2, 4):
        raise ValueError(f"{name} cannot hold transparency. Write PNG or TIFF instead.")
    (plane,) = planes
    if plane.dtype == np.uint16 and plane.ndim == 3:
        file.write(imagecodecs.png_encode(np.ascontiguousarray(plane)))
        return
    options: dict[str, Any] = dict(source.header or {})
    if source.pixel_spacing:
        options["dpi"] = tuple(_MM_PER_INCH / step for step in source.pixel_spacing[::-1])
    if name == "JPEG":
        options |= _JPEG_OPTIONS
    Image.fromarray(plane).save(file, name, **options)


def _open(path: Path) -> Image.Image:
    try:
        return Image.open(path, formats=("PNG", "JPEG", "BMP"))
    except (Image.DecompressionBombError, Image.DecompressionBombWarning) as error:
        raise ScanError(f"The picture is past the limit of {MAX_PLANE_PIXELS:,} pixels.") from error
    except Image.UnidentifiedImageError as error:
        raise ScanError("The file is not a PNG, JPEG or BMP picture, or is damaged.") from error


def _plain_mode(image: Image.Image) -> str:
    """Return the mode in which values are brightness or colour, not indices or inks."""
    if image.mode in ("L", "LA", "I;16", "RGB", "RGBA"):
        return image.mode
    if image.mode == "1":
        return "L"
    return "RGBA" if image.has_transparency_data else "RGB"


def _deep_png_channels(path: Path) -> int | None:
    with path.open("rb") as file:
        file.seek(_PNG_DEPTH_OFFSET)
        bit_depth, colour_type = file.read(2)
    return _PNG_CHANNELS.get(colour_type) if bit_depth == 16 else None
