"""From forecasts' windows to the networks' inputs: a row for each target and step, and for its total and its peak."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import takewhile
from typing import Self

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from skerry.arrays import Floats
from skerry.density.encoding import LOST_NOVELTY, Inputs
from skerry.density.reading import Reading
from skerry.density.targets import Targets
from skerry.series.covariates import Covariate, age_of, calendar, cycles_of, latest
from skerry.series.framing import STATISTICS, Framing, Part, window_of
from skerry.series.rules import COUNT_SPREAD, Opinions, Window, mean

STRAIGHT = 3  # errors: so far an input is nearly in proportion, and beyond it a logarithm,
FURTHEST = 7.0  # which ends here, at fifty
SEEN = 0.4  # of the training windows have to reach back over a season for it to be used
SPARSE = 0.5  # of the core's steps: a window with fewer is left to the twins, which have trained on many such


@dataclass(frozen=True)
class Encoded:
    """K slots for each of the table's targets: the steps, or else the one total or peak."""

    numbers: Tensor  # (F, targets, K, n)
    plain: Tensor  # the first two say whether it is a total, or a peak
    codes: Tensor
    lost: Tensor  # (1 + covariates, targets, K, n); the first is for a window that is short or out of date
    centre: Tensor  # (targets, K, n), in double precision
    scale: Tensor
    floor: Tensor  # 0, or −inf

    def __getitem__(self, rows: slice) -> "Encoded":
        return Encoded(*(part[..., rows] for part in vars(self).values()))

    def of(self, part: Part) -> "Encoded":
        """From the steps'. A total sees the mean of their inputs, and a peak those of the step that looks highest."""
        if part == "curve":
            return self
        highest = self.centre.argmax(1, keepdim=True)
        found = Encoded(*(x.gather(-2, highest.expand(*x.shape[:-2], 1, -1)) for x in vars(self).values()))
        if part == "total":  # its error lies between that of steps that err apart and that of steps that err alike
            numbers, plain = (x.mean(2, keepdim=True) for x in (self.numbers, self.plain))
            centre, scale = (x.sum(1, keepdim=True) for x in (self.centre, self.scale))
            found = replace(
                found, numbers=numbers, plain=plain, centre=centre, scale=scale / self.scale.shape[1] ** 0.25
            )
        found.plain[STATISTICS.index(part)] = 1
        return found

    def inputs(self) -> Inputs:
        numbers, plain, codes, lost = (part.flatten(1) for part in (self.numbers, self.plain, self.codes, self.lost))
        return Inputs(numbers, numbers[:0], plain, codes, codes[:0], lost, numbers[:0])


