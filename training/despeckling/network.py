"""The network in PyTorch. kpca_nlm/despeckling/_network.py runs the same one without it."""

import functools
import itertools
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

WIDTHS = (16, 32, 48, 64)
RAMP_SLOPE = 1.5
USUAL_GRAIN = 2.5
MEAN_CELL = 8
MEAN_TAPS = (1.0, 2.0, 2.0, 2.0, 1.0)


class Block(nn.Module):
    """Two 3x3 convolutions whose result is added to their input.

    The first has biases in proportion to the speckle's level, which so sets its thresholds. They
    also follow the logarithm of the grain, so that coarser texture need not pass for speckle.
    """

    def __init__(self, width: int) -> None:
        super().__init__()
        self.first = nn.Conv2d(width, width, 3, padding=1, bias=False)
        self.second = nn.Conv2d(width, width, 3, padding=1, bias=False)
        self.bias = nn.Conv2d(3, width, 1, bias=False)
        self.bias.weight.data *= 0.5
        nn.init.kaiming_normal_(self.first.weight)
        self.second.weight.data *= 0.3

    def forward(
        self, features: Tensor, level: Tensor, used: Tensor | None, grain: Tensor
    ) -> Tensor:
        cells = self.first(features).permute(0, 2, 3, 1)
        terms = functional.pad((grain / USUAL_GRAIN).log(), (1, 0), value=1)
        biases = functional.linear(terms, self.bias.weight.flatten(1))
        biased = cells.flatten(1, 2).baddbmm(level.reshape(len(level), -1, 1), biases[:, None])
        hidden = masked(biased.view(cells.shape).permute(0, 3, 1, 2), used).relu()
        return masked(self.second(hidden), used).add_(features)


class Network(nn.Module):
    """A U-Net on cells of 2, 4, 8 and 16 pixels.

    Its biases follow the level, and it sees the picture less its local mean, so units and offset
    do not matter.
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
        self.tail = nn.Conv2d(WIDTHS[0], 12, 3, padding=1, bias=False)
        self.tail.weight.data[:4] *= 0.2
        self.tail.weight.data[8:] = self.tail.weight.data[4:8]
        self.to(memory_format=torch.channels_last)

    def forward(self, noisy: Tensor, level: Tensor, grain: Tensor, tissue: Tensor | None) -> Tensor:
        """Estimate (n, 1, height, width) pictures, with sides that 16 divides and (n, 2) grains."""
        sides = [2 << depth for depth in range(len(WIDTHS))]
        used = [None if tissue is None else functional.max_pool2d(tissue, side) for side in sides]
        levels = [functional.avg_pool2d(masked(level, tissue), side) for side in sides]
        told = [(*at_depth, grain) for at_depth in zip(levels, used, strict=True)]
        mean = local_mean(noisy, torch.ones_like(noisy[:1]) if tissue is None else tissue)
        features = masked(self.head(masked(noisy - mean, tissue)), used[0])
        features = features.contiguous(memory_format=torch.channels_last)
        skipped = []
        for depth, down in enumerate(self.down):
            skipped.append(self.encode[depth](features, *told[depth]))
            features = masked(down(skipped[depth]), used[depth + 1])
        features = self.encode[-1](features, *told[-1])
        for depth in reversed(range(len(self.up))):
            finer = masked(unfold_cells(self.up[depth](features)), used[depth])
            features = self.decode[depth](finer + skipped[depth], *told[depth])
        base, start, end = self.tail(features).split(4, dim=1)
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


def symmetrize(name: str, weight: Tensor) -> None:
    """Average a layer's weights, or their gradient, with their mirror image.

    Left and right mean nothing in a scan. With such weights the network gives a mirrored picture
    the mirrored result, and learns from each scene as if it had seen its mirror image too.
    """
    flat = weight.permute(0, 2, 3, 1).view(-1)
    flat.lerp_(flat.index_select(0, mirror_order(name, weight.shape)), 0.5)


@functools.cache
def mirror_order(name: str, shape: torch.Size) -> Tensor:
    """Where a mirror takes each weight of a layer, counted as (output, row, column, input)."""
    n_out, n_in, side, _ = shape
    if name.startswith("tail"):
        outputs = torch.arange(n_out) ^ 1
    elif name.startswith("up"):
        cell = n_out // 4
        outputs = (torch.tensor([1, 0, 3, 2])[:, None] * cell + mirror_channels(cell)).flatten()
    else:
        outputs = mirror_channels(n_out)
    inputs = torch.arange(n_in) if ".bias." in name else mirror_channels(n_in)
    order = torch.arange(shape.numel()).view(n_out, side, side, n_in)
    return order[outputs][..., inputs].flip(2).flatten()


def mirror_channels(count: int) -> Tensor:
    """A mirror swaps three quarters of the channels in pairs. The others are their own image."""
    channels = torch.arange(count)
    return torch.where(channels < count * 3 // 4, channels ^ 1, channels)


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
