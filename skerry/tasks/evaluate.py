"""Measures a calibrated model on the test rows."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from skerry.conformal.frequencies import Frequency, frequencies
from skerry.conformal.metrics import Coverage, Outcomes
from skerry.conformal.rows import Rows
from skerry.conformal.sets import Sets
from skerry.estimator.model import Answers, Model
from skerry.report.evidence import Evidence
from skerry.storage.store import Store
from skerry.tasks.asking import Questions
from skerry.tasks.measuring import measure
from skerry.tasks.resources import compute_for

EXAMPLES = 3  # enough to show what sets look like, in a summary that fits a screen


@dataclass(frozen=True)
class Evaluation:
    """With no test rows, it is empty."""

    coverage: dict[float, list[Coverage]]  # by level
    n_test: int = 0
    pieces: float | None = None  # a set, at the monitored level
    # Lists, as all empty tuples are one object, which Prefect's graph would take for a link between tasks.
    examples: list[str] = field(default_factory=list)
    frequencies: list[Frequency] = field(default_factory=list)  # of the quantiles and chances
    evidence: Evidence | None = None  # what a report shows of the test rows


def evaluate(store: Store, model: Model) -> Evaluation:
    rows = store.labelled.rows("test", since=model.origin.span.calibration)
    if not len(rows):
        return Evaluation({})
    levels = store.settings.level
    compute = compute_for(store.settings)
    questions = Questions.of(store, model)
    answers = questions.put(model, rows.table, rows.segments, compute, None)
    by_level = answers.sets
    marginal = store.settings.calibration == "marginal"
    coverage = {sets.level: Outcomes.of_sets(sets, rows).coverage(marginal=marginal) for sets in by_level}
    for name, part in model.totals.items():
        for sets in part.sets(rows.table, levels, compute):
            coverage[sets.level] += Outcomes.of_sets(sets, part.own_rows(rows)).each_target(name)
    return Evaluation(
        coverage=coverage,
        n_test=len(rows),
        pieces=float(by_level[0].pieces.mean()),
        examples=_examples(by_level[0], rows),
        frequencies=frequencies(_trials(questions, answers, rows)),
        evidence=measure(model, rows, levels[0], compute),
    )


def _trials(questions: Questions, answers: Answers, rows: Rows) -> pd.DataFrame:
    """As `frequencies` takes them."""
    tables = {"quantile": questions.quantiles(answers), "above": questions.chances(answers)}
    names = ["row", "target", "asked", "answer"]
    trials = pd.concat(own.rename_columns(names).to_pandas().assign(question=name) for name, own in tables.items())
    row, target = trials["row"].to_numpy(), trials["target"].cat.codes.to_numpy()
    cluster = None if rows.clusters is None else rows.clusters[row]
    return trials.assign(actual=rows.y[row, target], cluster=cluster, weight=rows.weights[row]).dropna(subset="actual")


def _examples(sets: Sets, rows: Rows) -> list[str]:
    labelled = np.argwhere(~np.isnan(rows.y))
    shown = labelled[np.random.default_rng(0).permutation(len(labelled))[:EXAMPLES]]
    return [f"{sets.targets[j]}: {sets.describe(i, j)} (actual {rows.y[i, j]:,.6g})" for i, j in shown]
