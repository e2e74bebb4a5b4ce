"""PNG, JPEG, BMP and GIF, through Pillow."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from PIL import ExifTags, Image, PngImagePlugin

from .stored import Plane, StoredImage, UnreadableError, check_size, cut_short, swaps_axes, upright

JPEG_SIGNATURE = b"\xff\xd8\xff"
GIF_SIGNATURE = b"GIF8"
GIF_ASPECT_OFFSET = 12
TIFF_SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")

_SIGNATURES = {"JPEG": JPEG_SIGNATURE, "PNG": b"\x89PNG", "BMP": b"BM", "GIF": GIF_SIGNATURE}
_PNG_DEPTH_OFFSET = 24  # The bit depth, then the colour type, in the leading IHDR chunk.
_PNG_CHANNELS = {2: 3, 4: 2, 6: 4}
_PNG_FIRST_CHUNK = 8
_GIF_TRAILER = b";"


@dataclass(frozen=True, kw_only=True)
class Picture(StoredImage):
    full_size: tuple[int, ...]  # Rows and columns, had the picture not been reduced.
    dpi: float | None = None  # Across.
    steps: tuple[float, ...] = (1.0, 1.0)  # The width and the height of a pixel.
    icc_profile: bytes | None = None
    durations: tuple[float, ...] = ()  # Seconds for each frame of a GIF; 0 if it gives none.


def signature(path: Path) -> bytes:
    """Return a file's first bytes, which tell its format."""
    with path.open("rb") as file:
        return file.read(4)


def open_picture(
    path: Path, max_pixels: int, *, keep_indices: bool = False, min_side: int | None = None
) -> Picture:
    """Open a picture by its content.

    With `keep_indices` a palette is not looked up. With `min_side` a JPEG is decoded at a half, a
    quarter or an eighth of its size, so long as both sides stay that long, and the pixels are
    read-only, which saves a copy.
    """
    with _opened(path, max_pixels) as image:
        check_size(image.height, image.width, max_pixels)
        if image.format == "GIF":
            return _open_gif(path, image, max_pixels)
        if image.format == "PNG" and getattr(image, "n_frames", 1) > 1:
            raise UnreadableError("An animated PNG cannot be read. Save the loop as TIFF or GIF.")
        size, dpi, steps = image.size[::-1], image.info.get("dpi"), _steps(path, image)
        if min_side is not None:
            image.draft(None, (min_side, min_side))
        orientation = image.getexif().get(ExifTags.Base.Orientation, 1)
        pixels = _deep_colour(path) if image.format == "PNG" else None
        if pixels is None and keep_indices and image.mode == "P":
            pixels = np.array(image)
        elif pixels is None:
            pixels = as_plane(image, writable=min_side is None)
        profile = image.info.get("icc_profile") if image.mode == _plain_mode(image) else None
    pixels = upright(pixels, orientation)
    step = -1 if swaps_axes(orientation) else 1
    return Picture(
        shape=pixels.shape,
        dtype=pixels.dtype,
        read=lambda indices: iter([pixels]),
        full_size=size[::step],
        dpi=float(dpi[::step][0]) if dpi else None,
        steps=steps[::step],
        icc_profile=profile,
    )


def as_plane(image: Image.Image, *, writable: bool = True) -> Plane:
    """Return the pixels as brightness or colour, never as indices or inks."""
    mode = _plain_mode(image)
    return np.array(image if image.mode == mode else image.convert(mode), copy=writable or None)


def _plain_mode(image: Image.Image) -> str:
    if image.mode in ("L", "LA", "I;16", "RGB", "RGBA"):
        return image.mode
    if image.mode == "1":
        return "L"
    return "RGBA" if image.has_transparency_data else "RGB"


