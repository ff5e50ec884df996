"""The paper's Figure 2, redrawn: two crossing curves, and sets that widen outside the training range."""

import numpy as np
from matplotlib.figure import Figure

from skerry import DisjointRegressor


def main() -> None:
    rng = np.random.default_rng(0)
    x = rng.uniform(-4, 4, 2000)
    y = np.where(rng.random(len(x)) < 0.5, 0.02 * x**3, x) + 0.02 * rng.normal(0, 3, len(x))
    grid = np.linspace(-6, 6, 500)
    sets = DisjointRegressor(level=0.95).fit(x[:, None], y).predict_sets(grid[:, None])
    pieces, figure = sets.to_pandas(), Figure(figsize=(7, 4.5), layout="constrained")
    above, below = figure.subplots(2, sharex=True, height_ratios=[3, 1])
    above.vlines(grid[pieces["row"]], pieces["lower"], pieces["upper"], color="#9ecae1", label="95% sets")
    above.plot(x, y, ",", color="#b2182b")
    above.set(ylabel="y", title="Training rows (red) lie between −4 and 4")
    above.legend(frameon=False)
    below.plot(grid, sets.width()[:, 0])
    below.set(xlabel="x", ylabel="width", ylim=0)
    figure.savefig("docs/outside.png", dpi=110)
    print(
        f"Mean width inside {sets.width()[abs(grid) < 4].mean():.2f}, beyond 5 {sets.width()[abs(grid) > 5].mean():.2f}"
    )


if __name__ == "__main__":
    main()
