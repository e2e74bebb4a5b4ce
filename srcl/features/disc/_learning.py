"""Train the cup's tracer. This module alone needs PyTorch, so it is imported only to train."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional

from srcl._runtime import checkpoint

from ._cup import fill
from ._frame import MARGIN, Floats
from ._tracer import SIDE, as_view

_WIDTHS = (16, 24, 48, 64)
_AXIS = (torch.arange(0.5, SIDE) * 2 / SIDE - 1) * MARGIN
_PLACES = torch.stack(torch.meshgrid(_AXIS, _AXIS, indexing="xy"), dim=-1)  # (across, down)
_RADII, _ANGLES = _PLACES.norm(dim=-1), torch.atan2(_PLACES[..., 1], _PLACES[..., 0])
# How far a warp changes the log odds of cup to rim: all round, toward one side, and to an oval.
_WAVES = torch.stack(
    [
        0.35 * torch.ones_like(_ANGLES),
        0.25 * _ANGLES.sin(),
        0.1 * _ANGLES.cos(),
        0.1 * (2 * _ANGLES).cos(),
    ]
)
_HEIGHT_WEIGHT = 0.5
# Fine-tuning: the discs in a batch, and how much the camera is varied, as it is known.
_BATCH, _CAMERA_CHANGE = 12, 0.5
# A few examples get a lower rate, and more warps, lest they teach only their own ratios.
_FEW = 50


class Network(nn.ModuleDict):
    """The twin of `UNet`. Batch norm helps to train from nothing, and `arrays` folds it in."""

    def __init__(self, *, batch_norm: bool, votes: bool = False) -> None:
        def block(inputs: int, outputs: int, stride: int = 1) -> nn.Module:
            convolution = nn.Conv2d(inputs, outputs, 3, stride, 1, bias=not batch_norm)
            norm = nn.BatchNorm2d(outputs) if batch_norm else nn.Identity()
            return nn.Sequential(convolution, norm, nn.ReLU(inplace=True))

        layers: dict[str, nn.Module] = {"vote": nn.Conv2d(_WIDTHS[1], 4, 1)} if votes else {}
        layers["mask"] = nn.Conv2d(_WIDTHS[0], 1, 1)
        for level, width in enumerate(_WIDTHS):
            layers[f"halve{level}"] = block((4, *_WIDTHS)[level], width, 2)
            layers[f"down{level}"] = block(width, width)
            if level < 3:
                layers[f"narrow{level}"] = nn.Conv2d(_WIDTHS[level + 1], width, 1)
                layers[f"up{level}"] = block(width, width)
        super().__init__(layers)

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, NDArray[Any]]) -> "Network":
        with torch.device("meta"):  # Real layers would draw from the user's random generator.
            network = cls(batch_norm=False)
        network.to_empty(device="cpu")
        for name, layer in network._convolutions():
            taps = torch.tensor(arrays[name]).reshape(*layer.kernel_size, layer.in_channels, -1)
            bias = torch.tensor(arrays[f"{name}_bias"])
            layer.load_state_dict({"weight": taps.permute(3, 2, 0, 1), "bias": bias})
        return network

    def forward(self, features: Tensor) -> tuple[Tensor, Tensor]:
        """Return the features on the way up at a quarter of the size, and the mask's log odds."""
        down, up = [], {}
        for level in range(4):
            features = self[f"down{level}"](self[f"halve{level}"](features))
            down.append(features)
        for level in (2, 1, 0):
            doubled = functional.interpolate(self[f"narrow{level}"](features), scale_factor=2)
            features = up[level] = self[f"up{level}"](doubled + down[level])
        return up[1], self["mask"](up[0])[:, 0]

    def arrays(self) -> dict[str, NDArray[np.float16]]:
        """Return the weights as `UNet` takes them."""
        arrays = {}
        for name, layer in self.eval()._convolutions():
            arrays[name] = layer.weight.permute(2, 3, 1, 0).flatten(end_dim=2)
            arrays[f"{name}_bias"] = layer.bias
        return {name: array.detach().contiguous().half().numpy() for name, array in arrays.items()}

    def _convolutions(self) -> Iterator[tuple[str, Any]]:
        for name, layer in self.items():
            convolution, norm, *_ = layer if isinstance(layer, nn.Sequential) else (layer, None)
            if isinstance(norm, nn.BatchNorm2d):
                convolution = nn.utils.fuse_conv_bn_eval(convolution, norm)
            yield name, convolution


def as_example(patch: NDArray[np.uint8], edge: Floats, cup: Floats) -> NDArray[np.uint8]:
    """Return planes of red, green, blue, the cup and the disc."""
    grids = np.rint(255 * np.array([fill(cup, SIDE), fill(edge, SIDE)])).astype(np.uint8)
    return np.concatenate([patch.transpose(2, 0, 1), grids])


def train(
    network: Network,
    draw_batch: Callable[[], tuple[Tensor, Tensor]],
    *,
    steps: int,
    rate: float,
    on_step: Callable[[], object],
) -> None:
    """Fit the cup's pixels, and its height, which is the grade."""
    network.to(memory_format=torch.channels_last).train()  # type: ignore[call-overload]
    optimiser = torch.optim.AdamW(network.parameters(), weight_decay=0.05, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, rate, steps, pct_start=0.1)
    for _ in range(steps):
        checkpoint()
        views, cups = draw_batch()
        _, log_odds = network(views)
        heights = (log_odds.sigmoid().amax(2) - cups.amax(2)).mean(1) * MARGIN
        pixels = functional.binary_cross_entropy_with_logits(log_odds, cups)
        optimiser.zero_grad()
        (pixels + _HEIGHT_WEIGHT * heights.abs().mean()).backward()  # type: ignore[no-untyped-call]
        optimiser.step()
        schedule.step()
        on_step()


