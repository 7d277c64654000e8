"""Three small recommenders for the tutorial. Each writes its top 30 items for every user.

python examples/train_models.py LOG DIRECTORY

LOG is a CSV file or a Parquet directory with the columns `user`, `item` and one more for the time.
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd

LENGTH = 30


def count_pairs(rows, log):
    """Return a matrix of users by items."""
    counts = pd.crosstab(rows.user, rows["item"])
    return counts.reindex(index=np.unique(log.user), columns=np.unique(log["item"]), fill_value=0)


def score_by_taste(log):
    """EASE: the items that go with everything that the user has bought."""
    bought = count_pairs(log, log).clip(upper=1)
    inverse = np.linalg.inv(bought.T @ bought + 50 * np.eye(bought.shape[1]))
    return bought.to_numpy() @ (np.eye(len(inverse)) - inverse / inverse.diagonal())


def score_by_last_order(log):
    """A Markov chain: the items that followed those of the user's last order."""
    log = log.assign(order=log.groupby("user").time.rank(method="dense"))
    earlier = log[["user", "order", "item"]].rename(columns={"item": "earlier"})
    steps = earlier.assign(order=earlier.order + 1).merge(log)
    items = np.unique(log["item"])
    transitions = pd.crosstab(steps.earlier, steps["item"]).reindex(items, columns=items).fillna(0)
    last_orders = count_pairs(log[log.order == log.groupby("user").order.transform("max")], log)
    return (last_orders @ transitions.div(transitions.sum(axis=1) + 10, axis=0)).to_numpy()


def score_by_novelty(log):
    """The items that were first bought most recently, the same for every user."""
    return np.tile(log.groupby("item").time.min().rank(), (log.user.nunique(), 1))


def main(path, directory):
    log = pd.read_csv(path) if path.endswith(".csv") else pd.read_parquet(path)
    log["time"] = log[log.columns.drop(["user", "item"])[0]]
    Path(directory).mkdir(parents=True, exist_ok=True)
    users, items = (pd.Index(np.unique(log[name]), name=name) for name in ("user", "item"))
    models = {"ease": score_by_taste, "markov": score_by_last_order, "newest": score_by_novelty}
    for name, compute_scores in models.items():
        scores = pd.DataFrame(compute_scores(log).round(6), users, items).stack()
        top = scores.sort_values(ascending=False, kind="stable").groupby("user").head(LENGTH)
        top.rename("score").reset_index().to_parquet(Path(directory) / f"{name}.parquet")


if __name__ == "__main__":
    main(*sys.argv[1:])
