"""The dock widget: choose a strength by looking, then apply it to the whole stack."""

import threading
from collections.abc import Callable, Generator
from functools import partial
from typing import Any

import napari
import numpy as np
from magicgui.widgets import (
    CheckBox,
    ComboBox,
    Container,
    FloatSlider,
    Label,
    ProgressBar,
    PushButton,
)
from napari.layers import Image, Labels
from napari.qt.threading import FunctionWorker, GeneratorWorker
from qtpy.QtCore import Qt, QTimer

from kpca_nlm._methods import METHODS
from kpca_nlm._pipeline import Recipe
from srcl._common.errors import describe_error
from srcl._runtime import Stopped, stopped_by

from .filtering import Choices, LayerPixels, Result

_STRONGEST = 3.0
_REMOVED_CONTRAST = 3.0  # Standard deviations of the removed part from grey to white.
_GEOMETRY = ("scale", "translate", "rotate", "shear", "affine", "units", "axis_labels")


class DespeckleWidget(Container):
    """All filtering runs on worker threads, and only their results touch the viewer."""

    def __init__(self, napari_viewer: napari.Viewer) -> None:
        self._viewer = napari_viewer
        self._previews: dict[str, Image] = {}
        self._pixels: LayerPixels | None = None
        self._watched: list[Any] = []
        self._preview_stop: threading.Event | None = None
        self._job_stop: threading.Event | None = None
        self._is_stale = False
        super().__init__(widgets=self._controls())
        self._connect()
        self._on_image()

    def _controls(self) -> list[Any]:
        stacks = [("frames of a loop", "frames"), ("slices of a volume", "volume")]
        self._image = ComboBox(name="image", choices=self._images)
        self._stack = ComboBox(name="stack", label="planes are", choices=stacks)
        self._method = ComboBox(name="method", choices=list(METHODS))
        self._method.tooltip = "\n".join(f"{name}: {each.title}" for name, each in METHODS.items())
        self._strength = FloatSlider(name="strength", value=1.0, max=_STRONGEST, step=0.05)
        self._mask = ComboBox(name="mask", choices=self._masks)
        self._mask.tooltip = "The image is filtered only where the labels are not 0."
        self._find = PushButton(name="find_tissue", text="Make a mask of the tissue")
        self._live = CheckBox(name="preview", text="Preview the slice in view", value=True)
        self._removed = CheckBox(name="removed", text="Show the removed part")
        self._removed.tooltip = (
            "It should hold speckle alone. If it shows anatomy, lower the strength."
        )
        self._apply = PushButton(name="apply", text="Apply to the whole stack")
        self._progress = ProgressBar(name="progress", label=" ", visible=False)
        self._cancel = PushButton(name="cancel", text="Cancel", visible=False)
        self._status = Label(name="status", label=" ")  # An empty label shows the name.
        self._status.native.setTextFormat(Qt.TextFormat.PlainText)
        self._status.native.setWordWrap(True)
        return [
            *(self._image, self._stack, self._method, self._strength, self._mask, self._find),
            *(self._live, self._removed, self._apply, self._progress, self._cancel, self._status),
        ]

    def _connect(self) -> None:
        self._image.changed.connect(self._on_image)
        self._mask.changed.connect(self._on_mask)
        self._stack.changed.connect(self._on_pixels)
        for control in (self._method, self._strength, self._live, self._removed):
            control.changed.connect(self._request_preview)
        self._find.clicked.connect(self._on_find)
        self._apply.clicked.connect(self._on_apply)
        self._cancel.clicked.connect(self._on_cancel)
        for event in ("point", "order", "ndisplay"):
            getattr(self._viewer.dims.events, event).connect(self._request_preview)
        for event in ("inserted", "removed", "renamed"):
            getattr(self._viewer.layers.events, event).connect(self._on_layers)

    def _on_layers(self, *_event: Any) -> None:
        had_image = self._image.value is not None
        self.reset_choices()
        if had_image and self._image.value is None:  # A list that empties signals no change.
            self._on_image()

    def _images(self, _widget: Any = None) -> list[tuple[str, Image]]:
        layers = [each for each in self._viewer.layers if each not in self._previews.values()]
        return [(each.name, each) for each in layers if isinstance(each, Image)]

    def _masks(self, _widget: Any = None) -> list[tuple[str, Any]]:
        masks = [(each.name, each) for each in self._viewer.layers if isinstance(each, Labels)]
        return [("the tissue found", ""), *masks]

    def _on_image(self, *_event: Any) -> None:
        self._remove_previews()
        layer = self._image.value
        self._stack.enabled = layer is not None and layer.ndim == 3
        if layer is not None:
            with self._stack.changed.blocked():
                is_volume = layer.metadata.get("stack") == "volume"
                self._stack.value = "volume" if is_volume else "frames"
        self._watch_layers()
        self._on_pixels()

    def _on_mask(self, *_event: Any) -> None:
        self._watch_layers()
        self._request_preview()

    def _watch_layers(self) -> None:
        for signal in self._watched:
            signal.disconnect(self)
        image, mask = self._image.value, self._mask.value
        self._watched = []
        if image is not None:
            self._watched += [image.events.data, image.events.scale]
            for signal in self._watched:
                signal.connect(self._on_pixels)
        if isinstance(mask, Labels):
            self._watched += [mask.events.paint, mask.events.set_data]
            for signal in self._watched[-2:]:
                signal.connect(self._on_paint)

    def _on_paint(self, *_event: Any) -> None:
        QTimer.singleShot(0, self._request_preview)  # The event comes before the labels change.

    def _on_pixels(self, *_event: Any) -> None:
        self._pixels = None
        self._request_preview()

    def _chosen(self) -> tuple[Image, LayerPixels, Choices]:
        layer, mask = self._image.value, self._mask.value
        if layer is None:
            raise ValueError("Open a scan, or a sample from File > Open Sample > kpca-nlm.")
        if layer.multiscale:
            raise ValueError("A multiscale image cannot be filtered. Open one of its levels.")
        if self._pixels is None:
            self._pixels = LayerPixels(
                layer.data,
                rgb=layer.rgb,
                is_volume=self._stack.value == "volume",
                spacing=_spacing(layer),
                scan=layer.metadata.get("scan"),
            )
        labels = mask.data if isinstance(mask, Labels) else None
        recipe = Recipe(METHODS[self._method.value], self._strength.value)
        return layer, self._pixels, Choices(recipe, labels)

    def _request_preview(self, *_event: Any) -> None:
        """Start a preview or, if one is running, stop it and start another when it has ended."""
        self._is_stale = True
        if self._preview_stop is not None:
            self._preview_stop.set()
        elif not self._live.value:
            self._remove_previews()
        elif self._job_stop is None:
            self._is_stale = False
            try:
                layer, pixels, choices = self._chosen()
                axes = self._axes_out_of_view(layer)
            except ValueError as error:
                self._on_preview_error(error)
                return
            stop = self._preview_stop = threading.Event()
            worker = FunctionWorker(_until, stop, pixels.preview, choices, axes)
            worker.returned.connect(partial(self._show_preview, layer, axes))
            worker.errored.connect(self._on_preview_error)
            worker.finished.connect(self._on_preview_end)
            worker.start()

    def _axes_out_of_view(self, layer: Image) -> dict[int, int]:
        dims = self._viewer.dims
        displayed = {axis - (dims.ndim - layer.ndim) for axis in dims.displayed}
        if len(displayed) != 2 or min(displayed) < 0:
            raise ValueError("A preview needs a 2-D view of the image.")
        place = np.rint(layer.world_to_data(dims.point)).astype(int)
        return {
            axis: int(np.clip(place[axis], 0, layer.data.shape[axis] - 1))
            for axis in range(layer.ndim)
            if axis not in displayed
        }

    def _show_preview(self, layer: Image, axes: dict[int, int], result: Result | None) -> None:
        if result is None or self._is_stale:
            return
        self._status.value = " ".join(result.warnings)
        # A layer of one plane shows at its own place only, so an old preview is never mistaken.
        offset = [axes.get(axis, 0) for axis in range(layer.ndim)]
        translate = layer.translate + layer.rotate @ (layer.scale * offset)
        role, data = ("removed", result.removed) if self._removed.value else ("", result.filtered)
        shown = self._previews.get(role)
        if shown is not None and shown in self._viewer.layers:
            shown.data, shown.translate = data, translate
            return
        self._remove_previews()
        shown = _removed_layer(layer, data) if role else _filtered_layer(layer, data)
        shown.name, shown.translate = f"preview {role}".strip(), translate
        self._previews[role] = shown
        selected = set(self._viewer.layers.selection)
        self._viewer.layers.insert(self._viewer.layers.index(layer) + 1, shown)
        self._viewer.layers.selection = selected

    def _on_preview_error(self, error: Exception) -> None:
        self._status.value = describe_error(error)
        self._remove_previews()

    def _on_preview_end(self) -> None:
        self._preview_stop = None
        if self._is_stale:
            self._request_preview()

    def _remove_previews(self) -> None:
        for role, layer in list(self._previews.items()):
            if layer in self._viewer.layers:
                self._viewer.layers.remove(layer)
            self._previews.pop(role, None)

    def _on_find(self, *_event: Any) -> None:
        def show(layer: Image, labels: Any) -> None:
            mask = Labels(labels, name=f"{layer.name} tissue", opacity=0.3, **_geometry(layer))
            self._mask.value = self._viewer.add_layer(mask)

        self._start_job(lambda pixels, _: pixels.find_tissue(), show)

    def _on_apply(self, *_event: Any) -> None:
        record = {"method": self._method.value, "strength": self._strength.value}

        def show(layer: Image, result: Result) -> None:
            self._live.value = False
            self._status.value = " ".join(result.warnings)
            filtered = self._viewer.add_layer(_filtered_layer(layer, result.filtered))
            filtered.metadata.update(layer.metadata | record)
            if self._removed.value:
                self._viewer.add_layer(_removed_layer(layer, result.removed))

        self._start_job(LayerPixels.apply, show)

    def _start_job(self, steps: Callable[..., Any], show: Callable[[Image, Any], None]) -> None:
        try:
            layer, pixels, choices = self._chosen()
        except ValueError as error:
            self._status.value = describe_error(error)
            return
        self._status.value = ""
        self._set_job(threading.Event())
        # One frame gives no steps to count, and a range of 0 shows a bar that only moves.
        self._progress.range, self._progress.value = (0, pixels.n_frames * pixels.is_loop), 0
        job = steps(pixels, choices)
        worker = GeneratorWorker(_steps_until, self._job_stop, job)
        worker.yielded.connect(self._progress.native.setValue)
        worker.returned.connect(lambda result: None if result is None else show(layer, result))
        worker.errored.connect(lambda error: setattr(self._status, "value", describe_error(error)))
        worker.finished.connect(partial(self._set_job, None))
        worker.start()

    def _set_job(self, stop: threading.Event | None) -> None:
        self._job_stop = stop
        self._apply.enabled = self._find.enabled = stop is None
        self._progress.visible = self._cancel.visible = stop is not None
        if stop is None and self._is_stale:
            self._request_preview()

    def _on_cancel(self, *_event: Any) -> None:
        if self._job_stop is not None:
            self._job_stop.set()
            self._status.value = "Cancelled."


