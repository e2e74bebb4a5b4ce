"""TIFF pictures and stacks, through tifffile."""

import json
import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import tifffile
from PIL import Image
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC, RESUNIT

from .picture import as_plane
from .stored import Plane, StoredImage, UnreadableError, check_size, cut_short, swaps_axes, upright

_PLAIN = (PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.MINISWHITE, PHOTOMETRIC.RGB, PHOTOMETRIC.PALETTE)
_CONVERTED_BY_PILLOW = (PHOTOMETRIC.SEPARATED, PHOTOMETRIC.YCBCR, PHOTOMETRIC.CIELAB)


@dataclass(frozen=True, kw_only=True)
class TiffStack(StoredImage):
    """The pages of a TIFF file that are like its first."""

    open_pages: Callable[[], AbstractContextManager[Callable[[int], Plane]]]
    stack_shape: tuple[int, ...]  # The axes along which the pages are stacked.
    axes: str  # tifffile's letters for those, and then for the axes of a page as it is stored.
    is_planar: bool  # A page's samples are stored before its rows.
    has_alpha: bool
    n_unlike: int  # Pages of another size or type that are not marked as thumbnails.
    is_transposed: bool  # Rows are stored as columns.
    resolution: tuple[float, float]  # As stored: across, then down.
    resolution_unit: int
    description: dict[str, Any]  # ImageJ's or tifffile's.
    ome_xml: str | None


def open_tiff(path: Path, max_pixels: int, *, keep_indices: bool = False) -> TiffStack:
    """Open a TIFF file. With `keep_indices` a palette is not looked up."""
    with _opened(path) as tiff:
        if not tiff.pages:
            raise UnreadableError("The file has no image; it may be cut short.")
        first = tiff.pages.first
        check_size(first.imagelength, first.imagewidth, max_pixels, len(tiff.pages))
        shape, dtype = _plane_layout(first, keep_indices)
        description = tiff.imagej_metadata or _shaped_description(first)
        numbers, n_unlike = _whole_pages(tiff, description)
        axes, stack_shape, numbers, run_offset = _stack(tiff, numbers, description)
        orientation = int(first.tags.valueof("Orientation", 1))
        resolution, ome_xml = first.resolution, tiff.ome_metadata
        unit = first.resolutionunit if "XResolution" in first.tags else RESUNIT.NONE
    n_planes = math.prod(stack_shape)
    check_size(first.imagelength, first.imagewidth, max_pixels, n_planes)

    def read_page(tiff: Any, index: int) -> Plane:
        if run_offset is None:
            page = tiff.pages[numbers[index]]
            pixels = _by_pillow(path, page) if _needs_pillow(page) else page.asarray()
        else:
            page = tiff.pages.first
            tiff.filehandle.seek(run_offset + index * page.nbytes)
            run = tiff.filehandle.read_array(tiff.byteorder + page.dtype.char, page.size)
            pixels = run.reshape(page.shape)
        return upright(_displayed(pixels, page, keep_indices), orientation)

    @contextmanager
    def open_pages() -> Iterator[Callable[[int], Plane]]:
        with _opened(path) as tiff:
            yield partial(read_page, tiff)

    def planes(indices: Sequence[int]) -> Iterator[Plane]:
        with open_pages() as page:
            yield from map(page, indices)

    is_narrow = dtype.kind == "u" and first.bitspersample < 8 * dtype.itemsize
    is_indexed = first.photometric == PHOTOMETRIC.PALETTE
    return TiffStack(
        shape=(shape[1], shape[0], *shape[2:]) if swaps_axes(orientation) else shape,
        dtype=dtype,
        read=planes,
        n_planes=n_planes,
        stored_range=(0, 2**first.bitspersample - 1) if is_narrow and not is_indexed else None,
        inverted=first.photometric == PHOTOMETRIC.MINISWHITE,
        warnings=("A channel of no stated meaning is left out.",) * _has_spare_channel(first),
        open_pages=open_pages,
        stack_shape=stack_shape,
        axes=axes,
        is_planar=first.axes == "SYX",
        has_alpha=any(first.extrasamples),
        n_unlike=n_unlike,
        is_transposed=swaps_axes(orientation),
        resolution=resolution,
        resolution_unit=unit,
        description=description,
        ome_xml=ome_xml,
    )


def as_one_picture(stack: TiffStack) -> StoredImage:
    """Join the three channels of an ImageJ or OME composite, which are a page each."""
    if (stack.axes, stack.stack_shape) != ("CYX", (3,)):
        return stack
    return replace(
        stack,
        shape=(*stack.shape, 3),
        n_planes=1,
        read=lambda _: iter([np.dstack(list(stack.read(range(3))))]),
    )


def _opened(path: Path) -> Any:
    return tifffile.TiffFile(path, _multifile=False)  # OME-TIFF may name other files.


def _shaped_description(page: Any) -> dict[str, Any]:
    text = page.shaped_description or ""
    return json.loads(text) if text.startswith("{") else {}


def _needs_pillow(page: Any) -> bool:
    decodes_to_rgb = page.compression == COMPRESSION.JPEG and page.photometric == PHOTOMETRIC.YCBCR
    return page.photometric in _CONVERTED_BY_PILLOW and not decodes_to_rgb


def _by_pillow(path: Path, page: Any) -> Plane:
    with path.open("rb") as file, Image.open(file, formats=["TIFF"]) as image:
        image.seek(page.index)
        # Pillow turns a TIFF upright as it loads it, which the caller does too.
        orientation = int(page.tags.valueof("Orientation", 1))
        return upright(as_plane(image), {6: 8, 8: 6}.get(orientation, orientation))


def _has_spare_channel(page: Any) -> bool:
    return bool(
        page.photometric == PHOTOMETRIC.RGB and page.extrasamples == (EXTRASAMPLE.UNSPECIFIED,)
    )