def _opened(path: Path, max_pixels: int) -> Image.Image:
    start = signature(path)
    name = next((name for name, mark in _SIGNATURES.items() if start.startswith(mark)), None)
    if name is None:
        raise UnreadableError("The file is not a JPEG, PNG, TIFF, BMP, GIF or DICOM picture.")
    try:
        return Image.open(path, formats=[name])  # Offered more, Pillow imports all of its plugins.
    except (Image.DecompressionBombError, Image.DecompressionBombWarning):
        raise UnreadableError(f"The picture is past the limit of {max_pixels:,} pixels.") from None
    except Image.UnidentifiedImageError:
        raise UnreadableError(
            f"The file starts as {name}, but its header is cut short or describes a variant "
            "that cannot be read, such as 12-bit JPEG."
        ) from None


def _steps(path: Path, image: Image.Image) -> tuple[float, float]:
    """Return a pixel's size in millimetres where ITK reads one, and else just its shape."""
    info = image.info
    if image.format == "PNG" and (scale := _png_scale(path)):
        return scale
    density = info.get("dpi") if info.get("jfif_unit") else info.get("jfif_density")
    across, down = map(float, density or info.get("dpi") or info.get("aspect") or (1, 1))
    if not (across > 0 and down > 0):
        return 1.0, 1.0
    return (25.4 / across, 25.4 / down) if info.get("jfif_unit") else (1.0, across / down)


def _png_scale(path: Path) -> tuple[float, float] | None:
    """Read the sCAL chunk, which Pillow passes over: a unit, and two numbers as text."""
    with path.open("rb") as file:
        file.seek(_PNG_FIRST_CHUNK)
        chunks = PngImagePlugin.ChunkStream(file)
        while (chunk := chunks.read())[0] not in (b"sCAL", b"IDAT"):
            file.seek(chunk[2] + 4, 1)  # Its data and its checksum.
        if chunk[0] != b"sCAL":
            return None
        width, height = file.read(chunk[2])[1:].split(b"\0")
    return float(width), float(height)


def _deep_colour(path: Path) -> Plane | None:
    """Decode a 16-bit PNG of several channels, which Pillow would cut to 8 bits."""
    with path.open("rb") as file:
        file.seek(_PNG_DEPTH_OFFSET)
        bit_depth, colour_type = file.read(2)
    if bit_depth != 16 or colour_type not in _PNG_CHANNELS:
        return None
    from imagecodecs import png_decode

    return png_decode(path.read_bytes())[..., : _PNG_CHANNELS[colour_type]]


def _open_gif(path: Path, image: Any, max_pixels: int) -> Picture:
    """A GIF says nowhere whether it is grey or opaque, so every frame is looked at."""
    n_frames = image.n_frames
    check_size(image.height, image.width, max_pixels, n_frames)
    with path.open("rb") as file:
        aspect_code = file.read(GIF_ASPECT_OFFSET + 1)[-1]
        file.seek(-1, 2)
        has_end = file.read() == _GIF_TRAILER
    is_grey, is_opaque, durations = True, True, []
    for index in range(n_frames):
        image.seek(index)
        try:
            pixels = np.asarray(image.convert("RGBA"))
        except OSError as error:
            if has_end:
                raise
            raise cut_short(index, None) from error
        is_grey = is_grey and bool((pixels[..., 1:3] == pixels[..., :1]).all())
        is_opaque = is_opaque and pixels[..., 3].min() == 255
        durations.append(image.info.get("duration", 0) / 1000)
    mode = ("L" if is_grey else "RGB") + ("" if is_opaque else "A")

    def planes(indices: Sequence[int]) -> Iterator[Plane]:
        with _opened(path, max_pixels) as loop:
            for index in indices:
                loop.seek(index)
                yield np.array(loop.convert("RGBA").convert(mode))

    size = image.size[::-1]
    no_end = f"The GIF has no end mark, so it may be cut short after {n_frames:,} frames."
    return Picture(
        shape=size if mode == "L" else (*size, len(mode)),
        dtype=np.dtype(np.uint8),
        read=planes,
        n_planes=n_frames,
        warnings=() if has_end else (no_end,),
        full_size=size,
        steps=(1.0, 64 / (aspect_code + 15) if aspect_code else 1.0),
        durations=tuple(durations),
    )
