"""The library on many cores and on a GPU, beside 2 cores of the same machine. It needs no peers."""

import argparse
from functools import partial
from pathlib import Path

import torch

from benchmarks.data import Split, generated, split
from benchmarks.timing import fit, timed
from skerry.density.compute import CORES

CPU_SLOTS = 1_000_000  # rows × targets: seconds of work on 2 cores
GPU_SLOTS = 10_000_000
MOST_CELLS = 400_000_000  # rows × features, which is 3 GiB


def scoring(name: str, rows: Split) -> None:
    def rate(count: int, **where: object) -> float:
        count = min(count // rows.test.y.shape[1], MOST_CELLS // rows.test.X.shape[1])
        X = rows.test.X.sample(count, replace=True, random_state=0)
        return count / timed(lambda: model.set_params(**where).predict_sets(X).to_arrow(), 2)[0]

    model = fit(rows)
    two, every = rate(CPU_SLOTS // 2, device="cpu", n_jobs=2), rate(2 * CPU_SLOTS, device="cpu", n_jobs=CORES)
    line = f"| {name} | {two:,.0f} | {every:,.0f} | {every / two:.1f} |"
    if torch.cuda.is_available():
        torch.cuda.reset_peak_memory_stats()
        gpu = rate(GPU_SLOTS, device="cuda")
        line += f" {gpu:,.0f} | {gpu / two:.0f} | {torch.cuda.max_memory_allocated() / 2**30:.1f} GiB |"
    print(line, flush=True)


def fitting(rows: Split, devices: list[str]) -> None:
    print("| Default fit on protein | Seconds | Width | Coverage |\n|---|---|---|---|")
    for device in devices:
        seconds, model = timed(partial(fit, rows, device=device), 1)
        sets = model.predict_sets(rows.test.X)
        width, covered = sets.width().mean() / rows.std[0], sets.contains(rows.test.y).mean()
        print(f"| {device} | {seconds:.1f} | {width:.3f} | {covered:.3f} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--fits", nargs="*", default=["cuda", "cuda", "cpu"] if torch.cuda.is_available() else ["cpu"])
    args = parser.parse_args()
    protein = split(args.data, "uci/protein", 0)
    fitting(protein, args.fits)
    print(f"\n| Rows a second | 2 cores | {CORES} cores | Ratio | GPU | Ratio | GPU memory |\n{'|---' * 7}|")
    scoring("protein: 9 features", protein)
    scoring("load_curve: 48 targets", split(args.data, "multi/load_curve", 0))
    scoring("households: text, 4 targets", split(args.data, "multi/households", 0))
    scoring("generated: 400 features", generated(400))


if __name__ == "__main__":
    main()
