"""The demo's table."""

from typing import Any

import numpy as np
import pandas as pd

OPTIONS: dict[str, Any] = {"target": ["minutes", "fuel_litres"], "id": ["delivery"], "preset": "fast"}


def deliveries(n: int = 6000, unlabelled: int = 500) -> pd.DataFrame:
    """Deliveries to an island. A van that misses the ferry drives round, so both targets have two modes."""
    rng = np.random.default_rng(0)
    distance, hour = rng.uniform(5, 40, n), rng.integers(6, 20, n)
    weather, van = (rng.choice(["clear", "rain", "snow"], n, p=[0.6, 0.3, 0.1]), rng.choice(["small", "large"], n))
    rush = np.exp(-((hour - 8) ** 2) / 4) + np.exp(-((hour - 16) ** 2) / 4)
    round_about = rng.random(n) < 0.15 + 0.45 * rush + 0.2 * (weather == "snow")
    driven, traffic = distance + 35 * round_about, rng.normal(size=n)
    minutes = 12 + driven * np.where(weather == "snow", 1.3, 1.0) + (1.5 + rush) * traffic
    fuel = driven * np.where(van == "large", 0.13, 0.08) + 0.15 * traffic + 0.1 * rng.normal(size=n) + 0.6
    minutes[-unlabelled:] = fuel[-unlabelled:] = np.nan
    features = {"distance_km": distance.round(1), "hour": hour, "weather": weather, "van": van}
    targets = {"minutes": minutes.round(1), "fuel_litres": fuel.round(2)}
    return pd.DataFrame({"delivery": [f"D{i:05d}" for i in range(1, n + 1)]} | features | targets)
