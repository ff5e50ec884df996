"""Adam on one matrix of parameters. Importing torch.optim takes longer than a small fit."""

import torch
from torch import Tensor


class Adam:
    """Each row is a model of its own: its gradient is clipped to unit norm apart from the others'."""

    def __init__(self, weights: Tensor, memory: float) -> None:
        self.weights, self.memory, self.updates = weights, memory, 0
        self.mean, self.square = torch.zeros_like(weights), torch.zeros_like(weights)

    def update(self, loss: Tensor, rate: float, decay: Tensor | None = None) -> None:
        (gradient,) = torch.autograd.grad(loss, self.weights)
        self.updates += 1
        with torch.no_grad():
            gradient = gradient.nan_to_num(0, 0, 0)
            gradient.div_(gradient.norm(dim=1, keepdim=True).clamp_(min=1))
            self.mean.lerp_(gradient, 0.1 / (1 - 0.9**self.updates))
            self.square.lerp_(gradient.square_(), (1 - self.memory) / (1 - self.memory**self.updates))
            if decay is not None:
                self.weights.addcmul_(self.weights, decay, value=-rate)
            self.weights.addcmul_(self.mean, (self.square + 1e-16).rsqrt_(), value=-rate)