def _plane_layout(page: Any, keep_indices: bool) -> tuple[tuple[int, ...], np.dtype[Any]]:
    size, n_samples = (page.imagelength, page.imagewidth), page.samplesperpixel
    if page.photometric not in _PLAIN + _CONVERTED_BY_PILLOW:
        name = getattr(page.photometric, "name", page.photometric)
        raise UnreadableError(f"TIFF with the photometric interpretation {name} cannot be read.")
    if page.dtype is None or page.imagedepth > 1:
        raise UnreadableError("TIFF with 3-D pages, or samples of this type, cannot be read.")
    if _needs_pillow(page):
        if page.bitspersample != 8:
            raise UnreadableError(f"{page.photometric.name} TIFF can be read with 8 bits only.")
        return (*size, 3), np.dtype(np.uint8)
    if page.photometric == PHOTOMETRIC.PALETTE and not keep_indices:
        if n_samples > 1:
            raise UnreadableError("Palette TIFF with transparency cannot be read.")
        return (*size, 3), np.dtype(np.uint8)
    if n_samples > 4:
        raise UnreadableError(f"A pixel has {n_samples} channels; at most 4 can be read.")
    n_samples -= _has_spare_channel(page)
    return size + (n_samples,) * (n_samples > 1), np.dtype(page.dtype.name)


def _whole_pages(tiff: Any, description: dict[str, Any]) -> tuple[list[int], int]:
    """Return the numbers of the pages that are like the first, and how many are not.

    tifffile only logs a chain of pages that breaks off, and fills a cut JPEG strip with grey.
    """
    first, file = tiff.pages.first, tiff.filehandle
    numbers, n_unlike, n_whole = [], 0, 0
    for number in range(len(tiff.pages)):
        try:
            page = tiff.pages[number]
        except tifffile.TiffFileError:
            break
        ends = map(sum, zip(page.dataoffsets, page.databytecounts, strict=False))
        if not page.dataoffsets or max(ends, default=0) > file.size:
            break
        n_whole += 1
        if number and (page.is_reduced or page.is_mask):
            continue
        if _kind_of(page) == _kind_of(first):
            numbers.append(number)
        else:
            n_unlike += 1
    file.seek(tiff.pages.next_page_offset)
    chain_ends = file.read(tiff.tiff.offsetsize) == bytes(tiff.tiff.offsetsize)
    if n_whole < len(tiff.pages) or not chain_ends:
        expected = max(_declared_planes(first, description), len(tiff.pages) + (not chain_ends))
        raise UnreadableError(
            f"The file is cut short: {n_whole:,} of its {expected:,} or more pages can be read."
        )
    return numbers, n_unlike


def _kind_of(page: Any) -> tuple[Any, ...]:
    return page.shape, page.dtype, page.photometric


def _declared_planes(first: Any, description: dict[str, Any]) -> int:
    return int(description.get("images") or math.prod(description.get("shape", ())) // first.size)


def _stack(
    tiff: Any, numbers: list[int], description: dict[str, Any]
) -> tuple[str, tuple[int, ...], list[int], int | None]:
    """Return the axes, the stack's shape, its pages in order, and its offset if one page is all."""
    first = tiff.pages.first
    declared = _declared_planes(first, description)
    in_turn = f"I{first.axes}", (len(numbers),), numbers, None
    # Pages that were appended one by one are a series each, which tifffile lists in quadratic time.
    if 0 < declared < len(numbers):
        return in_turn
    series = tiff.series[0]
    n_planes = series.size // first.size
    if n_planes < declared:
        raise cut_short(n_planes, declared, "pages")
    if n_planes < len(numbers):
        return in_turn
    axes, shape = series.axes, series.shape[: -first.ndim]
    if series.shape[-first.ndim :] != first.shape:  # A trailing axis of length 1, say.
        axes, shape = f"I{first.axes}", (n_planes,)
    if axes == "CYX" and n_planes > 4 and tiff.is_imagej:
        axes = "QYX"  # Too many for colour. tifffile calls unnamed planes channels for ImageJ.
    if series.is_truncated:  # ImageJ's large files list one page, and the rest follow it.
        n_found = (tiff.filehandle.size - series.dataoffset) // first.nbytes
        if n_found < n_planes:
            raise cut_short(n_found, n_planes, "pages")
        return axes, shape, numbers, series.dataoffset
    if n_planes > len(numbers):
        raise UnreadableError(
            f"The file holds {len(numbers):,} of the {n_planes:,} pages that its header lists. "
            "A stack that is spread over several files cannot be read."
        )
    return axes, shape, [page.index for page in series] if tiff.is_ome else numbers, None


def _displayed(pixels: Plane, page: Any, keep_indices: bool) -> Plane:
    if _needs_pillow(page):
        return pixels
    if page.photometric == PHOTOMETRIC.PALETTE and not keep_indices:
        colours = page.colormap.T
        return (colours >> 8 if colours.max() > 255 else colours).astype(np.uint8).take(pixels, 0)
    if page.axes == "SYX":
        pixels = np.moveaxis(pixels, 0, -1)
    if page.extrasamples == (EXTRASAMPLE.ASSOCALPHA,):
        return _without_premultiplying(pixels)
    return pixels[..., :3] if _has_spare_channel(page) else pixels


def _without_premultiplying(pixels: Plane) -> Plane:
    colour, alpha = pixels[..., :-1], pixels[..., -1:]
    is_float = pixels.dtype.kind == "f"
    opaque = 1 if is_float else np.iinfo(pixels.dtype).max
    plain = colour * (opaque / np.where(alpha > 0, alpha, opaque))
    colour[...] = plain if is_float else np.rint(plain).clip(max=opaque)
    return pixels
