"""The mixture, the union and the DDD head, each against a plain reference."""

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import norm

from skerry.density.head import fit_head, union, width_and_mass
from skerry.density.mixture import Mixture


def ensembles(cells, seed):
    """Four members that roughly agree on five Gaussians, as trained ones do."""
    generator = torch.Generator().manual_seed(seed)

    def draw(between, within):
        shared = between * torch.randn(5, 1, cells, generator=generator)
        return (shared + within * torch.randn(5, 4, cells, generator=generator)).flatten(0, 1)

    scale = (0.5 * torch.randn(cells, generator=generator)).exp()
    return Mixture(scale * draw(1.2, 0.1), scale * (draw(0.4, 0.1) - 1).exp(), draw(1, 0.3).log_softmax(0))


@settings(derandomize=True, deadline=None, max_examples=200)
@given(st.lists(st.tuples(st.integers(0, 30), st.integers(0, 8)), min_size=1, max_size=12), st.booleans())
def test_the_union_covers_each_point_once_if_any_interval_does(intervals, differentiable):
    lower, length = torch.tensor(intervals, dtype=torch.float32, requires_grad=differentiable).T[..., None]
    starts, ends = union(lower, lower + length)
    for point in np.arange(0.5, 40):
        assert ((starts < point) & (point < ends)).sum() == any(a < point < a + b for a, b in intervals)


def test_only_the_outer_bounds_of_a_union_get_a_gradient():
    lower, upper = (torch.tensor(b, requires_grad=True) for b in ([[0.0], [1.0], [5.0]], [[3.0], [2.0], [6.0]]))
    starts, ends = union(lower, upper)
    (ends - starts).sum().backward()
    assert lower.grad.flatten().tolist() == [-1, 0, -1]
    assert upper.grad.flatten().tolist() == [1, 0, 1]


def test_a_likelihood_step_is_the_papers_neural_em_step():
    start, y = ensembles(50, 0), torch.linspace(-2, 2, 50)
    mean, sigma, logits = leaves = [part.clone().requires_grad_() for part in vars(start).values()]
    joint = logits.log_softmax(0) + torch.distributions.Normal(mean, sigma).log_prob(y)
    em = torch.autograd.grad((joint.softmax(0).detach() * joint).sum(), leaves)
    ours = torch.autograd.grad(Mixture(mean, sigma, logits.log_softmax(0)).log_density(y).sum(), leaves)
    torch.testing.assert_close(ours, em, atol=1e-4, rtol=1e-4)


def test_density_cdf_bins_and_median_match_scipy():
    mixture, y = ensembles(200, 1), torch.linspace(-1, 1, 200)
    parts, weight = norm(mixture.mean.double(), mixture.sigma.double()), mixture.log_weight.double().softmax(0).numpy()

    def cdf(at):
        return (weight * parts.cdf(at)).sum(0)

    np.testing.assert_allclose(mixture.density(y[None])[0], (weight * parts.pdf(y)).sum(0), rtol=1e-3, atol=1e-9)
    np.testing.assert_allclose(mixture.cdf(y), cdf(y), atol=1e-6)
    np.testing.assert_allclose(mixture.log_bin(y, torch.tensor(0.1)).exp(), cdf(y + 0.1) - cdf(y - 0.1), atol=1e-6)
    np.testing.assert_allclose(cdf(mixture.quantile(None, 2e-3)), 0.5, atol=1.1e-3)
    for tails in (torch.logspace(-9, -0.4, 200).double(), 1 - torch.logspace(-9, -0.4, 200).double()):
        found = mixture.quantile(tails, 2e-4)
        for reached in (cdf(found), mixture.exact_cdf(found).numpy()):
            np.testing.assert_allclose(np.minimum(reached, 1 - reached), tails.minimum(1 - tails), rtol=2e-3)


@pytest.mark.parametrize("adaptivity", [0.0, 1.0])
def test_the_head_is_within_three_percent_of_the_exact_level_set(adaptivity):
    head, mixture = fit_head(ensembles(2000, 2), adaptivity, torch.Generator().manual_seed(0)), ensembles(300, 3)
    shape, spread = head(mixture, mixture.mean)
    low, high = (mixture.mean - 5 * mixture.sigma).amin(0), (mixture.mean + 5 * mixture.sigma).amax(0)
    density = mixture.density(low + (high - low) * torch.linspace(0, 1, 2000)[:, None])
    step = ((high - low) / 1999).expand_as(density)
    order = (density * (adaptivity * spread).exp()).flatten().argsort(descending=True)
    exact_mass, exact_width = (part.flatten()[order].double().cumsum(0) / 300 for part in (density * step, step))
    for depth in (1.2, 2, 3.5, 5):
        q = torch.full((300,), depth + (1 - adaptivity) * spread.median())
        width, mass = (part.mean() for part in width_and_mass(mixture, *shape.intervals(q)))
        assert 0.6 < mass < 0.9995
        assert width <= 1.03 * np.interp(mass, exact_mass, exact_width)
