"""`PredictionDistribution`."""

from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils import check_random_state

from skerry.arrays import Floats
from skerry.choices import check_share
from skerry.conformal.distribution import Distribution, dependent_shares
from skerry.errors import Refusal
from skerry.frames import as_labels, check_order, check_rows

MOST_VALUES = 100_000_000  # in one answer, which takes several times their 800 MB to work out
LARGEST = 1e300  # stands for infinity, which among labels would be a gap


@dataclass(frozen=True, eq=False, repr=False)
class PredictionDistribution:
    """Each row's and target's calibrated distribution."""

    _distribution: Distribution
    _ranks: Floats  # (rows, T), of the calibration labels,
    _weights: Floats  # with their rows' weights
    index: pd.Index | None = None  # X's, where it had one

    @property
    def targets(self) -> tuple[str, ...]:
        return self._distribution.rows.density.targets.names

    def __len__(self) -> int:
        return len(self._distribution.which)

    def __repr__(self) -> str:
        return f"{type(self).__name__}: {len(self):,} rows, {len(self.targets)} target(s)"

    def quantile(self, q: Any) -> Floats:
        """(rows, targets, len(q)), or (rows, targets) for one number: the least value with that share at or below."""
        shares = np.array([check_share(share, "quantile") for share in np.ravel(q).tolist()])
        self._check_size(len(shares))
        found = self._distribution.quantiles(shares)
        return found if np.ndim(q) else found[..., 0]

    def cdf(self, value: Any) -> Floats:
        """(rows, targets): P(y ≤ value), for one number, one for each target, or values that are shaped like y."""
        return self._distribution.below(self._values(value)[..., None])[..., 0]

    def sample(self, n: int = 1, random_state: Any = 0) -> Floats:
        """(rows, targets, n). A row's targets move together as the calibration rows' did; rows are independent."""
        if not isinstance(n, Integral) or n < 1:
            raise Refusal(f"The number of samples must be a whole number from 1, not {n!r}.")
        self._check_size(n)
        if not isinstance(random_state, np.random.Generator):
            random_state = np.random.default_rng(check_random_state(random_state).randint(2**31))
        shares = dependent_shares(self._ranks, self._weights, (len(self), int(n)), random_state)
        return self._distribution.quantiles(shares)

    def _values(self, value: Any) -> Floats:
        count = len(self.targets)
        if isinstance(value, pd.Series) and count > 1 and set(value.index) == set(self.targets):
            value = value.to_dict()
        if isinstance(value, dict) and not any(map(np.ndim, value.values())):
            value = pd.DataFrame([value])
        elif np.ndim(value) == 0 and not isinstance(value, dict):
            value = np.full((1, count), value)
        elif np.ndim(value) == 1 and len(value) == count > 1:
            value = np.asarray(value)[None]
        if self.index is not None:
            check_order(X=pd.DataFrame(index=self.index), value=value)
        values = as_labels(value, self.targets, "value", infinity=LARGEST)[0]
        if len(values) != 1:
            check_rows(len(self), len(values), "value")
        return values

    def _check_size(self, each: int) -> None:
        if (size := len(self) * len(self.targets) * each) > MOST_VALUES:
            raise Refusal(f"That is {size:,} values, and the limit is {MOST_VALUES:,}. Ask for fewer rows at a time.")