def _until(stop: threading.Event, function: Callable[..., Any], *arguments: Any) -> Any:
    """Return the function's result, or None if it was stopped."""
    try:
        with stopped_by(stop):
            return function(*arguments)
    except Stopped:
        return None


def _steps_until(
    stop: threading.Event, steps: Generator[int, None, Any]
) -> Generator[int, None, Any]:
    try:
        with stopped_by(stop):
            result = yield from steps
    except Stopped:
        return None
    return None if stop.is_set() else result


def _spacing(layer: Image) -> tuple[float, ...] | None:
    """A loop that is taken for a volume has seconds beside millimetres, and so no spacing."""
    return tuple(map(abs, layer.scale[-3:])) if len(set(layer.units[-3:])) == 1 else None


def _geometry(layer: Image) -> dict[str, Any]:
    return {name: getattr(layer, name) for name in _GEOMETRY}


def _filtered_layer(layer: Image, data: Any) -> Image:
    look = {name: getattr(layer, name) for name in ("rgb", "colormap", "contrast_limits", "gamma")}
    return Image(data, name=f"{layer.name} despeckled", **look, **_geometry(layer))


def _removed_layer(layer: Image, data: Any) -> Image:
    changed = data[data != 0]
    limit = _REMOVED_CONTRAST * float(changed.std()) if changed.size > 1 else 0.0
    limits = (-limit, limit) if limit else (-1.0, 1.0)
    name = f"{layer.name} removed"
    return Image(data, name=name, rgb=False, contrast_limits=limits, **_geometry(layer))
