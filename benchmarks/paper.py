"""The paper's systems, rebuilt from Skerry's parts: DDD, DDD-ens, MVE-ens and SQR.

As in the paper, networks have two hidden layers of 50 units (100 on protein), with no embeddings, dropout
or weight decay, and nothing is calibrated. The mixture networks use Skerry's trainer and so its SiLU,
learning-rate schedule and early stopping, where the paper searches a grid of learning rates.
"""

from collections.abc import Callable, Iterator
from copy import deepcopy
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor, nn

from benchmarks.data import Split
from skerry.arrays import Bools, Floats
from skerry.density.compute import Compute
from skerry.density.encoding import Inputs
from skerry.density.examples import Labels
from skerry.density.head import union, width_and_mass
from skerry.density.mixture import Mixture
from skerry.density.network import Members, Style
from skerry.density.planning import prepare
from skerry.density.training import Member, train

LEVEL = 0.95
Bounds = tuple[Tensor, Tensor]  # (intervals, n) each


def mlp(inputs: int, hidden: int, outputs: int) -> nn.Module:
    return nn.Sequential(
        nn.Linear(inputs, hidden), nn.ReLU(), nn.Linear(hidden, hidden), nn.ReLU(), nn.Linear(hidden, outputs)
    )


def minimise(network: nn.Module, loss: Callable[[Tensor], Tensor], rows: int, steps: int, batch: int) -> Iterator[int]:
    """Train, pausing every 50 steps."""
    optimiser = torch.optim.Adam(network.parameters(), fused=True)
    for step in range(steps):
        optimiser.param_groups[0]["lr"] = 0.005 * (1 - step / steps)
        optimiser.zero_grad()
        loss(torch.randint(rows, (batch,))).backward()
        optimiser.step()
        if step % 50 == 49:
            yield step


def ddd(fit_on: Mixture, validation: Mixture, y: Tensor, hidden: int) -> Callable[[Mixture], Bounds]:
    """Algorithm 1. λ rises, as the paper says to, until the validation rows are covered at the level."""
    components, rows = fit_on.mean.shape
    network = mlp(3 * components, hidden, 2 * components)

    def bounds(mixture: Mixture) -> Bounds:
        inputs = torch.cat([mixture.mean, mixture.sigma, mixture.log_weight.exp()]).T
        below, above = network(inputs).T.square().chunk(2)
        return mixture.mean - below, mixture.mean + above

    for weight in (30, 300, 3000):

        def loss(batch: Tensor, weight: float = weight) -> Tensor:
            width, mass = width_and_mass(fit_on[batch], *bounds(fit_on[batch]))
            return width.mean() + weight * (LEVEL - mass.mean()).relu().square()

        list(minimise(network, loss, rows, 400, 128))
        if inside(bounds(validation), y).float().mean() >= LEVEL:
            break
    return bounds


def sqr(x: Tensor, y: Tensor, validation: tuple[Tensor, Tensor], hidden: int, steps: int) -> Callable[[Tensor], Bounds]:
    """One network for all quantiles, trained on the pinball loss at random ones and stopped early."""
    network = mlp(len(x) + 1, hidden, 1)

    def quantile(x: Tensor, tau: Tensor) -> Tensor:
        return network(torch.cat([x, (tau[None] - 0.5) * 12**0.5]).T)[:, 0]

    def pinball(x: Tensor, y: Tensor, tau: Tensor) -> Tensor:
        error = y - quantile(x, tau)
        return torch.maximum(tau * error, (tau - 1) * error).mean()

    ends = [torch.full_like(validation[1], (1 + side * LEVEL) / 2) for side in (-1, 1)]
    training = minimise(network, lambda rows: pinball(x[:, rows], y[rows], torch.rand(len(rows))), len(y), steps, 256)
    stops = [(sum(pinball(*validation, tau).item() for tau in ends), deepcopy(network.state_dict())) for _ in training]
    network.load_state_dict(min(stops, key=lambda stop: stop[0])[1])

    def bounds(x: Tensor) -> Bounds:
        found = torch.stack([quantile(x, tau[:1].expand(x.shape[1])) for tau in ends])
        return found.amin(0, keepdim=True), found.amax(0, keepdim=True)

    return bounds


def inside(bounds: Bounds, y: Tensor) -> Tensor:
    return ((bounds[0] <= y) & (y <= bounds[1])).any(0)


def systems(rows: Split) -> Iterator[tuple[str, Bools, Floats]]:
    """Each system's name, which test labels it covers, and its widths. Targets count as continuous."""
    torch.manual_seed(rows.seed)
    train_y = rows.train.y[:, 0]
    centre, scale = np.median(train_y), train_y.clip(*np.quantile(train_y, [0.01, 0.99])).std()
    z_train, y_cal, y = (
        torch.tensor((part.y[:, 0] - centre) / scale).float() for part in (rows.train, rows.cal, rows.test)
    )
    settings = {"clusters": None, "bounds": None, "preset": "default", "seed": rows.seed, "compute": Compute.choose()}
    plan, lessons = prepare(rows.train.X, rows.train.y, ["y"], **settings)
    none = torch.zeros(0, len(z_train))
    examples = replace(lessons.whole, labels=Labels(z_train[None], none, none))
    hidden = 100 if len(rows.train.y) > 30_000 else 50
    schedule = replace(plan.schedule, updates=min(plan.schedule.updates, 3000), batch=256, rate=0.01)
    x_cal, x = (plan.encoder(plan.encoder.read(part.X)).unmarked() for part in (rows.cal, rows.test))

    def averaged(members: Members, x: Inputs) -> Mixture:
        return members.averaged(x, torch.ones(len(x)))[0]

    def ensemble(gaussians: int) -> Members:
        shape = replace(plan.architecture, hidden=(hidden, hidden), waves=1, embedding=0, gaussians=gaussians, piles=())
        return train(examples, shape, schedule, [Member(i, Style(decay=0), (i,)) for i in range(5)]).members

    five, found = ensemble(5), {}
    one = Members(five.architecture, *(part[:1] for part in five.tensors().values()))
    for name, members in (("DDD", one), ("DDD-ens", five)):
        head = ddd(averaged(members, examples.x), averaged(members, x_cal), y_cal, hidden)
        found[name] = head(averaged(members, x))
    gaussians = averaged(ensemble(1), x)
    mean = gaussians.mean.mean(0, keepdim=True)
    deviation = (gaussians.sigma.square() + (gaussians.mean - mean).square()).mean(0).sqrt()
    found["MVE-ens"] = mean - 1.96 * deviation, mean + 1.96 * deviation
    found["SQR"] = sqr(examples.x.numbers, z_train, (x_cal.numbers, y_cal), hidden, schedule.updates)(x.numbers)

    for name, bounds in found.items():
        lower, upper = union(bounds[0].detach(), bounds[1].detach())
        width = (upper - lower).sum(0).double().numpy() * scale
        yield name, inside(bounds, y).numpy()[:, None], np.asarray(width)[:, None]
