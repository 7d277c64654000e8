"""Fitting the reranker: LightGBM trees that correct an equal-weight blend.

The candidates stay with the engine. Only a sample of bounded size reaches the driver.
"""

import math
import os
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from itertools import compress
from typing import Any, NamedTuple

import numpy as np

from recblend.backends.protocols import Executor
from recblend.config import limits
from recblend.config.reranking import Reranker
from recblend.config.tuning import TuneOptions
from recblend.errors import InputError
from recblend.kernels.ragged import Array, Floats
from recblend.plan import MapBatches, PartitionByUser, Relation, build_query
from recblend.ranking import lists, truth
from recblend.reranking import prediction
from recblend.reranking.features import ABSENT, Candidates
from recblend.tuning import feature_batches
from recblend.tuning.feature_batches import FeatureBatch
from recblend.tuning.folds import Folds, FoldSet
from recblend.tuning.passes import PICKLED_SCHEMA, ValueMapper, collect_values
from recblend.tuning.scoring import Trial
from recblend.tuning.user_sample import UserSample

#: Each window needs this many users who have a relevant candidate.
MIN_USERS = 20
#: From this many relevant rows on, the trees are larger, and fewer are fitted.
_LARGE_HIT_COUNT = 10_000
#: The most feature values to learn from.
_MAX_TRAINING_VALUES = 30_000_000
#: Irrelevant rows are sampled down to this fraction, but not to fewer rows than this.
_NEGATIVE_FRACTION, _MIN_TRAINING_ROWS = 0.25, 100_000


@dataclass(frozen=True)
class FeatureBatchStore:
    """The materialized feature batches of every window."""

    executor: Executor
    relations: Sequence[Relation]
    k: int

    def map_batches(self, task: Callable[[FeatureBatch], Any]) -> list[Any]:
        """Return the task's result for each batch."""
        results = (collect_values(self.executor, r, ValueMapper(task)) for r in self.relations)
        return [value for values in results for value in values]

    def rerank_trial(self, trial: Trial, models: Sequence[str]) -> Trial:
        """Return `trial` with the hits of each fold under that fold's model in `models`."""
        results = self.map_batches(partial(feature_batches.rerank_batch, self.k, models))
        return replace(trial, ranked_hits=feature_batches.group_hits_by_fold(results, len(models)))


@dataclass(frozen=True)
class FittedTrees:
    """The trees that were fitted to all folds, and the result of those that held one out."""

    held_out_trial: Trial
    batches: FeatureBatchStore
    #: The recipe's `reranker`.
    reranker: Mapping[str, Any]
    #: Each feature's fraction of the trees' gain, in descending order.
    feature_importance: dict[str, float]

    def build_final_trial(self) -> Trial:
        """Rank every fold with the trees that were fitted to all folds."""
        models = [self.reranker["model"]] * len(self.held_out_trial.ranked_hits or ())
        return self.batches.rerank_trial(self.held_out_trial, models)


class _TrainingUsers(NamedTuple):
    """`user, user_hash, hash_key, candidate_count` of the users with a relevant candidate."""

    rows: PartitionByUser
    candidate_count: int


def build_parameters(hit_count: int) -> dict[str, Any]:
    """Return LightGBM's parameters. Few relevant rows get small, randomized trees."""
    is_large = hit_count >= _LARGE_HIT_COUNT
    return {
        "objective": "lambdarank",
        "num_iterations": 60 if is_large else int(np.clip(2 * math.sqrt(hit_count), 30, 150)),
        "learning_rate": 0.15 if is_large else 0.06,
        "num_leaves": 31 if is_large else int(np.clip(math.sqrt(hit_count) / 8, 4, 15)),
        "extra_trees": not is_large,
        "min_data_in_leaf": int(np.clip(hit_count / 80, 20, 400)),
        "lambda_l2": 50 if is_large else 10,
        "feature_fraction": 0.3 if is_large else 0.5,
        "max_bin": 63,
        "bin_construct_sample_cnt": 50_000,
        # Together these give the same trees on every run.
        "deterministic": True,
        "force_col_wise": True,
        "num_threads": 1,
        "seed": 0,
        "verbose": -1,
    }


def fit_trees(
    executor: Executor,
    options: TuneOptions,
    samples: Sequence[UserSample],
    is_active: Array,
    depth: int,
) -> FittedTrees | None:
    """Fit trees on the `is_active` models. Return None if there are too few users to learn from."""
    candidates = _build_candidates(executor, samples, is_active, depth, options.k)
    users = [
        _select_training_users(executor, *pair) for pair in zip(samples, candidates, strict=True)
    ]
    if (user_count := min(window.rows.row_count for window in users)) < MIN_USERS:
        if options.method:
            raise InputError(
                f"trees needs {MIN_USERS} users with a relevant item among their candidates, and "
                f"there are {user_count}. Give a larger truth, or another --method."
            )
        return None
    names = [
        name
        for name in candidates[-1].features
        if all(window.features.get(name, ABSENT) != ABSENT for window in candidates)
    ]
    relations = [
        _pack_batches(executor, names, *window)
        for window in zip(samples, candidates, users, strict=True)
    ]
    batches = FeatureBatchStore(executor, relations, options.k)
    rows = _sample_training_rows(batches, users, len(names))
    categories = {
        name: values for name, values in candidates[-1].categories.items() if name in names
    }
    (model, gains), *held_out = _train_models(
        rows, Folds(len(samples)), [names.index(name) for name in categories]
    )
    trial = Trial("trees", depth, is_active[None] * 1.0)
    reranker = {"users": candidates[-1].user_count, "features": names}
    reranker |= {"categories": categories} if categories else {}
    fractions = (gains / max(gains.sum(), 1e-300)).round(4).tolist()
    return FittedTrees(
        batches.rerank_trial(trial, [fold_model for fold_model, _ in held_out]),
        batches,
        reranker | {"checksum": Reranker.compute_checksum(model), "model": model},
        dict(sorted(zip(names, fractions, strict=True), key=lambda pair: -pair[1])),
    )


