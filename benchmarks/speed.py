"""The library's speed beside its peers', as ratios measured in one run on the same cores."""

import argparse
from functools import partial
from pathlib import Path

from benchmarks import peers
from benchmarks.data import Split, generated, numeric, split
from benchmarks.timing import fit, timed
from benchmarks.width import judged
from skerry import DisjointRegressor

# For speed, crepes goes without its nearest-neighbour difficulty estimators, which would slow it.
SCORING_PEERS = {"MAPIE": peers.mapie_lightgbm, "crepes": partial(peers.crepes_lightgbm, neighbours=False)}
FITTING_PEERS = {
    "crepes on extra trees": partial(peers.crepes_extra_trees, neighbours=False),
    "quantile-forest": peers.quantile_forest,
}


def fit_peer(peer: peers.Peer, rows: Split, level: float, target: int = 0) -> peers.Intervals:
    train, cal = ((numeric(part.X, rows.train.X), part.y[:, target]) for part in (rows.train, rows.cal))
    return peer(train, cal, level, 0)


def scoring(name: str, rows: Split, count: int, model: DisjointRegressor | None = None) -> None:
    """Peers get their features ready as numbers; Skerry's time includes encoding and piece probabilities."""
    model, X, targets = (
        model or fit(rows),
        rows.test.X.sample(count, replace=True, random_state=0),
        rows.test.y.shape[1],
    )
    ready = numeric(X, rows.train.X)
    ours = count / timed(lambda: model.predict_sets(X).to_arrow())[0]
    one_row = timed(lambda: model.predict_sets(X[:1]).to_arrow(), 20)[0]
    rates = []
    for peer in SCORING_PEERS.values():
        fitted = [fit_peer(peer, rows, 0.9, target) for target in range(targets)]
        rates.append(count / timed(lambda fitted=fitted: [predict(ready) for predict in fitted], 2)[0])
    cells = [f"{rate:,.0f}" for rate in (ours, *rates)]
    print(f"| {name} | {' | '.join(cells)} | {ours / max(rates):.1f} | {1000 * one_row:.0f} ms |", flush=True)


def fitting(rows: Split) -> DisjointRegressor:
    print("| Fit on protein, level 0.95 | Seconds | Width | Coverage |\n|---|---|---|---|")
    fit(generated(5), preset="fast")  # so that no timing includes first imports
    for name, peer in FITTING_PEERS.items():
        seconds, predict = timed(partial(fit_peer, peer, rows, 0.95), 1)
        covered, width = judged(*predict(numeric(rows.test.X, rows.train.X)).T[..., None], rows)
        print(f"| {name} | {seconds:.1f} | {width.mean() / rows.std[0]:.3f} | {covered.mean():.3f} |", flush=True)
    for preset in ("fast", "default"):
        seconds, model = timed(partial(fit, rows, level=0.95, preset=preset), 1)
        sets = model.predict_sets(rows.test.X)
        width, covered = sets.width().mean() / rows.std[0], sets.contains(rows.test.y).mean()
        print(f"| Skerry, {preset} | {seconds:.1f} | {width:.3f} | {covered:.3f} |", flush=True)
    return model.set_params(level=0.9)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    data = parser.parse_args().data
    protein = split(data, "uci/protein", 0)
    model = fitting(protein)
    print("\n| Rows a second | Skerry | MAPIE | crepes | Ratio to the faster | One row |\n|---|---|---|---|---|---|")
    scoring("protein: 9 features", protein, 300_000, model)
    scoring("load_curve: 48 targets", split(data, "multi/load_curve", 0), 10_000)
    scoring("households: text, 4 targets", split(data, "multi/households", 0), 100_000)
    for features in (5, 400):
        scoring(f"generated: {features} features", generated(features), 100_000)


if __name__ == "__main__":
    main()
