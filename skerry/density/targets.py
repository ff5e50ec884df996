"""What kind of number each target is, and its standardised units."""

from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from skerry.arrays import Bools, Floats, Ints
from skerry.density.lattice import Lattice
from skerry.density.piles import Tally
from skerry.errors import Refusal, did_you_mean
from skerry.frames import name_of

Bounds = tuple[float | None, float | None]
Declared = Bounds | Mapping[str, Bounds] | None
MAX_GRADES = 10  # more pieces than this cannot be read
MOST_COUNTED = 2**20  # over a wider range a spacing of 1 is finer than the networks' precision
HEADROOM = 0.7  # in logarithms: up to twice the largest label, a bent target's tail is as heavy as a log-normal's


@dataclass(frozen=True)
class Target:
    """A label y is first counted, if it is on a lattice. Bounds, grades and piles are in those counts.

    The networks then see (bent(count) − trend − centre) / scale.
    """

    name: str
    centre: float = 0.0
    scale: float = 1.0
    lower: float = -np.inf
    upper: float = np.inf
    whole: bool = False
    grades: tuple[int, ...] = ()  # every value of a whole-number target that has few
    piles: tuple[float, ...] = ()  # values that are pieces of their own
    lattice: Lattice | None = None
    bend: float = 0.0  # if not 0, bent(u) = asinh(u / bend): linear below this size, and a logarithm above
    top: float = np.inf  # and linear again where it is this far above the trend, so that no bound explodes

    @classmethod
    def describe(cls, name: str, y: Floats, bounds: Bounds, *, moves: bool = False) -> Self:
        """The values that the labels take. `standardised` then gives the target its units.

        A target that `moves` with time has no grades, however few values it has taken so far.
        """
        y = y[np.isfinite(y)]
        if len(y) == 0:
            raise Refusal(f"Target {name!r} has no label in the training rows. Add some, or leave it out.")
        declared = checked_bounds(name, y, bounds)
        counted = cls(name, lattice=Lattice.find(y))
        u = counted.count(y)
        whole = bool((u == u.round()).all() and np.ptp(u) < MOST_COUNTED)
        graded = whole and np.ptp(u) < MAX_GRADES and not moves
        tally = Tally.of(u, whole)

        lower, upper = counted.count(np.array(declared))
        floor, cap = tally.caps()
        zero = counted.count(np.zeros(1))[0]
        if bounds[0] is None:
            lower = max(floor, zero if y.min() >= 0 else -np.inf)
        if bounds[1] is None:
            upper = min(cap, zero if y.max() <= 0 else np.inf)
        return replace(
            counted,
            lower=float(np.ceil(lower) if whole else lower),
            upper=float(np.floor(upper) if whole else upper),
            whole=whole,
            grades=tuple(range(int(u.min()), int(u.max()) + 1)) if graded else (),
            piles=() if graded else tally.piles(moves=moves),
        )

    def standardised(self, bent: Floats, trend: Floats) -> Self:
        """With a centre and a scale for these labels, of which those at piles are NaN."""
        known = ~np.isnan(bent)
        if not known.any():
            return replace(self, centre=self.piles[0], scale=1e-3 * abs(self.piles[0]) or 1.0)
        rest = (bent - trend)[known]
        inner = rest.clip(*np.quantile(rest, [0.01, 0.99]))  # a few wild labels would shrink all the others
        spread = float(inner.std() if np.ptp(inner) else np.ptp(rest))
        centre = float(np.median(rest))
        if self.whole and not self.bend:
            return replace(self, centre=float(round(centre)), scale=max(spread, 0.5))
        top = float((np.abs(bent) - trend)[known].max()) + HEADROOM if self.bend else np.inf
        return replace(self, centre=centre, scale=spread or 1e-3 * abs(centre) or 1.0, top=top)

    def count(self, y: Floats) -> Floats:
        return self.lattice.count(y) if self.lattice else y

    def bent(self, u: Floats) -> Floats:
        return np.arcsinh(u / self.bend) if self.bend else u

    def value(self, u: Floats, outwards: int = 0) -> Floats:
        """The inverse of `count`. A bound moves `outwards`, down (−1) or up (1), to hold labels that stray."""
        return self.lattice.value(u) + outwards * self.lattice.slack if self.lattice else u

    @property
    def spacing(self) -> float:
        """The width of one value, which is 0 unless values are counted."""
        return self.lattice.spacing if self.lattice else float(self.whole)

    def possible(self, u: Floats) -> Bools:
        """Whether some set could hold each count: it is within the bounds, and not between two pieces."""
        apart = np.full(u.shape, bool(self.grades))
        for pile in self.piles if self.whole else ():
            apart |= np.abs(u - pile) < 1
        return np.asarray((u >= self.lower) & (u <= self.upper) & ~(apart & (u != u.round())))


