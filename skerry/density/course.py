"""One target's level through time, and beyond the history.

The history is cut into spells, each with its mean. Forecasting later spells from earlier ones shows which rule is
worth carrying on, and how fast its error grows.
"""

from dataclasses import dataclass
from functools import reduce
from typing import Self

import numpy as np
from numpy.polynomial import Polynomial
from scipy.optimize import nnls

from skerry.arrays import Floats

Rule = tuple[int, float]

SPELLS = (8, 48)  # the fewest that leave something to forecast, and enough to follow the months of four years
ROWS_A_SPELL = 4
LEVEL_RULES = ((0, 1.0), (0, 0.08), (0, 0.0))
SLOPE_RULES = ((1, 1.0), (1, 0.33), (2, 1.0), (1, 0.1), (2, 0.5))
"""A polynomial's degree, and the share of the past that it is fitted on. The most cautious come first."""
CLEAR_GAIN = 0.7  # a bolder rule takes over if it leaves at most this share of the squared error
CAUTION = 2  # on the variance, which is estimated from few spells, by the rule that did best on them
REACH = 1 / 3  # of the history: how far ahead rules are tried, and so how far a curve is followed
SMOOTH_DEGREE = 3  # takes out growth that speeds up or levels off, and little of a wander
FEW_APART = 3  # spells: further apart, too few pairs are independent


