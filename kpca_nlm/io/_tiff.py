"""TIFF pictures and stacks, with ImageJ's and OME's spacing and timing."""

import math
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import IO, Any

import numpy as np
import tifffile

from ._source import Plane, ScanError, Source, positive, positive_pair, swaps_axes, upright

_MILLIMETRES = {"m": 1e3, "cm": 10.0, "mm": 1.0, "inch": 25.4, "nm": 1e-6} | dict.fromkeys(
    ("um", "µm", "\\u00B5m", "micron", "microns"), 1e-3
)
_SECONDS = {"ms": 1e-3, "msec": 1e-3, "min": 60.0}
_CLASSIC_TIFF_BYTES = 2**32 - 2**25
_PHOTOMETRIC = tifffile.PHOTOMETRIC


def read(path: Path) -> Source:
    with tifffile.TiffFile(path) as tiff:
        if not tiff.pages:
            raise ScanError("The file has no image.")
        if _is_cut_short(tiff):
            raise ScanError("The file lacks pages that it points to; it may be cut short.")
        page = tiff.pages.first
        shape, dtype = _plane_layout(page)
        orientation = page.tags.valueof("Orientation", 1)
        sizes = _stack_sizes(tiff)
        pixel_spacing, slice_spacing, frame_time = _calibration(tiff)
        resolution = {"resolution": page.resolution, "resolutionunit": page.resolutionunit}
        unused_bits = dtype.kind == "u" and page.bitspersample < 8 * dtype.itemsize
        is_indexed = page.photometric == _PHOTOMETRIC.PALETTE

    def planes(indices: Sequence[int]) -> Iterator[Plane]:
        with tifffile.TiffFile(path) as tiff:
            for pixels in _stored_planes(tiff, indices):
                yield upright(_displayed(pixels, tiff.pages.first), orientation)

    if swaps_axes(orientation):
        shape = (shape[1], shape[0], *shape[2:])
        pixel_spacing = pixel_spacing and pixel_spacing[::-1]
        resolution["resolution"] = resolution["resolution"][::-1]
    return Source(
        shape=shape,
        dtype=dtype,
        read=planes,
        n_planes=math.prod(sizes.values()),
        # ImageJ calls the planes of any stack slices, so only their spacing makes a volume.
        depth=sizes.get("Z", 1) if slice_spacing else 1,
        pixel_spacing=pixel_spacing,
        slice_spacing=slice_spacing,
        frame_time=frame_time,
        stored_range=(0, 2**page.bitspersample - 1) if unused_bits and not is_indexed else None,
        inverted=page.photometric == _PHOTOMETRIC.MINISWHITE,
        header=resolution,
    )


def write(file: IO[bytes], planes: Iterator[Plane], source: Source, suffix: str) -> None:
    if source.dtype == bool and source.channels > 1:  # tifffile would scramble the bits.
        raise ValueError("TIFF cannot hold colour of type bool. Write NPY instead.")
    sizes = {"T": source.n_frames, "Z": source.depth}
    sizes = {axis: size for axis, size in sizes.items() if size > 1}
    shape = (*sizes.values(), *source.shape)
    metadata: dict[str, Any] = {"axes": "".join(sizes) + "YXS"[: len(source.shape)]}
    resolution = source.header or {}
    if source.pixel_spacing or source.depth > 1:
        metadata["unit"] = "mm" if source.pixel_spacing else "pixel"
    if source.pixel_spacing:
        per_millimetre = tuple(1 / step for step in source.pixel_spacing[::-1])
        resolution = {"resolution": per_millimetre, "resolutionunit": "NONE"}
    if source.depth > 1:
        metadata["spacing"] = source.slice_spacing or 1.0
    if source.frame_time:
        metadata["finterval"] = source.frame_time
    is_big = math.prod(shape) * source.dtype.itemsize > _CLASSIC_TIFF_BYTES
    imagej_dtypes = {1: ("uint8", "uint16", "float32"), 3: ("uint8",)}.get(source.channels, ())
    grey = "miniswhite" if source.inverted else "minisblack"
    tifffile.imwrite(
        file,
        planes,
        shape=shape,
        dtype=source.dtype,
        photometric="rgb" if source.channels > 2 else grey,
        planarconfig="contig" if source.channels > 1 else None,
        extrasamples=["unassalpha"] if source.channels in (2, 4) else None,
        bigtiff=is_big,
        imagej=len(metadata) > 1 and source.dtype.name in imagej_dtypes and not is_big,
        metadata=metadata,
        **resolution,
    )


def _is_cut_short(tiff: Any) -> bool:
    """tifffile only logs a chain of pages that breaks off, and returns those before the break."""
    tiff.filehandle.seek(tiff.pages.next_page_offset)
    return tiff.filehandle.read(tiff.tiff.offsetsize) != bytes(tiff.tiff.offsetsize)


