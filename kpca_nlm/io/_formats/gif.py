"""GIF pictures and loops."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from PIL import GifImagePlugin, Image

from srcl._common.decoder.picture import GIF_ASPECT_OFFSET, Picture, open_picture

from .._geometry import rising
from .._stored import MAX_PLANE_PIXELS, Output, Plane, StoredScan, require_dtype
from .picture import picture_geometry

_DEFAULT_FRAME_TIME = 0.04
_TICKS_PER_SECOND = 100
_FEWEST_TICKS = 2  # Browsers show a shorter frame for a tenth of a second.
_MOST_TICKS = _MAX_SIDE = 2**16 - 1
_CLEAR = 255  # The index of transparent pixels.
_WITH_TRANSPARENCY = {"transparency": _CLEAR, "disposal": 2}  # No frame shows through the next.


def read(path: Path) -> StoredScan:
    loop = open_picture(path, MAX_PLANE_PIXELS)
    *starts, end = np.cumsum([0, *loop.durations]).tolist()
    geometry = picture_geometry(loop)
    if all(loop.durations):
        geometry = geometry.timed(starts, end / loop.n_planes)
    return StoredScan.of(loop, geometry=geometry, header=loop)


def write(output: Output, planes: Iterator[Plane], scan: StoredScan) -> None:
    """Write a frame at a time. Pillow's `save` holds them all, and merges equal neighbours."""
    require_dtype(scan, "GIF", "uint8")
    if scan.depth > 1:
        raise ValueError("GIF cannot hold volumes. Write TIFF instead.")
    if max(scan.shape) > _MAX_SIDE:
        raise ValueError(
            f"GIF cannot hold a side of over {_MAX_SIDE:,} pixels. Write TIFF instead."
        )
    milliseconds = _ticks(scan) * 1000 / _TICKS_PER_SECOND
    options: dict[str, Any] = _WITH_TRANSPARENCY if scan.channels in (2, 4) else {}
    for index, plane in enumerate(planes):
        frame = _indexed(plane)
        if index == 0:
            header, _ = GifImagePlugin.getheader(frame.copy(), info={"loop": 0})
            screen = bytearray(b"".join(header))
            screen[GIF_ASPECT_OFFSET] = _aspect_code(scan.geometry.aspect)
            output.file.write(screen)
        duration = int(milliseconds[index])
        output.file.writelines(
            GifImagePlugin.getdata(frame, duration=duration, include_color_table=True, **options)
        )
    output.file.write(b";")


def _ticks(scan: StoredScan) -> Plane:
    """Return the length of each frame, or refuse a loop that would not keep its pace."""
    edges = scan.geometry.frame_edges(scan.n_frames, _DEFAULT_FRAME_TIME) * _TICKS_PER_SECOND
    fewest = 1 if isinstance(scan.header, Picture) else _FEWEST_TICKS  # A GIF keeps its own.
    ends = rising(np.rint(edges), fewest)  # Rounding the lengths would make the loop drift.
    ticks = np.diff(ends)
    is_kept = np.abs(ends - edges).max() <= _FEWEST_TICKS and ticks.max() <= _MOST_TICKS
    if not is_kept and scan.n_frames > 1:
        raise ValueError(
            f"GIF cannot hold a rate of {_TICKS_PER_SECOND / np.diff(edges).min():.4g} frames a "
            "second: its frames last from 0.02 to 655 seconds. Write .mp4 or TIFF instead."
        )
    return np.minimum(ticks, _MOST_TICKS)


def _aspect_code(aspect: float) -> int:
    code = round(64 * aspect - 15)  # GIF89a, section 18.
    if not 0 < code < 256:
        raise ValueError(
            f"GIF cannot hold a pixel aspect ratio of {aspect:.3g}. Write .mp4 or TIFF instead."
        )
    return 0 if aspect == 1 else code


def _indexed(plane: Plane) -> Image.Image:
    """Keep up to 256 colours exactly, and else the nearest of 256. Dither would add grain."""
    picture = Image.fromarray(plane)
    if plane.ndim == 2:
        return picture.convert("P")
    has_alpha = picture.has_transparency_data
    indexed = picture.convert("RGB").quantize(
        256 - has_alpha, Image.Quantize.MAXCOVERAGE, dither=Image.Dither.NONE
    )
    if has_alpha:
        if not np.isin(plane[..., -1], (0, 255)).all():
            raise ValueError("GIF cannot hold partial transparency. Write PNG or TIFF instead.")
        indexed.putpalette(bytes(indexed.getpalette() or ()).ljust(3 * 256, b"\0"))
        indexed.paste(_CLEAR, mask=Image.fromarray(plane[..., -1] == 0))
    return indexed
