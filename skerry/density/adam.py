"""Adam on one matrix of parameters. Importing torch.optim takes longer than a small fit."""

from collections.abc import Sequence

import torch
from torch import Tensor


class Adam:
    """Each row is a model of its own: its gradient is clipped to unit norm apart from the others'.

    All that changes from one update to the next is in tensors, so that a GPU can replay an update.
    """

    def __init__(self, weights: Tensor, memory: float, rates: Sequence[float]) -> None:
        """`rates` has the learning rate of each update."""
        self.weights = weights
        self.mean, self.square = torch.zeros_like(weights), torch.zeros_like(weights)
        self.updates = weights.new_zeros(1, dtype=torch.int64)
        paces = [(-rate, 0.1 / (1 - 0.9**t), (1 - memory) / (1 - memory**t)) for t, rate in enumerate(rates, start=1)]
        self.paces = weights.new_tensor(paces)

    def update(self, loss: Tensor, decay: Tensor | None = None) -> None:
        (gradient,) = torch.autograd.grad(loss, self.weights)
        stride, into_mean, into_square = self.paces.index_select(0, self.updates)[0]
        self.updates += 1
        with torch.no_grad():
            gradient = gradient.nan_to_num(0, 0, 0)
            gradient.div_(gradient.norm(dim=1, keepdim=True).clamp_(min=1))
            self.mean.lerp_(gradient, into_mean)
            self.square.lerp_(gradient.square_(), into_square)
            if decay is not None:
                self.weights.addcmul_(self.weights * stride, decay)
            self.weights.addcmul_(self.mean * stride, (self.square + 1e-16).rsqrt_())
