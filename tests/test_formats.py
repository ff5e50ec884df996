"""What each format version has saved still opens, and gives the answers that it gave."""

import tarfile
from pathlib import Path

import numpy as np
import pytest

from skerry import DisjointRegressor
from skerry.storage.layout import FORMAT
from tests.samples import TARGETS, query, shop

WS = Path("skerry-workspace")


@pytest.mark.parametrize("version", range(1, FORMAT + 1))
def test_a_saved_workspace_and_its_model_go_on_working(cli, version):
    """Each was trained on `shop(0, 300)`, and has scored `shop(300, 20)`."""
    with tarfile.open(Path(__file__).parent / f"formats/workspace-{version}.tar.gz") as archive:
        archive.extractall(filter="data")
    scored, columns = shop(300, 20), ["lower", "upper", "probability"]
    again = DisjointRegressor.load(WS / "models/v0001").predict_sets(scored, segments=scored["region"]).to_pandas()
    np.testing.assert_allclose(again[columns], query(WS, "FROM intervals")[columns], rtol=1e-3, atol=1e-3)

    shop(0, 300).to_csv(WS / "inbox/again.csv", index=False)
    scored[["order", *TARGETS]].to_csv(WS / "inbox/labels.csv", index=False)
    out = cli("nightly", "--as-of", query(WS, "FROM batches")["scored_at"][0].isoformat()).out
    assert "stored already" in out and "Judged 40 outcomes" in out
    assert "Version 2 is the champion" in cli("calibrate").out
    assert query(WS, "FROM models")["n_calibration"].tolist() == [55, 59]  # the split's hash has not moved
