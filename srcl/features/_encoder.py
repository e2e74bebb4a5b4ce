"""Find, check and run a pretrained image encoder, without running any code that comes with it."""

from __future__ import annotations

import hashlib
import json
import logging
import math
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from fnmatch import fnmatch
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from srcl._common.errors import describe_error
from srcl._common.extras import require
from srcl.features._torch import one_torch_thread

# The kinds of model that are tested here. Some others shuffle their patches, and some fetch a
# further model that their configuration names.
FAMILIES = (
    *("beit", "clip", "clip_vision_model", "convnext", "convnextv2", "deit", "dinov2"),
    *("dinov2_with_registers", "dinov3_vit", "resnet", "siglip", "siglip_vision_model", "vit"),
)
_WEIGHTS = ("model.safetensors", "model-*-of-*.safetensors")
_CONFIG, _PREPROCESSOR = "config.json", "preprocessor_config.json"
# For a folder that does not say how its pictures were prepared: as is usual for ImageNet.
_USUAL_SIZE, _USUAL_MEAN, _USUAL_STD = 224, (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
# The layers that are read, as shares of the depth. The last third knows objects, not tissue.
_DEPTHS = (1 / 3, 2 / 3)

_loading = threading.Lock()


class Layer(NamedTuple):
    """One layer's output for some pictures. Each token has mean 0 and variance 1."""

    patches: Any  # (picture, channel, row, column)
    class_token: Any  # (picture, channel), with no channels if the model has no such token.


class _DeepEnough(Exception):
    """Ends a forward pass at the last layer that is read."""


class Encoder:
    """A frozen network, with the size and the shades of the pictures that it was trained on."""

    def __init__(self, folder: Path) -> None:
        import torch
        from safetensors.torch import load_file

        weights = {k: v for file in _weight_files(folder) for k, v in load_file(file).items()}
        self.digest = _digest(weights)
        network = _build(json.loads((folder / _CONFIG).read_bytes()), weights)
        self.size, self.mean, self.std = _read_preparation(folder, network.config)

        has_cuda, has_metal = torch.cuda.is_available(), torch.backends.mps.is_available()
        self.device = "cuda" if has_cuda else "mps" if has_metal else "cpu"
        self.network = network.to(self.device)
        self._thread = threading.local()
        stack = next(part for part in network.modules() if isinstance(part, torch.nn.ModuleList))
        for depth in _DEPTHS:
            stack[max(round(depth * len(stack)), 1) - 1].register_forward_hook(self._keep)

    def __call__(self, pictures: NDArray[np.float32]) -> list[Layer]:
        """Run on prepared pictures, as (picture, channel, row, column). Threads may share this."""
        import torch

        outputs = self._thread.outputs = []
        with torch.inference_mode(), one_torch_thread():
            with suppress(_DeepEnough):
                self.network(pixel_values=torch.from_numpy(pictures).to(self.device))
            return [_as_layer(output) for output in outputs]

    def _keep(self, module: Any, inputs: Any, output: Any) -> None:
        self._thread.outputs.append(output[0] if isinstance(output, tuple) else output)
        if len(self._thread.outputs) == len(_DEPTHS):
            raise _DeepEnough


def open_encoder(name: str, *, may_download: bool) -> Encoder:
    """Return the encoder in a folder, or of a name on the hub. It is loaded once in a process."""
    for module in ("torch", "transformers"):
        require(module, "'srcl[torch]'", "The task embedding")
    with _loading:
        folder = Path(name).expanduser()
        folder = folder if folder.is_dir() else _from_hub(name, may_download)
        if not (files := _weight_files(folder)) or not (folder / _CONFIG).is_file():
            raise ValueError(_lacks_files(name))
        try:
            return _load(folder.resolve(), *(file.stat().st_mtime_ns for file in files))
        except Exception as error:  # Each library has errors of its own for a damaged file.
            cause = describe_error(error)
            raise ValueError(f"The encoder {name} cannot be used: {cause}") from error


@lru_cache(maxsize=1)
def _load(folder: Path, *times_of_change: int) -> Encoder:
    return Encoder(folder)


def _weight_files(folder: Path) -> list[Path]:
    return sorted(file for pattern in _WEIGHTS for file in folder.glob(pattern))


def _lacks_files(name: str) -> str:
    return (
        f"The encoder {name} needs {_CONFIG} and {_WEIGHTS[0]}, as transformers saves them. "
        "Weights in other formats are not loaded, since they can hold code."
    )


def _from_hub(name: str, may_download: bool) -> Path:
    """Return the folder in the hub's cache. The network is used only if a file is missing there."""
    import huggingface_hub as hub

    wanted = [_CONFIG, _PREPROCESSOR, *_WEIGHTS]
    try:
        hub.utils.validate_repo_id(name)
    except ValueError:
        raise FileNotFoundError(
            f"The encoder {name} is neither a folder nor a name on the Hugging Face hub. "
            "Say where it is with --encoder."
        ) from None
    with suppress(OSError):
        folder = Path(hub.snapshot_download(name, allow_patterns=wanted, local_files_only=True))
        if _weight_files(folder) and all((folder / file).exists() for file in wanted[:2]):
            return folder
    if not may_download:
        raise FileNotFoundError(
            f"The model needs the encoder {name}, which is not on this computer. To download it, "
            f"add --encoder {name}, or in Python call features_.load_encoder({name!r})."
        )
    try:
        listed = hub.list_repo_tree(name)
        files = [file for file in listed if any(fnmatch(file.path, each) for each in wanted)]
        if any(file.path.endswith(".safetensors") for file in files):
            logging.getLogger(__name__).warning(
                "Downloading the encoder %s (%.0f MB) from the Hugging Face hub to %s.",
                name,
                sum(getattr(file, "size", 0) for file in files) / 1e6,
                hub.constants.HF_HUB_CACHE,
            )
            return Path(hub.snapshot_download(name, allow_patterns=wanted))
    except Exception as error:  # Those of the hub's HTTP library are no OSError.
        cause = str(error).partition("\n")[0].rstrip(".")
        raise OSError(
            f"The encoder {name} is no folder, and could not be downloaded ({cause}). "
            "To work offline, give a folder that holds it with --encoder."
        ) from error
    raise ValueError(_lacks_files(name))


def _digest(weights: dict[str, Any]) -> str:
    """Digest the tensors alone, as saving a model again can rename them or split the file."""
    each = (hashlib.sha256(t.float().contiguous().numpy()).digest() for t in weights.values())
    return hashlib.sha256(b"".join(sorted(each))).hexdigest()


def _build(settings: dict[str, Any], weights: dict[str, Any]) -> Any:
    """Make a class of transformers itself. It is given no folder, so it opens no other file."""
    import torch
    import transformers

    if (family := settings.get("model_type")) not in FAMILIES:
        raise ValueError(f"its model_type is {family!r}, and not one of {', '.join(FAMILIES)}.")
    if "quantization_config" in settings:
        raise ValueError("its weights are quantised.")
    config = transformers.AutoConfig.for_model(**settings)
    with _quiet(transformers.logging):
        model, report = transformers.MODEL_MAPPING[type(config)].from_pretrained(
            None,
            config=config,
            state_dict=weights,
            dtype=torch.float32,
            output_loading_info=True,
            # Without these two, transformers may fetch compiled code from the hub and run it.
            attn_implementation=None,
            use_kernels=False,
        )
    # A classifier is saved without the pooler, which is never run here.
    if missing := sorted(key for key in report["missing_keys"] if "pooler" not in key):
        raise ValueError(f"it lacks {len(missing)} of its weights, such as {missing[0]}.")
    return getattr(model, "vision_model", model).eval()


def _read_preparation(folder: Path, config: Any) -> tuple[int, list[float], list[float]]:
    """Return the side of a picture, and the mean and deviation of its channels."""
    file = folder / _PREPROCESSOR
    stated = json.loads(file.read_bytes()) if file.exists() else {}
    size = stated.get("crop_size") if stated.get("do_center_crop", True) else None
    size = size or stated.get("size") or min(getattr(config, "image_size", math.inf), _USUAL_SIZE)
    if isinstance(size, dict):
        size = size.get("height") or size["shortest_edge"]
    shades = stated.get("image_mean", _USUAL_MEAN), stated.get("image_std", _USUAL_STD)
    mean, std = (np.resize(each, getattr(config, "num_channels", 3)).tolist() for each in shades)
    return int(size), mean, std


def _as_layer(output: Any) -> Layer:
    import torch

    tokens = output.flatten(2).mT if output.ndim == 4 else output
    tokens = torch.nn.functional.layer_norm(tokens, tokens.shape[-1:]).cpu()
    # The patches come last, after any class token and registers.
    side = math.isqrt(tokens.shape[1])
    patches = tokens[:, -(side**2) :].mT.unflatten(2, (side, side))
    return Layer(patches, tokens[:, 0] if tokens.shape[1] > side**2 else tokens[:, 0, :0])


@contextmanager
def _quiet(log: Any) -> Iterator[None]:
    """Keep transformers from listing a classifier's unused weights, and from drawing a bar."""
    level, had_bar = log.get_verbosity(), log.is_progress_bar_enabled()
    log.set_verbosity_error()
    log.disable_progress_bar()
    try:
        yield
    finally:
        log.set_verbosity(level)
        if had_bar:
            log.enable_progress_bar()
