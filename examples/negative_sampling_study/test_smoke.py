"""Each model learns two groups of users and items. Needs PyTorch, and no Spark."""

import numpy as np
import pandas as pd
import pytest
import training
from loader import create_epoch_loader, iterate_stored_batches
from models import MODELS

RNG = np.random.default_rng(0)
USER = np.arange(100).repeat(40)
POSITIVE, NEGATIVE = (RNG.integers(0, 50, len(USER)) * 2 + (USER + shift) % 2 for shift in (0, 1))


@pytest.mark.parametrize("name", MODELS)
def test_model_learns(name, monkeypatch):
    monkeypatch.setattr(training, "MAX_EPOCHS", 4)
    rows = pd.DataFrame({"user": USER, "item": POSITIVE, "third": NEGATIVE})
    if MODELS[name][2] != "triplet":
        rows = pd.concat([rows.assign(third=1), rows.assign(item=NEGATIVE, third=0)])
    positives = pd.DataFrame({"user": USER, "item": POSITIVE})
    data = training.Data(100, 100, positives[::2], positives[1::2])
    model, _ = training.train_model(name, data, lambda epoch: list(rows.to_numpy().T), seed=0)
    top = data.select_top_items(model, np.arange(100), 10)
    assert (top.user % 2 == top.item % 2).mean() > 0.9
    assert top.merge(data.train).empty


@pytest.mark.parametrize("fresh", [True, False])
def test_negatives_change_with_the_epoch_only_if_fresh(fresh):
    rows = create_epoch_loader(
        pd.DataFrame({"user": USER, "item": POSITIVE}), fresh=fresh, layout="triplet"
    )
    assert (rows(0)[2] != rows(1)[2]).any() == fresh


def test_loader_gives_every_row_once_in_another_order(tmp_path):
    pd.DataFrame({"row": range(1000)}).to_parquet(tmp_path / "a.parquet", row_group_size=70)
    rows = np.concatenate(
        [batch[0] for batch in iterate_stored_batches(tmp_path, 32, RNG, buffer_rows=200)]
    )
    assert sorted(rows) == list(range(1000)) != list(rows)