@dataclass(frozen=True)
class Targets:
    each: tuple[Target, ...]

    @classmethod
    def describe(cls, names: Sequence[str], y: Floats, declared: Declared, moving: Container[int] = ()) -> Self:
        bounds = bounds_of(names, declared)
        return cls(tuple(Target.describe(name, y[:, j], bounds[j], moves=j in moving) for j, name in enumerate(names)))

    def __len__(self) -> int:
        return len(self.each)

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(target.name for target in self.each)

    def array(self, field: str) -> Floats:
        """One field of every target, (T,)."""
        return np.array([getattr(target, field) for target in self.each], np.float64)

    def count(self, y: Floats) -> Floats:
        """(n, T) labels as the model counts them."""
        return np.column_stack([target.count(y[:, j]) for j, target in enumerate(self.each)])

    def value(self, u: Floats, target: Ints, outwards: int = 0) -> Floats:
        """The inverse of `count`, for counts that each belong to the `target` at the same position."""
        for j, one in enumerate(self.each):
            if one.lattice:
                u = np.where(target == j, one.value(u, outwards), u)
        return u

    def possible(self, u: Floats) -> Bools:
        return np.column_stack([target.possible(u[:, j]) for j, target in enumerate(self.each)])

    def limits(self) -> Floats:
        """(2, T): the lower and upper bounds, in the targets' own values."""
        target = np.arange(len(self))
        return np.array([self.value(self.array("lower"), target, -1), self.value(self.array("upper"), target, 1)])

    def _beyond_bounds(self, y: Floats) -> tuple[Bools, Bools]:
        """(n, T) each: the labels below their target's lower bound, and those above its upper one."""
        u = self.count(y)
        return u < self.array("lower"), u > self.array("upper")

    def lifted(self, y: Floats, declared: Declared) -> "Targets":
        """Without the bounds that were only inferred, and that these labels pass."""
        below, above = (np.asarray(passed.any(0)) for passed in self._beyond_bounds(y))
        each = list(self.each)
        for j, (lower, upper) in enumerate(bounds_of(self.names, declared)):
            if below[j] and lower is None:
                each[j] = replace(each[j], lower=0.0 if _still_positive(each[j], y[:, j]) else -np.inf)
            if above[j] and upper is None:
                each[j] = replace(each[j], upper=np.inf)
        return Targets(tuple(each))


def bounds_of(names: Sequence[str], declared: Declared) -> list[Bounds]:
    """Each target's declared bounds, from one pair for all or a mapping by name."""
    if not isinstance(declared, Mapping):
        return [declared or (None, None)] * len(names)
    declared = {name_of(label): pair for label, pair in declared.items()}
    for name in declared.keys() - set(names):
        raise Refusal(f"Bounds are declared for {name!r}, which is no target. {did_you_mean(name, names)}")
    return [declared.get(name, (None, None)) for name in names]


def _still_positive(target: Target, y: Floats) -> bool:
    """Whether a floor above zero has been passed by labels that are not negative either."""
    return target.lower > 0 and bool(np.nanmin(y) >= 0) and not (target.lattice and target.lattice.origin < 0)


def checked_bounds(name: str, y: Floats, bounds: Bounds) -> tuple[float, float]:
    lower = -np.inf if bounds[0] is None else bounds[0]
    upper = np.inf if bounds[1] is None else bounds[1]
    if y.min() < lower or y.max() > upper:
        raise Refusal(
            f"Target {name!r} runs from {y.min():g} to {y.max():g}, outside its declared bounds "
            f"{lower:g} to {upper:g}. Widen the bounds or correct the labels."
        )
    return float(lower), float(upper)