def fine_tune(
    weights: Mapping[str, NDArray[Any]],
    examples: NDArray[np.uint8],
    steps: int,
    seed: int,
    on_step: Callable[[], object],
) -> dict[str, NDArray[np.float16]]:
    """Return new weights."""
    network, random = Network.from_arrays(weights), np.random.default_rng(seed)
    augment = Augmenter(seed, camera_change=_CAMERA_CHANGE)
    rate, n_warped = (1e-3, _BATCH // 2) if len(examples) < _FEW else (2.5e-3, _BATCH // 4)

    def draw_batch() -> tuple[Tensor, Tensor]:
        return augment(random.choice(examples, _BATCH), n_warped)

    train(network, draw_batch, steps=steps, rate=rate, on_step=on_step)
    return network.arrays()


class Augmenter:
    """Makes a batch of views and their cups, each as if of another eye and another camera."""

    def __init__(self, seed: int, *, camera_change: float = 1.0) -> None:
        self._random, self._camera_change = torch.Generator().manual_seed(seed), camera_change

    def __call__(self, examples: NDArray[np.uint8], n_warped: int) -> tuple[Tensor, Tensor]:
        """The first `n_warped` cups are also grown, shrunk or notched."""
        planes, count = torch.from_numpy(examples) / 255, len(examples)
        places = _PLACES.repeat(count, 1, 1, 1)
        places[:n_warped] *= self._warps(n_warped)[..., None]
        turns = self._turns(count)
        # The disc's outline is never exact, so the picture moves a little under it.
        places = places * (1 + self._normal(0.025, count, 1, 1, 2) + self._normal(0.025, count))
        places += self._normal(0.025, count, 1, 1, 2)
        moved, discs = _sample(planes[:, :4], places, turns), _sample(planes[:, 4:], _PLACES, turns)
        views = as_view(self._photograph(moved[:, :3]).numpy(), discs[:, 0].numpy())
        return torch.from_numpy(views).permute(0, 3, 1, 2), functional.avg_pool2d(moved[:, 3], 2)

    def _warps(self, count: int) -> Tensor:
        """Stretch the inside of the disc by sector. The cup moves, and the edge stays."""
        log_odds = (self._normal(1, count, len(_WAVES), 1, 1) * _WAVES).sum(1)
        # One in four gets a notch, some 45 degrees wide, near the upper or the lower pole.
        poles = self._signs(0.5, count) * torch.pi / 2 + self._normal(0.3, count)
        depths = self._normal(0.8, count).abs() * (self._signs(0.25, count) < 0)
        log_odds += (depths * torch.exp(8 * ((_ANGLES - poles).cos() - 1)))[:, 0]
        odds = log_odds.exp()
        return 1 / (odds + (1 - odds) * _RADII.clamp(max=1))

    def _turns(self, count: int) -> Tensor:
        angles = self._normal(0.15, count).flatten()
        turns = torch.stack([angles.cos(), angles.sin(), -angles.sin(), angles.cos()], dim=1)
        mirrors = torch.cat([self._signs(0.5, count), self._signs(0.3, count)], dim=2)
        return turns.reshape(count, 2, 2) * mirrors[:, 0]

    def _photograph(self, colours: Tensor) -> Tensor:
        """Change the focus, contrast, colour, lighting, clipping and noise."""
        count, change = len(colours), self._camera_change
        shifted = [colours.roll(step, axis) for step in (1, -1) for axis in (2, 3)]
        blurred = (colours + sum(shifted)) / 5
        colours = colours.lerp(blurred, self._normal(0.5, count).clamp(-0.5, 1))
        colours = colours.lerp(colours[:, 1:2], self._normal(0.2 * change, count, 3, 1, 1))
        is_red_free = self._signs(0.04 * change, count) < 0
        colours = torch.where(is_red_free, colours[:, 1:2], colours).clamp(min=1e-3)
        gamma = self._normal(0.25 * change, count) + self._normal(0.1 * change, count, 3, 1, 1)
        light = self._normal(0.12 * change, count) + self._normal(0.12 * change, count, 3, 1, 1)
        slopes = (self._normal(0.04, count, 1, 1, 2) * _PLACES).sum(-1)[:, None]
        colours = torch.exp(colours.log() * gamma.exp() + light + slopes).clamp(max=1)
        return colours + self._normal(0.006, count) * self._normal(1, 1, 3, SIDE, SIDE)

    def _normal(self, deviation: float, count: int, *shape: int) -> Tensor:
        return deviation * torch.randn(count, *shape or (1, 1, 1), generator=self._random)

    def _signs(self, chance_of_minus: float, count: int) -> Tensor:
        draws = torch.rand(count, 1, 1, 1, generator=self._random)
        return torch.where(draws < chance_of_minus, -1.0, 1.0)


def _sample(planes: Tensor, places: Tensor, turns: Tensor) -> Tensor:
    grid = places.reshape(-1, SIDE * SIDE, 2) @ turns / MARGIN
    grid = grid.reshape(-1, SIDE, SIDE, 2)
    return functional.grid_sample(planes, grid, padding_mode="border", align_corners=False)
