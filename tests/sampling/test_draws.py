"""The sampler's NumPy side, where many draws are cheap."""

from collections import Counter
from itertools import chain, permutations

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import chi2_contingency, chisquare

from recblend.sampling.batches import Runs, SamplingBatch
from recblend.sampling.catalog import Catalog
from recblend.sampling.draws import GuideTable
from recblend.sampling.sampler import Sampler, Settings

COUNTS = np.array([1, 50, 3, 200, 9, 1, 30, 4.0])
EXCLUDED = [1, 4]
ELIGIBLE = [item for item in range(8) if item not in EXCLUDED]


def draw_negatives(users, weights=None, item_count=8, seed=0, epoch=0, limit=None):
    """Return the negatives and probabilities of users of (groups, count, excluded, pool)."""
    group_counts, counts, excluded, pools = zip(*users, strict=True)

    def build_runs(lists):
        lists = [[item for item in items if 0 <= item < item_count] for items in lists]
        return Runs(np.array(list(map(len, lists))), np.array(list(chain(*lists)), int))

    indices, group_counts = np.arange(len(users)), np.array(group_counts)
    zeros = np.zeros(group_counts.sum(), int)
    batch = SamplingBatch(
        indices,
        0 * indices,
        group_counts,
        np.array(counts),
        Runs(group_counts, zeros),
        build_runs(excluded),
        build_runs(pools),
        zeros > 0,
        None if limit is None else zeros + limit,
    )
    settings = Settings(1, "positive", "positive", "uniform", "list", 0.5, True, seed, epoch)
    catalog = Catalog(None, np.arange(item_count), weights)
    negatives, probabilities, _ = Sampler(settings, catalog).draw_sample(batch, indices)
    ends = negatives.lengths.cumsum()[group_counts.cumsum()[:-1] - 1]
    return [
        [run.tolist() for run in np.split(values, ends)]
        for values in (negatives.values, probabilities)
    ]


@pytest.mark.slow
@pytest.mark.parametrize("weights", [None, COUNTS**0.75], ids=["uniform", "popularity"])
@pytest.mark.parametrize("limit", [None, 8])
def test_first_and_last_draws_fit_their_distributions(weights, limit):
    if limit and weights is not None:
        weights = np.append(weights, [500, 7])
    users = [(30_000, 4, [*EXCLUDED, 9], [])]
    actual, probabilities = draw_negatives(users, weights, 10 if limit else 8, limit=limit)
    draws = np.reshape(actual[0], (-1, 4))
    mass = np.ones(8) if weights is None else weights
    first = mass[ELIGIBLE] / mass[ELIGIBLE].sum()
    assert chisquare(np.bincount(draws[:, 0])[ELIGIBLE], first * len(draws)).pvalue > 0.001
    assert probabilities[0] == pytest.approx(mass[actual[0]] / mass[ELIGIBLE].sum())
    last = Counter()
    for order in permutations(ELIGIBLE, 4):
        remaining_masses = mass[ELIGIBLE].sum() - np.append(0, mass[list(order[:-1])].cumsum())
        last[order[-1]] += np.prod(mass[list(order)] / remaining_masses) * len(draws)
    assert (
        chisquare(np.bincount(draws[:, 3])[ELIGIBLE], [last[item] for item in ELIGIBLE]).pvalue
        > 0.001
    )


def test_users_epochs_and_seeds_are_independent():
    users = [(1, 1, EXCLUDED, [])] * 20_000
    base, epoch, seed = (
        np.ravel(draw_negatives(users, **options)[0]) for options in ({}, {"epoch": 1}, {"seed": 1})
    )
    for first, second in ((base[::2], base[1::2]), (base, epoch), (base, seed), (seed, epoch)):
        table = np.histogram2d(first, second, np.arange(9))[0][np.ix_(ELIGIBLE, ELIGIBLE)]
        assert chi2_contingency(table).pvalue > 0.001


@pytest.mark.slow
@settings(max_examples=200)
@given(
    users=st.lists(
        st.tuples(st.integers(1, 4), st.integers(1, 14), *[st.sets(st.integers(-2, 13))] * 2),
        min_size=1,
        max_size=5,
    ),
    powers=st.none() | st.lists(st.integers(0, 60), min_size=12, max_size=12),
    limit=st.none() | st.integers(0, 12),
)
def test_counts_are_exact_and_draws_distinct_and_eligible(users, powers, limit):
    rows = [(*sizes, sorted(excluded), sorted(pool - excluded)) for *sizes, excluded, pool in users]
    weights = None if powers is None else 2.0 ** np.array(powers)
    actual = draw_negatives(rows, weights, item_count=12, limit=limit)[0]
    for (groups, count, excluded, _), negatives in zip(users, actual, strict=True):
        eligible = set(range(12 if limit is None else limit)) - excluded
        size = min(count, len(eligible))
        assert len(negatives) == groups * size
        assert set(negatives) <= eligible
        assert all(len(set(negatives[g * size : (g + 1) * size])) == size for g in range(groups))
    assert draw_negatives(rows[:1], weights, item_count=12, limit=limit)[0] == actual[:1]


def test_hard_fraction_holds_at_every_position_and_is_topped_up():
    users = [(20_000, 3, [], [0, 1, 2, 3]), (2_000, 8, [], [5])]
    (large_pool, small_pool), (probabilities, _) = draw_negatives(users, item_count=10**6)
    assert (np.reshape(large_pool, (-1, 3)) < 4).mean(0) == pytest.approx([0.5] * 3, abs=0.015)
    assert probabilities == pytest.approx(np.where(np.less(large_pool, 4), 0.125, 0) + 0.5e-6)
    assert ((np.reshape(small_pool, (-1, 8)) == 5).sum(1) == 1).all()


@pytest.mark.parametrize("weights", [None, np.arange(1.0, 101)], ids=["uniform", "popularity"])
def test_a_long_group_does_not_change_the_draws_of_its_batch(weights):
    users = [(50, 9, EXCLUDED, []), (2, 3, range(100), []), (2, 3, range(98), [])]
    (*short_groups, long_groups), _ = draw_negatives([*users, (5, 80, [], [])], weights, 100)
    assert short_groups == draw_negatives(users, weights, 100)[0]
    assert {len(set(group)) for group in np.reshape(long_groups, (5, 80))} == {80}


@given(*[st.lists(st.integers(0, 50) | st.integers(0, 2**62))] * 2, st.integers(1, 100))
def test_a_guide_table_equals_binary_search(edges, points, bucket_count):
    edges, points = np.array(sorted(edges), int), np.array(points, int)
    actual = GuideTable(edges, bucket_count).count_edges(points)
    assert actual.tolist() == np.searchsorted(edges, points, "right").tolist()