def _build_candidates(
    executor: Executor, samples: Sequence[UserSample], is_active: Array, depth: int, k: int
) -> list[Candidates]:
    """Return each window's candidates. All encode categories as the last window does."""
    models_by_window = [list(compress(sample.window.models, is_active)) for sample in samples]
    scored = [
        all(model.has_column("score") for model in versions)
        for versions in zip(*models_by_window, strict=True)
    ]
    *earlier, last = (
        Candidates(
            executor,
            models,
            sample.window.rules.filter_eligible(lists.union_models(models)),
            sample.window.feature_sources,
            scored=scored,
            depth=depth,
            k=k,
        )
        for sample, models in zip(samples, models_by_window, strict=True)
    )
    earlier = [replace(c, sources=replace(c.sources, categories=last.categories)) for c in earlier]
    return [*earlier, last]


def _select_training_users(
    executor: Executor, sample: UserSample, candidates: Candidates
) -> _TrainingUsers:
    users = executor.materialize_by_user(
        build_query(
            """select a.*, candidate_count from (
                select user, max(user_hash) as user_hash, max(hash_key) as hash_key
                from $pairs group by user) a
            join (
                select user, count(*) as candidate_count from $rows
                group by user having max(gain) > 0) b
            on a.user = b.user""",
            pairs=sample.pairs,
            rows=truth.add_gain(candidates.shortlist, sample.pairs),
        )
    )
    counts = executor.collect_row(
        build_query("select count(*) as users, sum(candidate_count) as n from $users", users=users)
    )
    return _TrainingUsers(PartitionByUser(users, int(counts["users"])), int(counts["n"] or 0))


def _pack_batches(
    executor: Executor,
    names: Sequence[str],
    sample: UserSample,
    candidates: Candidates,
    users: _TrainingUsers,
) -> Relation:
    # As in `ensemble`, a tie goes to the first model that lists either item, and then by its ranks.
    ranks = (f"{i * limits.TUNE_DEPTH} + rank{i}" for i in range(len(candidates.models)))
    features = prediction.select_feature_columns([candidates.features[name] for name in names])
    rows = build_query(
        f"""select a.user, user_hash, hash_key,
            {sample.folds[0]} + hash_key % {len(sample.folds)} as fold,
            blend_place, ln(points) as initial_score,
            coalesce({", ".join(ranks)}, 0) as tie_breaker, gain, {features}
        from $rows a join $users b on a.user = b.user""",
        rows=truth.add_gain(candidates.select_rows(users.rows), sample.pairs),
        users=users.rows,
    )
    packer = feature_batches.BatchPacker(len(names))
    return executor.materialize_by_user(MapBatches(rows, packer, PICKLED_SCHEMA))


def _sample_training_rows(
    batches: FeatureBatchStore, users: Sequence[_TrainingUsers], feature_count: int
) -> FeatureBatch:
    row_count = sum(window.candidate_count for window in users)
    negative_fraction = min(max(_NEGATIVE_FRACTION, _MIN_TRAINING_ROWS / row_count), 1)
    user_fraction = max(
        _MAX_TRAINING_VALUES / (row_count * negative_fraction * feature_count),
        10 * MIN_USERS / min(window.rows.row_count for window in users),
    )
    task = partial(feature_batches.sample_rows, user_fraction, negative_fraction)
    return feature_batches.concatenate_batches(batches.map_batches(task))


def _train_models(
    rows: FeatureBatch, folds: Folds, category_indices: list[int]
) -> list[tuple[str, Floats]]:
    """Return the model and its features' gains for all folds, and then to score each fold with."""
    import lightgbm

    def train_model(training_folds: FoldSet) -> tuple[str, Floats]:
        subset = rows.take_rows(np.isin(rows.fold, training_folds))
        dataset = lightgbm.Dataset(
            subset.features,
            (subset.gain > 0) * 1.0,
            group=subset.count_rows_by_user(),
            init_score=subset.initial_score,
            categorical_feature=category_indices or "auto",
        )
        booster = lightgbm.train(parameters, dataset, round_count)
        trees, end_marker, _ = booster.model_to_string().partition("end of trees\n")
        return trees + end_marker, booster.feature_importance("gain")

    hit_count = int(np.count_nonzero(rows.gain))
    parameters = build_parameters(hit_count)
    round_count = parameters.pop("num_iterations")  # older LightGBM warns about it as a parameter
    training_sets = [folds.get_training_folds(fold) for fold in (None, *folds.all)]
    if hit_count >= _LARGE_HIT_COUNT:
        # Half of these users are enough to learn from, so two models cross-validate them all.
        user_folds = folds.get_window_folds(0)
        halves = user_folds[::2], user_folds[1::2]
        training_sets[1 : 1 + len(user_folds)] = [halves[1 - fold % 2] for fold in user_folds]
    distinct_sets = sorted(set(training_sets), key=len, reverse=True)
    with ThreadPoolExecutor(min(os.cpu_count() or 1, len(distinct_sets))) as pool:
        models = dict(zip(distinct_sets, pool.map(train_model, distinct_sets), strict=True))
    return [models[training_folds] for training_folds in training_sets]
