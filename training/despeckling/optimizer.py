"""SOAP: Adam in the eigenbasis of each layer's gradients (Vyas et al., 2024, arXiv:2409.11321)."""

import torch
from torch import Tensor

MOMENTUM = 0.95
MEMORY = 0.99
STEPS_PER_COVARIANCE = 4
STEPS_PER_BASIS = 40


class Soap:
    """The optimizer of one convolution, whose weight it takes as (output, tap, input)."""

    def __init__(self, weight: Tensor) -> None:
        self.weight = weight
        shape = self._arranged(weight.detach()).shape
        self.momentum, self.variance = torch.zeros(shape), torch.zeros(shape)
        self.covariances = [torch.zeros(length, length) for length in shape]
        self.bases = [torch.eye(length) for length in shape]
        self.n_steps = 0

    @torch.no_grad()
    def step(self, gradient: Tensor, rate: float, decay: float) -> None:
        gradient = self._arranged(gradient)
        if self.n_steps % STEPS_PER_COVARIANCE == 0:
            for axis, covariance in enumerate(self.covariances):
                rows = gradient.movedim(axis, 0).flatten(1)
                covariance.addmm_(rows, rows.T, beta=MEMORY**STEPS_PER_COVARIANCE)
        if self.n_steps % STEPS_PER_BASIS == 0:
            self._renew_bases()
        self.n_steps += 1
        rotated = _rotated(gradient, self.bases)
        self.momentum.lerp_(rotated, 1 - MOMENTUM)
        self.variance.lerp_(rotated.square_(), 1 - MEMORY)
        direction = self.momentum / self.variance.sqrt().add_(1e-12)
        unbiased = (1 - MEMORY**self.n_steps) ** 0.5 / (1 - MOMENTUM**self.n_steps)
        change = _rotated(direction, [basis.T for basis in self.bases])
        self._arranged(self.weight).mul_(1 - rate * decay).sub_(change, alpha=rate * unbiased)

    def _renew_bases(self) -> None:
        bases = [
            torch.linalg.eigh(covariance.double())[1].float() for covariance in self.covariances
        ]
        turns = [old.T @ new for old, new in zip(self.bases, bases, strict=True)]
        self.momentum = _rotated(self.momentum, turns)
        self.variance = _rotated(self.variance, [turn.square() for turn in turns])
        self.bases = bases

    @staticmethod
    def _arranged(weight: Tensor) -> Tensor:
        return weight.permute(0, 2, 3, 1).view(len(weight), -1, weight.shape[1])


def _rotated(tensor: Tensor, bases: list[Tensor]) -> Tensor:
    shape = tensor.shape
    for basis in bases:
        tensor = tensor.reshape(len(basis), -1).T @ basis
    return tensor.view(shape)
