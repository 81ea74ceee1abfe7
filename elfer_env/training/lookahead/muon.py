"""Muon (Jordan et al., 2024) for the hidden layers, and Adam for the rest.

Torch's own Muon takes matrices alone, and works in bfloat16, which most processors do slowly.
"""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor

_MOMENTUM, _SQUARES, _DECAY = 0.9, 0.99, 0.02
#: The polynomial that drives singular values towards 1.
_A, _B, _C = 3.4445, -4.7750, 2.0315


def _orthogonalised(matrix: Tensor) -> Tensor:
    if len(matrix) > matrix.shape[1]:
        return _orthogonalised(matrix.T).T
    matrix = matrix / (matrix.norm() + 1e-12)
    for _ in range(5):
        gram = matrix @ matrix.T
        matrix = matrix.addmm(gram.addmm(gram, gram, beta=_B, alpha=_C), matrix, beta=_A)
    return matrix


class Muon(torch.optim.Optimizer):
    def __init__(self, parameters: Iterable[Tensor], learning_rate: float) -> None:
        super().__init__(parameters, {"lr": learning_rate})

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        for group in self.param_groups:
            for parameter in group["params"]:
                parameter.sub_(self._direction(parameter), alpha=group["lr"])

    def _direction(self, parameter: Any) -> Tensor:
        state, slope = self.state[parameter], parameter.grad
        mean = state.setdefault("mean", torch.zeros_like(slope)).lerp_(slope, 1 - _MOMENTUM)
        mean.copy_(mean.hardshrink(1e-12))  # or it fades into denormal numbers, which are slow
        if parameter.ndim == 2 and min(parameter.shape) > 2:
            turned = _orthogonalised(slope.lerp(mean, _MOMENTUM))
            # Scaled to the usual size of Adam's steps, so that one learning rate serves both.
            return turned.mul_(0.2 * max(parameter.shape) ** 0.5).add_(parameter, alpha=_DECAY)
        squares = state.setdefault("squares", torch.zeros_like(slope))
        direction: Tensor = mean / (squares.lerp_(slope.square(), 1 - _SQUARES).sqrt() + 1e-8)
        return direction
