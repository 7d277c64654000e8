"""The users to tune on, their folds, and the plan that turns their lists into blocks."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from recblend import sql
from recblend.backends.protocols import Executor
from recblend.config.tuning import TuneOptions
from recblend.kernels.ragged import Ints
from recblend.plan import PartitionByUser, Relation, build_query
from recblend.ranking import lists, truth
from recblend.ranking.kernel_inputs import add_ranked_tables, build_row_filter
from recblend.ranking.rules import filter_users
from recblend.tables.vectorized import KernelInputs, KernelStep, run_kernel
from recblend.tuning.blocks import HISTORY_COLUMNS, BlockKernel
from recblend.tuning.folds import Folds, FoldSet
from recblend.tuning.passes import PICKLED_SCHEMA, BlockStore
from recblend.tuning.windows import Window

#: A hash key is the user's hash modulo this, so that a double holds it exactly.
_HASH_KEY_COUNT = 5 * 2**50
_DRAW_COUNT = 2**40


@dataclass(frozen=True)
class UserSample:
    """The users of one window's truth, or a seeded fraction of them."""

    window: Window
    #: The window's folds. A user is in `folds[hash_key % len(folds)]`.
    folds: FoldSet
    #: `user, item, gain, user_hash, hash_key, is_first_round` for each distinct pair of the truth.
    pairs: PartitionByUser
    #: The number of users in each of `folds`, and of those in the first round.
    user_counts: Ints
    first_round_counts: Ints


def sample_users(
    executor: Executor,
    options: TuneOptions,
    windows: Sequence[Window],
    first_round_users: int | None,
) -> list[UserSample]:
    """Sample `--max-users` from all windows, and `first_round_users` if that is under half."""
    total = sum(window.truth.user_count for window in windows)
    sample_size = min(options.max_users, total)
    if first_round_users is None or sample_size <= 2 * first_round_users:
        first_round_users = sample_size
    user, seed = "cast(user as string)", sql.format_bigint(options.seed)

    def select_fraction(user_count: int) -> str:
        limit = sql.format_double(_DRAW_COUNT * user_count / total)
        return f"pmod(xxhash64({user}, {seed}, 1), {_DRAW_COUNT}) < {limit}"

    user_hash = f"xxhash64({seed}, {user})"
    hash_key = f"pmod({user_hash} % {_HASH_KEY_COUNT}, {_HASH_KEY_COUNT})"
    samples = []
    for index, window in enumerate(windows):
        folds = Folds(len(windows)).get_window_folds(index)
        pairs = executor.materialize_by_user(
            build_query(
                f"""select user, item, cast(gain as double) as gain,
                    {user_hash} as user_hash, {hash_key} as hash_key,
                    if({select_fraction(first_round_users)}, 1, 0) as is_first_round
                from $pairs where {select_fraction(sample_size)}""",
                pairs=truth.select_gains(window.truth),
            )
        )
        groups = build_query(
            f"""select hash_key % {len(folds)} as fold, is_first_round, count(distinct user) as n
            from $pairs group by 1, 2""",
            pairs=pairs,
        )
        counts = np.zeros((2, len(folds)), np.int64)
        for row in executor.collect_rows(groups):
            counts[row["is_first_round"], row["fold"]] = row["n"]
        by_user = PartitionByUser(pairs, window.truth.row_count * sample_size // total)
        samples.append(UserSample(window, folds, by_user, counts.sum(0), counts[1]))
    return samples


def count_users_by_fold(samples: Sequence[UserSample]) -> tuple[Ints, Ints]:
    """Return the number of users in each fold, and of those in the first round."""
    return (
        np.concatenate([sample.user_counts for sample in samples]),
        np.concatenate([sample.first_round_counts for sample in samples]),
    )


def build_blocks(
    executor: Executor, samples: Sequence[UserSample], depth: int, k: int, *, needs_history: bool
) -> BlockStore:
    """Materialize the samples' eligible lists, cut to `depth` or to `k` if that is larger."""
    steps = (_build_step(executor, sample, max(depth, k), k, needs_history) for sample in samples)
    relations = [run_kernel(executor, step)[0] for step in steps]
    return BlockStore(executor, relations, sum(len(sample.folds) for sample in samples))


def _build_step(
    executor: Executor, sample: UserSample, depth: int, k: int, needs_history: bool
) -> KernelStep:
    models, rules, inputs = sample.window.models, sample.window.rules, KernelInputs()
    fallback = rules.fallback
    tables = [*models, fallback] if fallback and fallback.has_column("user") else models
    list_inputs = add_ranked_tables(inputs, tables, with_scores=True)
    if fallback and not fallback.has_column("user"):
        items = executor.materialize(rules.select_fallback_items(k))
        rows = replace(rules, users=sample.window.truth).select_fallback_rows(items, models)
        rows = build_query("select *, 0 - key as score from $rows", rows=rows)
        list_inputs.append(inputs.add_rows(rows, models[0], ["key", "score"]))
    pairs = build_query("select * from $pairs where item is not null", pairs=sample.pairs.source)
    kernel = BlockKernel(
        list_inputs,
        len(models),
        inputs.add_rows(pairs, models[0], ["gain", "hash_key", "is_first_round"]),
        inputs.add_rows(_select_history_columns(sample), models[0], HISTORY_COLUMNS)
        if needs_history
        else None,
        build_row_filter(executor, inputs, rules),
        depth,
        k,
        sample.folds,
    )
    return KernelStep(inputs, kernel, PICKLED_SCHEMA)


def _select_history_columns(sample: UserSample) -> Relation:
    history = sample.window.feature_sources.history
    assert history is not None
    rows = filter_users(lists.union_models(sample.window.models), sample.pairs)
    return history.join_counts(build_query("select distinct user, item from $rows", rows=rows))
