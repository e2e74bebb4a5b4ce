"""`despeckle` and `Despeckler`: read the arrays, measure the speckle, filter window by window."""

from __future__ import annotations

import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from kpca_nlm._arrays.stack import Stack
from kpca_nlm.despeckling._arguments import check_settings, magnitude, read_frames, read_image
from kpca_nlm.despeckling._plan import measure
from kpca_nlm.despeckling._steps import level_of_piece
from kpca_nlm.despeckling._warnings import Excerpt
from kpca_nlm.despeckling._windows import filter_windows
from kpca_nlm.speckle import Speckle
from srcl._common.checks import largest_value
from srcl._runtime import effective_n_jobs


def despeckle(
    image: ArrayLike,
    *,
    strength: float = 1.0,
    scale: str = "auto",
    mask: ArrayLike | None = None,
    spacing: ArrayLike | None = None,
    frame_axis: int | None = None,
    frame_radius: int = 0,
    out: NDArray[Any] | None = None,
    n_jobs: int | None = None,
) -> Any:
    """Remove the speckle from an ultrasound scan, with no tuning.

    The speckle's level is measured all over the tissue. A small neural network, trained on
    generated scans alone, is told that level and removes so much texture from each frame or slice.
    Kernel PCA non-local means then averages across slices and, on request, frames. Flat areas,
    such as a black surround, are left as they are. For a filter with nothing learned in it, use
    `denoise_kpca_nlm` or `denoise_obnlm`.

    Parameters
    ----------
    image : array_like or dask.array.Array
        A grey image or volume in any units, or with ``frame_axis`` a loop of either.
        Complex (IQ) data are replaced by their magnitude.
    strength : float, default=1.0
        Multiplies the level. 0 changes nothing, 0.7 leaves half of the speckle, and over 1 faint
        anatomy goes too. At most 100.
    scale : {"auto", "bmode", "envelope"}, default="auto"
        Whether the image is compressed for display, or is the linear envelope.
    mask : array_like of bool, optional
        The pixels to filter, in the shape of the image or of one frame. The others come back
        unchanged, affect nothing, and may be NaN. `find_tissue` gives one for a scanner's screen.
    spacing : sequence of float, optional
        The distance between pixels along each spatial axis, in any one unit.
    frame_axis : int, optional
        The axis along which frames lie. All frames share one level map, so a loop does not flicker.
    frame_radius : int, default=0
        Also search this many frames before and after each 2-D frame, up to 3.
    out : ndarray, optional
        Where to write, which may be ``image`` or a memory map. Integers are rounded and clipped.
    n_jobs : int, optional
        Threads: None is one, and -1 all cores. The result does not depend on it.

    Returns
    -------
    ndarray or dask.array.Array
        ``out``, or an array of the image's shape and units: float64 for float64 input, else
        float32. A Dask array is sampled at once, and gives a lazy Dask array.

    Warns
    -----
    UserWarning
        If `metrics.anatomy_removed` is over `metrics.ANATOMY_LIMIT`, or almost nothing was
        filtered. A lazy result is not checked.

    See Also
    --------
    Despeckler : The same in two steps, for live video.

    Notes
    -----
    This is the project's own design, and follows no one paper. The page on despeckling methods
    describes its steps, and the scenes that the network learned from.

    Examples
    --------
    >>> import numpy as np
    >>> from kpca_nlm import despeckle, simulate
    >>> noisy, truth = simulate.bmode(simulate.cyst_phantom().echogenicity, random_state=0)
    >>> bool(np.std(despeckle(noisy) - truth) < np.std(noisy - truth) / 3)
    True
    """
    effective_n_jobs(n_jobs)
    image, scale = magnitude(image, scale)
    stack = read_image(image, mask, frame_axis, spacing, out)
    settings = check_settings(stack, strength, scale, frame_radius, is_loop=frame_axis is not None)
    _, plan = measure(stack, *settings)
    before = Excerpt.of(stack)
    result = filter_windows(stack, plan, out, n_jobs)
    if before:
        before.warn_of(stack.arrange(np.asarray(result)), strength)
    return result


