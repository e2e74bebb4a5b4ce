"""Applying a plan to a whole stack, in overlapping windows or Dask chunks."""

from __future__ import annotations

import dataclasses
import functools
import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kpca_nlm._arrays.canvas import Window
from kpca_nlm._arrays.stack import Stack, is_chunked
from kpca_nlm.despeckling._plan import Plan
from kpca_nlm.despeckling._steps import filter_piece, reach
from srcl._common.checks import result_dtype
from srcl._runtime import effective_n_jobs, run_tasks

_SHEET_WINDOW = (1, 1, 2048, 2048)
_LOOP_WINDOW = (12, 1, 1024, 1024)
# A slice's result reads far within the slice and little across it, so volumes are cut into slabs.
_VOLUME_WINDOW = (1, 256, 1024, 1024)
_SLAB_PIXELS = 10_000_000
_THINNEST_SLAB = 24
# Whole frames go to threads only while they are small, which bounds memory and Ctrl-C's wait.
_SMALL_FRAME = 1_000_000
_FRAMES_AT_ONCE = 8


def filter_windows(
    stack: Stack, plan: Plan | None, out: NDArray[Any] | None, n_jobs: int | None
) -> Any:
    """Return the filtered scan in the user's shape: ``out``, a new array, or a lazy Dask array."""
    if plan and not plan.share:
        plan = None
    if is_chunked(stack.pixels):
        return stack.restore(_filter_chunks(stack, plan, n_jobs))
    if out is None:
        out = np.empty(stack.shape, result_dtype(stack.pixels.dtype))
    _filter_stack(stack, plan, stack.arrange(np.asarray(out)), n_jobs)
    return out


def _filter_stack(stack: Stack, plan: Plan | None, out: NDArray[Any], n_jobs: int | None) -> None:
    """Filter into ``out``, which is arranged as the stack is, and may be its pixels."""
    halo = _halo(stack, plan)
    windows = stack.windows(_largest_window(stack, halo))
    frame_by_frame = not halo[0] and len(windows) == len(stack.pixels)
    if np.may_share_memory(out, stack.pixels):
        _check_all(stack, windows)
        if not (frame_by_frame and _same_view(out, stack.pixels)):
            stack = dataclasses.replace(stack, pixels=stack.pixels.copy())
    threads, workers = effective_n_jobs(n_jobs), 1
    if frame_by_frame and math.prod(out.shape[1:]) <= _SMALL_FRAME and len(windows) > threads:
        workers = min(threads, _FRAMES_AT_ONCE)

    def fill(window: Window) -> None:
        inner = stack.crop(window)
        if inner != window or plan is None:
            _store(stack.pixels[window], out[window])
        if inner is None:
            return
        outer = stack.crop(_grow(inner, halo, out.shape)) or inner
        piece = stack.read(outer)
        if plan is None:
            return
        dtype = result_dtype(piece.pixels.dtype)
        if outer == inner and out.dtype == dtype:
            target = out[inner][:, 0] if stack.ndim == 2 else out[inner][0]
            filter_piece(piece, plan, target, threads // workers)
            return
        result = np.empty(piece.pixels.shape, dtype)
        filter_piece(piece, plan, result, threads // workers)
        kept = tuple(
            slice(part.start - whole.start, part.stop - whole.start)
            for part, whole in zip(inner, outer, strict=True)
        )
        _store(result.reshape(out[outer].shape)[kept], out[inner])

    run_tasks(fill, windows, workers)


def _filter_chunks(stack: Stack, plan: Plan | None, n_jobs: int | None) -> Any:
    """Return a lazy Dask array that equals what `_filter_stack` writes."""
    import dask.array as da
    from dask.array.overlap import ensure_minimum_chunksize, overlap, trim_internal

    halo = _halo(stack, plan)
    chunks = tuple(
        ensure_minimum_chunksize(min(margin, sum(sizes)), sizes)
        for margin, sizes in zip(halo, stack.pixels.chunks, strict=True)
    )
    depth = {axis: halo[axis] if len(sizes) > 1 else 0 for axis, sizes in enumerate(chunks)}
    arrays = [stack.pixels] if stack.mask is None else [stack.pixels, stack.mask]
    arrays = [da.asarray(array, chunks=chunks).rechunk(chunks) for array in arrays]
    starts = [
        np.maximum(np.cumsum((0, *sizes)) - depth[axis], 0) for axis, sizes in enumerate(chunks)
    ]
    layout = dataclasses.replace(stack, pixels=None, mask=None)
    filtered = da.map_blocks(
        functools.partial(_filter_chunk, layout, plan, starts, n_jobs),
        *(overlap(array, depth, "none") for array in arrays),
        name=None,
        token="despeckle",
        meta=np.empty((0, 0, 0, 0), result_dtype(stack.pixels.dtype)),
    )
    return trim_internal(filtered, depth, "none").rechunk(stack.pixels.chunks)


def _filter_chunk(
    layout: Stack,
    plan: Plan | None,
    starts: list[NDArray[Any]],
    n_jobs: int | None,
    pixels: NDArray[Any],
    mask: NDArray[np.bool_] | None = None,
    block_id: tuple[int, ...] = (0, 0, 0, 0),
) -> NDArray[Any]:
    origin = tuple(int(start[index]) for start, index in zip(starts, block_id, strict=True))
    out = np.empty(pixels.shape, result_dtype(pixels.dtype))
    chunk = dataclasses.replace(layout, pixels=pixels, mask=mask, origin=origin)
    _filter_stack(chunk, plan, out, n_jobs)
    return out


def _halo(stack: Stack, plan: Plan | None) -> tuple[int, ...]:
    """Return how far from a pixel its result reads, along frames, z, y and x."""
    if plan is None:
        return (0, 0, 0, 0)
    z, y, x = reach(plan)
    return (z, 0, y, x) if stack.ndim == 2 else (0, z, y, x)


def _largest_window(stack: Stack, halo: tuple[int, ...]) -> tuple[int, ...]:
    if not stack.is_volume:
        return _LOOP_WINDOW if halo[0] else _SHEET_WINDOW
    _, depth, height, width = map(min, _VOLUME_WINDOW, stack.pixels.shape)
    return 1, min(depth, max(_SLAB_PIXELS // (height * width), _THINNEST_SLAB)), height, width


def _grow(window: Window, halo: tuple[int, ...], shape: tuple[int, ...]) -> Window:
    return tuple(
        slice(max(part.start - margin, 0), min(part.stop + margin, length))
        for part, margin, length in zip(window, halo, shape, strict=True)
    )


def _check_all(stack: Stack, windows: list[Window]) -> None:
    """Find any NaN before the input is overwritten."""
    if stack.pixels.dtype.kind == "f":
        for window in windows:
            stack.read_pixels(window)


def _same_view(first: NDArray[Any], second: NDArray[Any]) -> bool:
    return first.__array_interface__ == second.__array_interface__


def _store(result: NDArray[Any], out: NDArray[Any]) -> None:
    if out.dtype.kind != "f" and not np.can_cast(result.dtype, out.dtype):
        limits = np.iinfo(out.dtype)
        exact = np.float32 if out.itemsize <= 2 and result.itemsize <= 4 else np.float64
        top = min(float(limits.max), np.nextafter(float(limits.max + 1), 0))
        result = np.rint(np.clip(np.nan_to_num(result.astype(exact)), limits.min, top))
    np.copyto(out, result, casting="unsafe")
