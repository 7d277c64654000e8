"""`NegativeSampler`: arrays for a training loop."""

import numpy as np
import pandas as pd
import pytest
from helpers import SAMPLE, collect_rows, make_pairs

import recblend

LOG = pd.read_csv(SAMPLE / "log.csv").query("user <= 40")
TEXT_LOG = LOG.assign(user="u" + LOG.user.astype(str), item="i" + LOG.item.astype(str))
#: User 1 can get one negative, and user 2 three.
SHORT_LOG = make_pairs([(1, 10), (1, 20), (1, 30), (2, 40)])


def convert_to_rows(arrays):
    return list(zip(*(values.tolist() for values in arrays.values()), strict=True))


@pytest.mark.parametrize(
    ("log", "options"),
    [
        (LOG, {"layout": "list", "probability": True}),
        (LOG, {"layout": "pointwise", "probability": True}),
        (TEXT_LOG, {"layout": "list", "per": "user"}),
        (TEXT_LOG, {"layout": "triplet", "time_aware": True}),
    ],
)
def test_shuffled_indices_map_back_to_the_rows_of_sample_negatives(log, options):
    sampler = recblend.NegativeSampler(log, n=3, **options)
    expected = recblend.sample_negatives(log, n=3, epoch=2, **options)
    ordered = convert_to_rows(sampler.epoch(2))
    assert sorted(ordered) == collect_rows(expected)
    shuffled = convert_to_rows(sampler.epoch(2, shuffle=True))
    assert shuffled != ordered
    assert sorted(shuffled) == sorted(ordered)

    arrays = sampler.epoch(2, shuffle=True, indices=True)
    assert list(arrays) == list(expected)
    for name, values in arrays.items():  # what torch.from_numpy needs
        assert values.dtype in (np.int64, np.int32, np.float64)
        assert values.flags.writeable
        assert values.shape[1:] in ((), (3,))
        if name != "label" and "probability" not in name:
            arrays[name] = (sampler.user_ids if name == "user" else sampler.item_ids)[values]
    assert convert_to_rows(arrays) == shuffled
    assert sampler.user_ids.tolist() == sorted(set(log.user))
    assert sampler.item_ids.tolist() == sorted(set(log.item))


def test_each_epoch_has_another_order():
    sampler = recblend.NegativeSampler(LOG, layout="list")
    first, second = (sampler.epoch(epoch, shuffle=True)["user"] for epoch in (0, 1))
    assert first.tolist() != second.tolist()


@pytest.mark.parametrize(("id_type", "padding"), [("int32", -1), ("uint64", -1), (str, None)])
def test_short_rows_are_padded(id_type, padding):
    log = SHORT_LOG.astype(id_type)
    sampler = recblend.NegativeSampler(log, n=2, layout="list", probability=True)
    arrays = sampler.epoch(0)
    assert (arrays["negatives"].dtype == object) == (id_type is str)
    assert arrays["negatives"][:3].tolist() == [[log.item[3], padding]] * 3
    assert arrays["probability"] == pytest.approx(np.array([[1, 1]] * 3 + [[1 / 3, 1 / 3]]))
    assert sampler.epoch(0, indices=True)["negatives"][0].tolist() == [3, -1]


def test_padding_is_never_an_item_id():
    sampler = recblend.NegativeSampler(SHORT_LOG.replace(10, -1), n=2, layout="list")
    with pytest.raises(recblend.InputError, match="indices=True"):
        sampler.epoch(0)