def _plane_layout(page: Any) -> tuple[tuple[int, ...], np.dtype[Any]]:
    size = (page.imagelength, page.imagewidth)
    if page.photometric == _PHOTOMETRIC.PALETTE:
        return (*size, 3), np.dtype(np.uint8)
    decodes_to_rgb = page.compression == tifffile.COMPRESSION.JPEG and page.samplesperpixel == 3
    known = (_PHOTOMETRIC.MINISBLACK, _PHOTOMETRIC.MINISWHITE, _PHOTOMETRIC.RGB)
    if (
        page.dtype is None
        or page.imagedepth > 1
        or not (page.photometric in known or decodes_to_rgb)
    ):
        raise ScanError("Only grey, RGB and palette TIFF files with 2-D pages can be read.")
    channels = (page.samplesperpixel,) if page.samplesperpixel > 1 else ()
    return size + channels, np.dtype(page.dtype.name)


def _pages(tiff: Any) -> list[Any]:
    """List the pages of the stack, which some programs write as one series each."""
    return [page for series in tiff.series for page in series if not page.keyframe.is_reduced]


def _stack_sizes(tiff: Any) -> dict[str, int]:
    """Return the length of each axis along which planes are stacked."""
    series, first = tiff.series[0], tiff.pages.first
    if len(tiff.series) > 1:
        pages = _pages(tiff)
        if any((page.shape, page.dtype) != (first.shape, first.dtype) for page in pages):
            raise ScanError("The pages of the TIFF file differ in size or type.")
        return {"T": len(pages)}
    sizes: dict[str, int] = {}
    for axis, size in zip(series.axes[: -first.ndim], series.shape, strict=False):
        sizes[axis] = sizes.get(axis, 1) * size
    if len(sizes) > 1 and list(sizes) != ["T", "Z"] and set(sizes) != {"Q"}:
        raise ScanError(f"A TIFF stack with the axes {series.axes} cannot be read; TZYX can.")
    return sizes


def _stored_planes(tiff: Any, indices: Sequence[int]) -> Iterator[Plane]:
    series, first = tiff.series[0], tiff.pages.first
    if series.is_truncated:  # ImageJ's large files list one page, and the rest follow it.
        for index in indices:
            tiff.filehandle.seek(series.dataoffset + index * first.nbytes)
            dtype = tiff.byteorder + first.dtype.char
            yield tiff.filehandle.read_array(dtype, first.size).reshape(first.shape)
    else:
        pages = _pages(tiff)
        yield from (pages[index].asarray() for index in indices)


def _displayed(pixels: Plane, page: Any) -> Plane:
    if page.photometric == _PHOTOMETRIC.PALETTE:
        colours = page.colormap.T
        return (colours >> 8 if colours.max() > 255 else colours).astype(np.uint8).take(pixels, 0)
    return np.moveaxis(pixels, 0, -1) if page.axes == "SYX" else pixels


def _calibration(tiff: Any) -> tuple[tuple[float, float] | None, float | None, float | None]:
    """Return the pixel spacing, slice spacing and frame time. Dots per inch are for printing."""
    if tiff.is_ome:
        return _ome_calibration(tiff.ome_metadata)
    metadata = tiff.imagej_metadata or (tiff.shaped_metadata or [{}])[0]
    unit = _MILLIMETRES.get(metadata.get("unit"))
    per_unit = positive_pair(*tiff.pages.first.resolution)
    pixel_spacing = (unit / per_unit[1], unit / per_unit[0]) if unit and per_unit else None
    slice_spacing = _scaled(metadata.get("spacing"), unit or 1.0)
    frame_time = _scaled(metadata.get("finterval"), _SECONDS.get(metadata.get("tunit"), 1.0))
    rate = positive(metadata.get("fps"))
    return pixel_spacing, slice_spacing, frame_time or (rate and 1 / rate)


def _ome_calibration(xml: str) -> tuple[tuple[float, float] | None, float | None, float | None]:
    image = tifffile.xml2dict(xml)["OME"]["Image"]
    pixels = (image[0] if isinstance(image, list) else image)["Pixels"]
    z, y, x = (
        _scaled(pixels.get(name), _MILLIMETRES.get(pixels.get(f"{name}Unit", "µm"), 0.0))
        for name in ("PhysicalSizeZ", "PhysicalSizeY", "PhysicalSizeX")
    )
    seconds = _SECONDS.get(pixels.get("TimeIncrementUnit"), 1.0)
    return positive_pair(y, x), z, _scaled(pixels.get("TimeIncrement"), seconds)


def _scaled(value: Any, unit: float) -> float | None:
    return (positive(value) or 0.0) * unit or None