class Despeckler:
    """`despeckle` in two steps: measure the speckle once, then filter frames as they come.

    Parameters
    ----------
    strength, scale, spacing, frame_radius, n_jobs
        As for `despeckle`. All but ``n_jobs`` take effect at `fit`. ``frame_radius`` searches the
        frames of one call of `transform`. To stream a loop, pass runs of frames with that many
        extra at each end, and drop those from the result.

    Attributes
    ----------
    speckle_ : Speckle
        What `fit` measured.

    Examples
    --------
    >>> import numpy as np
    >>> from kpca_nlm import Despeckler, simulate
    >>> scene = simulate.cyst_phantom((128, 128)).echogenicity
    >>> frames = [simulate.bmode(scene, random_state=seed).noisy for seed in range(3)]
    >>> despeckler = Despeckler().fit(frames[:2])
    >>> despeckler.transform(frames[2]).shape
    (128, 128)
    """

    speckle_: Speckle

    def __init__(
        self,
        *,
        strength: float = 1.0,
        scale: str = "auto",
        spacing: ArrayLike | None = None,
        frame_radius: int = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.strength = strength
        self.scale = scale
        self.spacing = spacing
        self.frame_radius = frame_radius
        self.n_jobs = n_jobs

    def fit(self, frames: ArrayLike, mask: ArrayLike | None = None) -> Despeckler:
        """Measure the speckle.

        Parameters
        ----------
        frames : array_like
            One 2-D frame, or a sequence of 2-D frames or of volumes. With three values of
            ``spacing``, a 3-D array is one volume.
        mask : array_like of bool, optional
            Where to measure, in the shape of ``frames`` or of one frame. It is not kept.

        Returns
        -------
        Despeckler
            This object.
        """
        self._fit_quietly(frames, mask)
        if self._plan is None:
            warnings.warn(
                "These frames show no speckle, so transform will change nothing.", stacklevel=2
            )
        return self

    def _fit_quietly(self, frames: ArrayLike, mask: ArrayLike | None = None) -> Despeckler:
        """`fit` without its warning, for callers on threads, where warnings cannot be caught."""
        effective_n_jobs(self.n_jobs)
        array, scale = magnitude(
            list(frames) if isinstance(frames, Iterator) else frames, self.scale
        )
        stack = read_frames(array, mask, self.spacing)
        settings = check_settings(stack, self.strength, scale, self.frame_radius, is_loop=True)
        self.speckle_, self._plan = measure(stack, *settings)
        self._spacing = self.spacing
        return self

    def transform(
        self, frame: ArrayLike, mask: ArrayLike | None = None, *, out: NDArray[Any] | None = None
    ) -> Any:
        """Filter a frame, or a sequence of them, in the units that `fit` saw.

        This does not check what it removed; `metrics.anatomy_removed` does.

        Parameters
        ----------
        frame : array_like or dask.array.Array
            A frame of any size, with as many axes as those that `fit` saw, or a sequence of them.
        mask, out : ndarray, optional
            As for `despeckle`.

        Returns
        -------
        ndarray or dask.array.Array
            As for `despeckle`.
        """
        return filter_windows(self._read(frame, mask, out), self._plan, out, self.n_jobs)

    def level_map(self, frame: ArrayLike, mask: ArrayLike | None = None) -> NDArray[np.float64]:
        """Return the speckle's level at each pixel, from which the filter works.

        It is a curve over the local brightness times a smooth gain over rows and columns. `fit`
        fixed both, so it follows moving tissue and does not flicker.

        Parameters
        ----------
        frame, mask : array_like
            As for `transform`.

        Returns
        -------
        ndarray
            In the frame's shape: the speckle's standard deviation in plain tissue, or 0
            where nothing is filtered. For an envelope it is that of the natural logarithm.
        """
        stack = self._read(frame, mask, None)
        levels = np.zeros(stack.pixels.shape)
        if self._plan:
            for window in stack.windows((1, *levels.shape[1:])):
                levels[window] = level_of_piece(stack.read(window), self._plan)
        return np.asarray(stack.restore(levels))

    def _read(self, frame: ArrayLike, mask: ArrayLike | None, out: NDArray[Any] | None) -> Stack:
        if not hasattr(self, "speckle_"):
            raise ValueError("This Despeckler is not fitted yet; call fit first.")
        array, _ = magnitude(frame, self.scale)
        stack = read_frames(array, mask, self._spacing, len(self.speckle_.grain), out)
        if self._plan and np.abs(self._plan.units.range).max() > largest_value(array.dtype):
            raise ValueError(f"The values that fit saw are too large for {array.dtype} frames.")
        return stack
