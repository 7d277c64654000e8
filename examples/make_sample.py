"""Write the synthetic sample in conf/sample: a log, held-out pairs, models' lists and a catalog.

Users have latent preferences. Each "model" scores items by that preference plus independent noise.
"""

from pathlib import Path

import numpy as np
import pandas as pd

USERS, ITEMS, LENGTH = 300, 200, 20
BRANDS = [f"brand-{letter}" for letter in "abcdefghijkl"]
NOISE = {"als": 1.0, "ease": 1.1, "lightgcn": 1.3}


def select_top_items(scores, count):
    items = np.argsort(-scores, axis=1)[:, :count]
    return pd.DataFrame(
        {
            "user": np.arange(1, USERS + 1).repeat(count),
            "item": items.ravel() + 1,
            "score": np.take_along_axis(scores, items, 1).ravel().round(3),
        }
    )


def main():
    directory = Path(__file__).parents[1] / "conf" / "sample"
    rng = np.random.default_rng(0)
    preference = (
        rng.normal(size=(USERS, 4)) @ rng.normal(size=(4, ITEMS)) / 2 + rng.normal(size=ITEMS) / 2
    )
    positives = select_top_items(preference + rng.normal(size=preference.shape) / 2, 20).drop(
        columns="score"
    )
    is_held_out = rng.random(len(positives)) < 0.3
    log = positives[~is_held_out].assign(
        timestamp=rng.integers(1_790_000_000, 1_798_000_000, (~is_held_out).sum())
    )
    log.to_csv(directory / "log.csv", index=False)
    positives[is_held_out].to_csv(directory / "truth.csv", index=False)
    preference[log.user - 1, log.item - 1] = -np.inf
    for name, noise in NOISE.items():
        scores = preference + noise * rng.normal(size=preference.shape)
        select_top_items(scores, LENGTH).to_csv(directory / f"{name}.csv", index=False)
    catalog = pd.DataFrame({"item": range(1, ITEMS + 1), "brand": rng.choice(BRANDS, ITEMS)})
    catalog.to_csv(directory / "catalog.csv", index=False)
    log.item.value_counts().index[:5].to_frame().to_csv(directory / "blocked.csv", index=False)


if __name__ == "__main__":
    main()
