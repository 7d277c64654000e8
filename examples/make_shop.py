"""Write the synthetic shop in conf/sample/shop: 20 weeks of orders, a catalog and some rules.

An ordered item has one of four causes, so that different models find different items: a staple
that the user buys again, the user's taste, a follow-up to the last order, or a new arrival.
"""

from pathlib import Path

import numpy as np
import pandas as pd

USER_COUNT, ITEM_COUNT, DAY_COUNT = 500, 300, 140
FIRST_DAY = pd.Timestamp("2026-08-03")
CAUSE_PROBABILITIES = {"staple": 0.25, "taste": 0.35, "follow-up": 0.2, "new arrival": 0.2}
CATEGORIES = ["Coffee", "Tea", "Pasta", "Sauce", "Cereal", "Juice", "Soap", "Snack"]
BRANDS = ["Alder", "Birch", "Cedar", "Elm", "Fir", "Hazel", "Larch", "Maple", "Oak", "Pine"]


def generate_orders(rng):
    # One item arrives every second day. The others are there from the start.
    launch_days = np.maximum(DAY_COUNT - 2 * np.arange(ITEM_COUNT)[::-1] - 2, -100)
    tastes = np.exp(rng.normal(size=(USER_COUNT, 5)) @ rng.normal(size=(5, ITEM_COUNT)))
    follow_ups = rng.integers(0, ITEM_COUNT // 2, ITEM_COUNT)

    def draw_item(weights):
        return rng.choice(ITEM_COUNT, p=weights / weights.sum())

    for user, taste in enumerate(tastes):
        staples = rng.choice(np.flatnonzero(launch_days <= 0), 3, replace=False)
        last_item = staples[0]
        for day in np.flatnonzero(rng.random(DAY_COUNT) < rng.uniform(0.03, 0.11)):
            is_available = launch_days <= day
            items = {
                "staple": rng.choice(staples),
                "taste": draw_item(taste * is_available),
                "follow-up": follow_ups[last_item],
                "new arrival": draw_item(0.5 ** (abs(day - launch_days) / 10) * is_available),
            }
            causes = rng.choice(list(items), 3, False, list(CAUSE_PROBABILITIES.values()))
            for last_item in dict.fromkeys(items[cause] for cause in causes):
                yield FIRST_DAY + pd.Timedelta(days=day), user + 1, last_item + 1


def main():
    directory = Path(__file__).parents[1] / "conf" / "sample" / "shop"
    directory.mkdir(exist_ok=True)
    rng = np.random.default_rng(0)
    orders = pd.DataFrame(generate_orders(rng), columns=["date", "user", "item"])
    orders.sort_values("date", kind="stable").to_csv(directory / "orders.csv", index=False)
    catalog = pd.DataFrame({"item": range(1, ITEM_COUNT + 1)})
    catalog["brand"] = rng.choice(BRANDS, ITEM_COUNT)
    catalog["category"] = rng.choice(CATEGORIES, ITEM_COUNT)
    catalog["title"] = catalog.brand + " " + catalog.category + " " + catalog["item"].astype(str)
    catalog.to_csv(directory / "catalog.csv", index=False)
    bestsellers = orders["item"].value_counts().index
    bestsellers[:3].to_frame().to_csv(directory / "sold-out.csv", index=False)
    pd.DataFrame({"item": [ITEM_COUNT], "rank": [3]}).to_csv(directory / "pins.csv", index=False)


if __name__ == "__main__":
    main()