@dataclass(frozen=True)
class WindowEncoder:
    """A reading has each of the framing's columns as (n, steps), and then the origins."""

    framing: Framing
    targets: Targets  # the table's own. Their centre and scale stand in for those of a series that shows none.
    floors: tuple[bool, ...]  # whether each has never been negative, and so is not until a window shows it to be
    covariates: tuple[Covariate, ...]
    baselines: tuple[int | None, ...]  # for each target, the column of the user's own forecast
    cycles: tuple[str, ...]
    seasons: int  # of the framing's, that training has seen come round
    left_out: dict[str, str]

    @classmethod
    def fit(
        cls,
        framing: Framing,
        targets: Targets,
        floors: Sequence[bool],
        baselines: Sequence[int | None],
        records: pd.DataFrame,
    ) -> Self:
        others = range(len(targets), len(framing.columns))
        found = {j: Covariate.fit(framing, j, window_of(records, j)) for j in others}
        return cls(
            framing,
            targets,
            tuple(floors),
            tuple(one for one in found.values() if isinstance(one, Covariate)),
            tuple(baselines),
            cycles_of(framing, int(np.ptp(records["origin"].to_numpy()))),
            _seasons_seen(framing, window_of(records, 0)),
            {framing.columns[j]: reason for j, reason in found.items() if isinstance(reason, str)},
        )

    @property
    def known(self) -> list[Covariate]:
        return [one for one in self.covariates if self.framing.spans[one.column][1]]

    @property
    def back(self) -> int:
        """How many steps before an origin it reads."""
        framing = self.framing
        return max([framing.reach(self.seasons), *(framing.spans[one.column][0] for one in self.covariates)])

    @property
    def vocabulary(self) -> int:
        return len(self.targets) + sum(len(one.categories) + 1 for one in self.covariates if one.categories)

    def read(self, records: pd.DataFrame) -> Reading:
        windows = [window_of(records, j) for j in range(len(self.framing.columns))]
        found = {one.column: one.unsupplied(self.framing, windows[one.column]) for one in self.covariates}
        lost = {j: rows for j, rows in found.items() if rows is not None}
        return Reading(len(records), (*windows, records["origin"].to_numpy(np.int64)), lost)

    def tensors(self, reading: Reading, device: torch.device) -> list[Tensor]:
        """With rows last, and with no future for a known column that is lost, and no past for another."""
        values = [torch.tensor(column.T, device=device).contiguous() for column in reading.values]
        for j, rows in reading.lost.items():
            values[j][-self.framing.spans[j][1] :, torch.tensor(rows, device=device)] = math.nan
        return values

    def novelty(self, values: Sequence[Tensor], lost: Mapping[int, np.ndarray]) -> tuple[Tensor, Tensor]:
        """(columns, n): how unusual each makes a forecast; and (n,), how far known numbers leave their range."""
        framing, novelty = self.framing, values[0].new_zeros(len(self.framing.columns), len(values[-1]))
        for j, target in enumerate(self.targets.each):
            core = values[j][-framing.core :]
            is_short = core.isfinite().sum(0) < 2 * framing.recent
            is_below = (core < (0 if self.floors[j] else target.lower)).any(0)
            is_late = age_of(core.isfinite())[0] >= max(framing.recent, 2)
            novelty[j] = LOST_NOVELTY * (is_short | is_late | is_below)
        beyond = torch.zeros_like(novelty[0])
        for one in (one for one in self.known if one.column not in self.baselines):
            novelty[one.column] = one.beyond(values[one.column][-framing.horizon :])
            beyond = beyond.maximum(novelty[one.column])
        for j, rows in lost.items():
            novelty[j, torch.tensor(rows, device=novelty.device)] = LOST_NOVELTY
        return novelty, beyond

    def __call__(self, values: Sequence[Tensor], lost: Mapping[int, np.ndarray]) -> Encoded:
        n, device = len(values[-1]), values[0].device
        marks = [torch.tensor(lost.get(one.column, np.zeros(n, bool)), device=device) for one in self.covariates]
        windows = [
            Window.of(
                values[j][-self.framing.reach(self.seasons) :],
                self.framing,
                (target.centre, target.scale),
                whole=target.whole,
            )
            for j, target in enumerate(self.targets.each)
        ]
        numbers, plain, codes = self._shared(values, windows)
        each = []
        for j, window in enumerate(windows):
            own, centre, scale, is_damaged = self._own(j, window, values)
            target = [torch.full_like(values[-1], j)] * (len(windows) > 1)
            is_free = (values[j][-self.back :] < 0).any(0) | (not self.floors[j])
            flags = [torch.zeros_like(is_damaged)] * len(STATISTICS)
            each.append(
                [
                    _stacked(numbers, centre, torch.float32).nan_to_num_().clamp_(-FURTHEST / 2, FURTHEST / 2),
                    _squeezed([*flags, *own, *plain], centre),
                    _stacked([*target, *codes], centre, torch.int32),
                    _stacked([is_damaged, *marks], centre, torch.bool),
                    centre,
                    scale,
                    torch.zeros_like(centre).masked_fill_(is_free, -math.inf),
                ]
            )
        return Encoded(*(torch.stack(parts, dim=-3) for parts in zip(*each, strict=True)))

    def _shared(self, values: Sequence[Tensor], windows: Sequence[Window]) -> tuple[list[Tensor], ...]:
        """What all targets see: numbers that get learned sines, plain numbers, and categories."""
        framing, horizon = self.framing, self.framing.horizon
        shares = calendar(framing, self.cycles, values[-1])
        steps = torch.arange(horizon, device=values[0].device)[:, None]
        numbers = [3.4 * share - 1.7 for share in [*shares, (steps + 0.5) / horizon]]  # of unit variance
        plain = [wave(math.tau * share) for share in shares for wave in (torch.sin, torch.cos)] + [1 / (1 + steps)]
        if "day" in self.cycles:  # the origin's hour
            plain += [one[:1] for one in plain[:2]]
        plain += [move for window in windows for move in (window.x[-1:], window.lately(window.x)) if len(windows) > 1]
        codes, offset = [], len(self.targets)
        for one in (one for one in self.covariates if one.column not in self.baselines):
            column, is_known = values[one.column], one in self.known
            if one.categories:
                codes.append(offset + one.codes(column[-horizon:] if is_known else latest(column)))
                offset += len(one.categories) + 1
            elif is_known:
                numbers.append(one.standard(column[-horizon:]))
                plain += [*one.of_future(column, framing), *[column[-horizon:].isnan()] * one.gaps]
            else:
                plain += one.of_past(column, framing)
        return numbers, plain, codes

    def _own(self, j: int, window: Window, values: Sequence[Tensor]) -> tuple[list[Tensor], Tensor, Tensor, Tensor]:
        """A target's own inputs, its steps' centres and scales, and whether its window is damaged."""
        framing, whole, column = self.framing, self.targets.each[j].whole, self.baselines[j]
        baseline = None
        if any(other is not None for other in self.baselines):  # all targets have the same inputs
            given = math.nan if column is None else values[column][-framing.core - framing.horizon :]
            baseline = ((given - window.level) / window.spread).float().expand(framing.core + framing.horizon, -1)
        present = window.core.isfinite()
        age, filled = age_of(present), mean(present.float())
        opinions = Opinions.of(window, framing.seasons[: self.seasons], age, baseline)
        location, error = opinions.blend()
        error = error.maximum((COUNT_SPREAD * whole / window.spread).float())

        highest = window.core.nan_to_num(-math.inf)
        others = [mean(location), location.amax(0, keepdim=True), highest.amax(0, keepdim=True)]
        others += [highest[-framing.horizon :].amax(0, keepdim=True), -(window.level.abs() / window.spread).float()]
        inputs = [(other - location) / error for other in [*(rule.forecast for rule in opinions.rules), *others]]
        inputs += [move / error for move in opinions.moves]
        sizes = [*(rule.error for rule in opinions.rules), *opinions.noises, torch.ones_like(error)]
        inputs += [(size / error + 0.05).log() for size in sizes]
        inputs += [rule.forecast.isnan() for rule in opinions.rules[3::4]]
        inputs += [age, filled, mean(window.x.isfinite().float())]
        inputs.append(whole * (error * window.spread).log())  # only counts have a size of their own
        if any(target.piles for target in self.targets.each):
            inputs += self._zeros(window, values[j][-framing.core :])
        centre, scale = window.level + location * window.spread, error * window.spread
        return inputs, centre, scale, (age > 0) | (filled < SPARSE)

    def _zeros(self, window: Window, core: Tensor) -> list[Tensor]:
        """How often the series is at zero: usually, lately and at this point of its season; and since when."""
        zero = torch.where(core.isnan(), math.nan, (core == 0).float())
        in_season = window.ahead(zero.unflatten(0, (self.framing.seasons[0].cycles, -1)).nanmean(0))
        return [2 * mean(zero), 2 * window.lately(zero), 2 * in_season, age_of(zero == 0) / self.framing.recent]


def _seasons_seen(framing: Framing, windows: Floats) -> int:
    """The networks could do anything with last year's values if few of their training windows had any."""
    seen = (np.isfinite(windows[:, -season.period]).mean() >= SEEN for season in framing.seasons[1:])
    return 1 + sum(takewhile(bool, seen))


def _squeezed(inputs: Sequence[Tensor], like: Tensor) -> Tensor:
    """Stacked, with 0 for a gap, and on a scale that is logarithmic far out."""
    stacked = like.new_empty((len(inputs), *like.shape), dtype=torch.float32)
    for shape in {one.shape for one in inputs}:  # most have one value for all steps, and are spread over them last
        rows = [j for j, one in enumerate(inputs) if one.shape == shape]
        x = torch.stack([inputs[j].float() for j in rows]).nan_to_num_(0, 0, 0)
        stacked[rows] = x.div_(STRAIGHT).asinh_().mul_(2).clamp_(-FURTHEST, FURTHEST)
    return stacked


def _stacked(inputs: Sequence[Tensor], like: Tensor, dtype: torch.dtype) -> Tensor:
    stacked = like.new_empty((len(inputs), *like.shape), dtype=dtype)
    for row, one in zip(stacked, inputs, strict=True):
        row.copy_(one)
    return stacked