@dataclass(frozen=True)
class Course:
    """With time in days from the history's last, and levels in bent units."""

    days: tuple[float, ...] = (0.0,)
    levels: tuple[float, ...] = (0.0,)  # at those days. Between them it is straight.
    slope_before: float = 0.0
    slope: float = 0.0  # after the history
    curve: float = 0.0  # the coefficient of days squared there
    lag: float = 0.0  # how old, at the history's end, the rows are that the rule last saw
    growth: tuple[float, float, float] = (0.0, 0.0, 0.0)  # of the error's variance: at once, a day, a day squared

    @classmethod
    def fit(cls, days: Floats, level: Floats, copied: float = 0.0) -> Self:
        """From rows' days, and what other features leave of their labels, with NaN for none.

        A yearly cycle that is learned from few years has `copied` some of their wander, which it then repeats.
        """
        days, level = days[~np.isnan(level)], level[~np.isnan(level)]
        count = min(SPELLS[1], len(days) // ROWS_A_SPELL)
        edges = np.quantile(days, np.linspace(0, 1, count + 1)[1:-1]) if count else days[:0]
        spell = np.unique(np.searchsorted(edges, days), return_inverse=True)[1]
        sizes = np.bincount(spell)
        if len(sizes) < SPELLS[0]:
            return cls()
        middles, means = np.bincount(spell, days) / sizes, np.bincount(spell, level) / sizes
        noise = float(np.var(level - np.interp(days, middles, means)) * np.mean(1 / sizes))  # of a spell's mean

        rule, ahead, errors = _best_rule(middles, means)
        lag = float(-middles[-1])
        at_once, wander, doubt = _growth(ahead, errors, noise, np.ptp(days), (1 + copied) * _wander(middles, means))
        if rule in LEVEL_RULES:  # the networks follow a level better, as they see what other features do to it
            return cls(days=(float(days.min()),), lag=lag, growth=(at_once, wander, doubt))
        forecast = _fitted(rule, middles, means)
        astray = float((means[-1] - forecast(middles[-1])) ** 2 - noise)  # the rule's error where it starts out
        line = _fitted((1, 1.0), middles, means)
        departures = means - line(middles)
        real = max(0.0, 1 - 2 * noise / (departures.var() or 1))  # the share of them that is clearly not noise
        levels = line(middles) + real * departures
        first = levels[0] + line.deriv()(0) * (days.min() - middles[0])
        inside = (days.min() < middles) & (middles < 0)
        return cls(
            days=(float(days.min()), *middles[inside].tolist(), 0.0),
            levels=(float(first), *levels[inside].tolist(), float(forecast(0))),
            slope_before=float(line.deriv()(0)),
            slope=float(forecast.deriv()(0)),
            curve=float(forecast.deriv(2)(0) / 2),
            lag=lag,
            growth=(max(at_once, CAUTION * astray), wander, doubt),
        )

    def location(self, days: Floats) -> Floats:
        after, before = days.clip(min=0), (days - self.days[0]).clip(max=0)
        curving = after.clip(max=-REACH * self.days[0])  # and straight on from there
        beyond = self.slope_before * before + self.slope * after + self.curve * curving * (2 * after - curving)
        return np.asarray(np.interp(days, self.days, self.levels) + beyond)

    def variance(self, days: Floats) -> Floats:
        """What being beyond the history adds. It sets in over the first `lag` days."""
        beyond = np.maximum(days, self.days[0] - days).clip(min=0)
        onset = np.sqrt((beyond / (self.lag or 1)).clip(max=1))
        return np.asarray(onset * Polynomial(self.growth)(beyond + self.lag))


def _fitted(rule: Rule, middles: Floats, means: Floats) -> Polynomial:
    degree, memory = rule
    last = slice(-max(2 * degree + 1, round(memory * len(means))), None)
    scale = np.ptp(middles)
    return Polynomial(np.polyfit(middles[last] / scale, means[last], degree)[::-1] / scale ** np.arange(degree + 1))


def _best_rule(middles: Floats, means: Floats) -> tuple[Rule, Floats, Floats]:
    """The rule, and for each of its trial forecasts the days ahead and the squared error."""
    tried = {rule: _backtest(rule, middles, means) for rule in (*LEVEL_RULES, *SLOPE_RULES)}
    error = {rule: errors.mean() for rule, (_, errors) in tried.items()}
    best = reduce(lambda best, rule: rule if error[rule] < CLEAR_GAIN * error[best] else best, tried)
    if best in SLOPE_RULES and error[best] > CLEAR_GAIN * min(error[rule] for rule in LEVEL_RULES):
        best = min(LEVEL_RULES, key=lambda rule: error[rule])
    return best, *tried[best]


def _backtest(rule: Rule, middles: Floats, means: Floats) -> tuple[Floats, Floats]:
    """From each spell of the second half, which is the more like what comes next."""
    count = len(means)
    ahead, errors = [], []
    for origin in range(max(count // 2, 5), count):
        future = slice(origin, origin + max(1, round(REACH * count)))
        ahead.append(middles[future] - middles[origin - 1])
        errors.append((means[future] - _fitted(rule, middles[:origin], means[:origin])(middles[future])) ** 2)
    return np.concatenate(ahead), np.concatenate(errors)


def _wander(middles: Floats, means: Floats) -> float:
    """The variance that a day adds, from how much more spells differ when a few apart than when side by side.

    The rule that won may only have been lucky with the few forecasts that it made. This rests on every spell.
    """
    rest = means - Polynomial.fit(middles, means, SMOOTH_DEGREE)(middles)
    near, far = (np.mean((rest[apart:] - rest[:-apart]) ** 2) for apart in (1, FEW_APART))
    return float((far - near) / ((FEW_APART - 1) * np.diff(middles).mean()))


def _growth(
    ahead: Floats, errors: Floats, noise: float, span: float, least_wander: float
) -> tuple[float, float, float]:
    """Errors are fitted in proportion to their size, so that far ones do not drown the near ones."""
    powers = (ahead[:, None] / span) ** np.arange(3)
    growth = np.array([errors.mean(), 0, 0])
    for _ in range(3):
        weight = 1 / (powers @ growth + noise + 1e-300)
        growth = nnls(powers * weight[:, None], (errors - noise) * weight)[0]
    at_once, wander, doubt = (CAUTION * growth / span ** np.arange(3)).tolist()
    # Few spells cannot tell a level that comes back from one that wanders off, nor that from one with a slope.
    wander = max(wander + at_once / (REACH * span), CAUTION * least_wander)
    return at_once, wander, doubt + wander / span
