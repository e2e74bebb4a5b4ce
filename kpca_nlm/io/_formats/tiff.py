"""TIFF pictures and stacks, with ImageJ's and OME's axes, spacing and timing."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import tifffile
from tifffile import RESUNIT

from srcl._common.decoder.stored import UnreadableError
from srcl._common.decoder.tiff import TiffStack, open_tiff

from .._axes import StoredArray, Take, by_pages
from .._geometry import MM_PER_INCH, Geometry, duration, length, positive, seconds_per, spelled
from .._stored import MAX_PLANE_PIXELS, Output, Plane, StoredScan, require_dtype

_TAG_MILLIMETRES = {RESUNIT.INCH: MM_PER_INCH, RESUNIT.CENTIMETER: 10.0}
_CLASSIC_TIFF_BYTES = 2**32 - 2**25
_OME_TYPES = ("bool", "int8", "int16", "int32", "uint8", "uint16", "uint32", "float32", "float64")


def read(path: Path) -> StoredArray:
    stack = open_tiff(path, MAX_PLANE_PIXELS)
    if stack.n_unlike:
        raise UnreadableError("The pages of the TIFF file differ in size or type.")
    geometry, has_slices = _read_ome(stack.ome_xml) if stack.ome_xml else _read_imagej(stack)
    if stack.is_transposed:
        geometry = replace(geometry, x=geometry.y, y=geometry.x)
    order = (2, 0, 1) if stack.is_planar else range(len(stack.shape))
    shape = (*stack.stack_shape, *(stack.shape[axis] for axis in order))
    letters = _letters(stack, shape, has_slices)
    if len(geometry.times or ()) != dict(zip(letters, shape, strict=True)).get("T"):
        geometry = replace(geometry, times=None)

    @contextmanager
    def open_array() -> Iterator[Take]:
        with stack.open_pages() as page:
            yield by_pages(stack.stack_shape, lambda number: page(number).transpose(order))

    shared = {name: getattr(stack, name) for name in ("stored_range", "inverted", "warnings")}
    return StoredArray(
        shape=shape,
        dtype=stack.dtype,
        open=open_array,
        letters=letters,
        is_guess="Q" in stack.axes,
        geometry=geometry,
        details=shared | {"header": stack},
    )


def write(output: Output, planes: Iterator[Plane], scan: StoredScan) -> None:
    """Write OME-TIFF if the name or the source is one, and else ImageJ's kind where it fits."""
    if scan.dtype == bool and scan.channels > 1:  # tifffile would scramble the bits.
        raise ValueError("TIFF cannot hold colour of type bool. Write NPY instead.")
    source = scan.header if isinstance(scan.header, TiffStack) else None
    is_ome = ".ome." in output.names[0].lower()
    if is_ome:
        require_dtype(scan, "OME-TIFF", *_OME_TYPES)
    is_ome |= bool(source and source.ome_xml) and scan.dtype.name in _OME_TYPES
    # A composite has a page for each channel.
    is_composite = scan.channels == 3 and source is not None and source.channels == 1
    samples = 1 if is_composite else scan.channels
    if is_composite:
        planes = (channel for plane in planes for channel in np.moveaxis(plane, -1, 0).copy())
    sizes = {"T": scan.n_frames, "Z": scan.depth, "C": scan.channels // samples}
    sizes |= {"Y": scan.shape[0], "X": scan.shape[1], "S": samples}
    sizes = {axis: size for axis, size in sizes.items() if size > 1 or axis in "YX"}
    # ImageJ's unit must be that of the resolution tags, and ITK knows inches and centimetres only.
    unit = "mm" if source and source.resolution_unit == RESUNIT.NONE and not is_ome else "cm"
    entries = _ome_entries(scan, sizes) if is_ome else _imagej_entries(scan, unit, is_composite)
    is_big = scan.n_bytes > _CLASSIC_TIFF_BYTES
    imagej_types = {1: ("uint8", "uint16", "float32"), 3: ("uint8",)}.get(samples, ())
    grey = "miniswhite" if scan.inverted else "minisblack"
    tifffile.imwrite(
        output.file,
        planes,
        shape=tuple(sizes.values()),
        dtype=scan.dtype,
        photometric="rgb" if samples > 2 else grey,
        planarconfig="contig" if samples > 1 else None,
        extrasamples=["unassalpha"] if samples in (2, 4) else None,
        bigtiff=is_big,
        ome=is_ome,
        imagej=bool(entries) and scan.dtype.name in imagej_types and not (is_big or is_ome),
        metadata={"axes": "".join(sizes), **entries},
        **_resolution(scan.geometry, unit),
    )


def _letters(stack: TiffStack, shape: tuple[int, ...], has_slices: bool) -> str:
    """Translate tifffile's letters. It has S for a pixel's samples, and I or Q for unnamed axes."""
    axes = stack.axes.ljust(len(shape), "S")  # A palette is looked up.
    # ImageJ calls the planes of any stack slices, so that name alone makes no volume.
    axes = axes if has_slices or "T" in axes else axes.replace("Z", "I")
    unused = (letter for letter in "TZ" if letter not in axes)
    letters = ""
    for at, (axis, size) in enumerate(zip(axes, shape, strict=True)):
        if size == 1 and axis not in "TZYX":
            letters += "?"
        elif axis == "S":
            letters += (
                "Q" if size == 2 and stack.dtype.kind in "if" and not stack.has_alpha else "C"
            )
        elif axis == "C":
            letters += "C" if size == 3 or at >= len(stack.stack_shape) else "?"
        else:
            letters += axis if axis in "TZYX" else next(unused, "?")
    return letters


def _read_imagej(stack: TiffStack) -> tuple[Geometry, bool]:
    """Return the geometry in ImageJ's description or tifffile's, and whether slices are spaced."""
    entries = stack.description
    unit = entries.get("unit")
    width, height = (1 / (positive(per_unit) or math.inf) for per_unit in stack.resolution)
    x, y = length(width, unit), length(height, entries.get("yunit", unit))
    if not x.unit:  # Dots per inch alone may be for printing, so they measure nothing.
        millimetres = _TAG_MILLIMETRES.get(stack.resolution_unit, 1.0)
        x, y = length(width * millimetres, None), length(height * millimetres, None)
    # ImageJ leaves out a spacing of 1, and a slice's unit if it is the pixel's.
    z = length(entries.get("spacing", 1), entries.get("zunit", unit))
    t = duration(entries.get("finterval"), entries.get("tunit", "s"))
    has_slices = bool(positive(entries.get("spacing")) or (z.unit and not t.unit))
    if not t.unit and (rate := positive(entries.get("fps"))):
        t = duration(1 / rate)
    geometry = Geometry(x=x, y=y, z=z if has_slices else length(None), t=t)
    return geometry.timed(str(entries.get("times", "")).split(), t.measured), has_slices


def _read_ome(xml: str) -> tuple[Geometry, bool]:
    image = tifffile.xml2dict(xml)["OME"]["Image"]
    pixels = (image[0] if isinstance(image, list) else image)["Pixels"]
    x, y, z = (
        length(pixels.get(f"PhysicalSize{axis}"), pixels.get(f"PhysicalSize{axis}Unit", "um"))
        for axis in "XYZ"
    )
    t = duration(pixels.get("TimeIncrement"), pixels.get("TimeIncrementUnit", "s"))
    starts: dict[int, float] = {}
    for plane in np.atleast_1d(pixels.get("Plane", [])):
        if "DeltaT" in plane and (seconds := seconds_per(plane.get("DeltaTUnit", "s"))):
            starts.setdefault(plane["TheT"], plane["DeltaT"] * seconds)
    geometry = Geometry(x=x, y=y, z=z, t=t).timed([starts[at] for at in sorted(starts)], t.measured)
    return geometry, "PhysicalSizeZ" in pixels


def _resolution(geometry: Geometry, unit: str) -> dict[str, Any]:
    if geometry.x.unit:
        millimetres, tag = (10.0, "CENTIMETER") if unit == "cm" else (1.0, "NONE")
    elif geometry.steps[:2] != (1, 1):
        millimetres, tag = MM_PER_INCH, "INCH"
    else:
        return {}
    return {
        "resolution": [millimetres / step for step in geometry.steps[:2]],
        "resolutionunit": tag,
    }


def _imagej_entries(scan: StoredScan, unit: str, is_composite: bool) -> dict[str, Any]:
    geometry = scan.geometry
    entries: dict[str, Any] = {"mode": "composite"} if is_composite else {}
    if geometry.x.unit or scan.depth > 1:
        entries["unit"] = unit if geometry.x.unit else "pixel"
    if scan.depth > 1:
        entries["spacing"] = geometry.z.step / (10 if geometry.z.unit and unit == "cm" else 1)
        if geometry.z.unit != geometry.x.unit:
            entries["zunit"] = unit if geometry.z.unit else "pixel"
    if geometry.t.unit:
        entries["finterval"] = geometry.t.step
    if geometry.uneven_times:  # ImageJ knows only the mean.
        entries["times"] = spelled(geometry.uneven_times)
    return entries


def _ome_entries(scan: StoredScan, sizes: dict[str, int]) -> dict[str, Any]:
    geometry, entries = scan.geometry, dict[str, Any]()
    for name, axis in zip("XYZ", (geometry.x, geometry.y, geometry.z), strict=True):
        if axis.unit:
            entries[f"PhysicalSize{name}"] = spelled([1000 * axis.step])  # In micrometres.
        elif geometry.steps != (1, 1, 1) or scan.depth > 1:
            entries |= {f"PhysicalSize{name}": axis.step, f"PhysicalSize{name}Unit": "pixel"}
    if geometry.t.unit:
        entries["TimeIncrement"] = geometry.t.step
    if geometry.uneven_times:
        n_pages = scan.depth * sizes.get("C", 1)
        entries["Plane"] = {"DeltaT": np.repeat(geometry.uneven_times, n_pages).tolist()}
    return entries
