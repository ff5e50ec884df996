"""The density of a forecast: Skerry's networks answer for one step at a time, in that step's own units."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
import torch

from skerry.arrays import Floats
from skerry.conformal.predictor import Predictor
from skerry.conformal.tails import Tails
from skerry.density.ensemble import MOST_NOVELTY, averaged
from skerry.density.interface import Prediction
from skerry.density.network import Members
from skerry.density.reading import Reading
from skerry.density.targets import Declared, Target, Targets
from skerry.density.units import Units
from skerry.series.encoding import Encoded, WindowEncoder
from skerry.series.framing import Framing, Part

BLOCK_CELLS = 250_000  # of windows and steps that are encoded at once: fewer would spend their time in Python


@dataclass(frozen=True)
class Horizon:
    encoder: WindowEncoder
    members: Members
    twins: Members  # which answer where a window is damaged, or a known column was not supplied
    part: Part = "curve"

    @property
    def framing(self) -> Framing:
        return self.encoder.framing

    @cached_property
    def targets(self) -> Targets:
        return slot_targets(self.encoder, self.part)

    @property
    def columns(self) -> tuple[str, ...]:
        return self.framing.columns

    def read(self, table: pd.DataFrame) -> Reading:
        return self.encoder.read(table)

    def lifted(self, y: Floats, declared: Declared) -> "Horizon":
        """Without the floors that these labels pass. Its other bounds are `declared` ones."""
        is_negative = (y.reshape(len(y), len(self.framing.targets), -1) < 0).any(axis=(0, 2))
        floors = tuple(np.logical_and(self.encoder.floors, ~is_negative).tolist())
        return replace(self, encoder=replace(self.encoder, floors=floors))

    def pooled(self, tails: Tails) -> Tails:
        """One target's steps come from one network, so their tails differ mostly by the noise of the draws."""
        scores = tails.scores.reshape(len(self.framing.targets), self.framing.horizon, -1)
        return Tails(scores.mean(1).repeat(self.framing.horizon, axis=0))

    def predict(self, reading: Reading, chunk: int, device: torch.device) -> Iterator[Prediction]:
        members, twins, units = self.members.to(device), self.twins.to(device), Units.of(self.targets, device)
        block = chunk * max(1, BLOCK_CELLS // self.framing.cells // chunk)
        for start in range(0, max(len(reading), 1), block):
            own = reading[start : start + block]
            values = self.encoder.tensors(own, device)
            encoded, (novelty, beyond) = (
                self.encoder(values, own.lost).of(self.part),
                self.encoder.novelty(values, own.lost),
            )
            overall, cause = novelty.float().max(0)
            for rows in (slice(at, at + chunk) for at in range(0, max(len(own), 1), chunk)):
                some = encoded[rows]
                x, own_units = some.inputs(), in_units(units, some)
                widening = (1 + 2 * beyond[rows].clamp(max=MOST_NOVELTY)).float().repeat(len(self.targets))
                mixture, piles = averaged(members, twins, x, widening, x.lean)
                if piles is not None:  # the networks serve targets with no pile too
                    has_none = units.piles[0].isnan().expand_as(own_units.scale).flatten()
                    piles = torch.where(has_none, piles.new_tensor([[0.0], [1.0]]), piles)
                yield Prediction(
                    mixture, own_units, overall[rows], cause[rows].int(), piles, steps=some.centre.shape[1]
                )


def part_of(curve: Predictor, part: Part) -> Predictor:
    """The same networks and head, for the total or the peak."""
    assert isinstance(curve.density, Horizon)
    tails = Tails(curve.tails.scores[:: curve.density.framing.horizon])
    return replace(curve, density=replace(curve.density, part=part), tails=tails)


def in_units(units: Units, encoded: Encoded) -> Units:
    centre, scale, floor = (part.flatten(0, 1) for part in (encoded.centre, encoded.scale, encoded.floor))
    return replace(units, centre=centre, scale=scale, lower=floor.maximum(units.lower), kinds=units.kinds | {"bounded"})


def slot_targets(encoder: WindowEncoder, part: Part) -> Targets:
    """A record's targets, from the table's."""
    horizon = encoder.framing.horizon

    def slots(target: Target) -> list[Target]:
        total = replace(target, lower=horizon * target.lower, upper=horizon * target.upper)
        return {"curve": [target] * horizon, "total": [total], "peak": [target]}[part]

    each = [slot for target in encoder.targets.each for slot in slots(target)]
    return Targets(tuple(replace(one, name=name) for one, name in zip(each, encoder.framing.names(part), strict=True)))
