"""The network in PyTorch. kpca_nlm/despeckling/_network.py runs the same one without it."""

import itertools
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

WIDTHS = (16, 32, 48, 64)
RAMP_SLOPE = 1.5
MEAN_CELL = 8
MEAN_TAPS = (1.0, 2.0, 2.0, 2.0, 1.0)


class Block(nn.Module):
    """Two 3x3 convolutions whose result is added to their input."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.first = nn.Conv2d(width, width, 3, padding=1, bias=False)
        self.second = nn.Conv2d(width, width, 3, padding=1, bias=False)
        nn.init.kaiming_normal_(self.first.weight)
        self.second.weight.data *= 0.3

    def forward(self, features: Tensor, used: Tensor | None) -> Tensor:
        hidden = masked(self.first(features), used).relu_()
        return masked(self.second(hidden), used).add_(features)


class Network(nn.Module):
    """A U-Net on cells of 2, 4, 8 and 16 pixels.

    It has no biases and sees the picture less its local mean, so units and offset do not matter.
    Cells with no tissue stay at zero, so a mask and the picture's border act alike. For each pixel
    it gives a base, and the two ends of a ramp over which the result follows the pixel's own value.
    The ramp, which starts with no length, keeps edges and points sharper than cells could.
    """

    def __init__(self) -> None:
        super().__init__()
        pairs = list(itertools.pairwise(WIDTHS))
        self.head = nn.Conv2d(1, WIDTHS[0], 4, stride=2, padding=1, bias=False)
        self.encode = nn.ModuleList(Block(width) for width in WIDTHS)
        self.down = nn.ModuleList(nn.Conv2d(a, b, 2, stride=2, bias=False) for a, b in pairs)
        self.up = nn.ModuleList(nn.Conv2d(b, 4 * a, 1, bias=False) for a, b in pairs)
        self.decode = nn.ModuleList(Block(width) for width in WIDTHS[:-1])
        self.tail = nn.Conv2d(WIDTHS[0], 4, 3, padding=1, bias=False)
        self.tail.weight.data *= 0.2
        self.ramp = nn.Conv2d(WIDTHS[0], 8, 3, padding=1, bias=False)
        self.ramp.weight.data[4:] = self.ramp.weight.data[:4]
        self.has_ramp = False
        self.to(memory_format=torch.channels_last)

    def forward(self, noisy: Tensor, tissue: Tensor | None = None) -> Tensor:
        """Estimate (n, 1, height, width) pictures whose sides are multiples of 16."""
        used = [
            None if tissue is None else functional.max_pool2d(tissue, 2 << level)
            for level in range(len(WIDTHS))
        ]
        mean = local_mean(noisy, torch.ones_like(noisy[:1]) if tissue is None else tissue)
        features = masked(self.head(masked(noisy - mean, tissue)), used[0])
        features = features.contiguous(memory_format=torch.channels_last)
        skipped = []
        for level, down in enumerate(self.down):
            skipped.append(self.encode[level](features, used[level]))
            features = masked(down(skipped[level]), used[level + 1])
        features = self.encode[-1](features, used[-1])
        for level in reversed(range(len(self.up))):
            finer = masked(unfold_cells(self.up[level](features)), used[level])
            features = self.decode[level](finer + skipped[level], used[level])
        if not self.has_ramp:
            return mean + unfold_cells(self.tail(features))
        weight = torch.cat([self.tail.weight, self.ramp.weight])
        cells = functional.conv2d(features, weight, padding=1)
        base, start, end = cells.split(4, dim=1)
        own = RAMP_SLOPE * functional.pixel_unshuffle(noisy - mean, 2)
        own = own.contiguous(memory_format=torch.channels_last)
        return mean + unfold_cells(base + (own - start).relu() - (own - end).relu())

    def export(self, path: Path) -> None:
        """Write each layer as half-precision (row, column, input, output)."""
        layers = {
            name.removesuffix(".weight"): weight.permute(2, 3, 1, 0).half().contiguous().numpy()
            for name, weight in self.state_dict().items()
        }
        np.savez(path, **layers)

    def load(self, path: Path) -> None:
        """Read what `export` wrote."""
        with np.load(path) as layers:
            self.load_state_dict(
                {
                    f"{name}.weight": torch.tensor(layers[name]).permute(3, 2, 0, 1)
                    for name in layers
                }
            )


def masked(features: Tensor, used: Tensor | None) -> Tensor:
    return features if used is None else features * used


def unfold_cells(features: Tensor) -> Tensor:
    """Turn channels ordered as (row, column, channel) into 2x2 cells of a finer grid."""
    count, channels, height, width = features.shape
    cells = features.permute(0, 2, 3, 1).reshape(count, height, width, 2, channels // 2)
    finer = cells.transpose(2, 3).reshape(count, 2 * height, 2 * width, channels // 4)
    return finer.permute(0, 3, 1, 2)


def local_mean(noisy: Tensor, tissue: Tensor) -> Tensor:
    """The mean of the tissue within about 20 pixels, from sums over cells."""
    taps = torch.tensor(MEAN_TAPS)

    def spread(picture: Tensor) -> Tensor:
        sums = functional.avg_pool2d(picture, MEAN_CELL)
        sums = functional.conv2d(sums, torch.outer(taps, taps)[None, None], padding=3)
        finer = functional.interpolate(sums, scale_factor=MEAN_CELL, mode="bilinear")
        return finer[..., MEAN_CELL:-MEAN_CELL, MEAN_CELL:-MEAN_CELL]

    return spread(noisy * tissue) / spread(tissue).clamp(min=1e-6)
