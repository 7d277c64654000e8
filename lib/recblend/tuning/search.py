"""The search: fit and score every trial, choose, and test that choice on held-out folds.

With many users it has two rounds: all trials on a sample, and the leading ones on all users.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from recblend.backends.protocols import Executor
from recblend.config.methods import CONTEXT, METHODS
from recblend.config.tuning import TuneOptions
from recblend.context import RunContext
from recblend.errors import InputError
from recblend.kernels.ragged import Floats
from recblend.plan import build_query
from recblend.tables.table import Table, partition_tables
from recblend.tuning import selection, space, trees, user_sample, verdict
from recblend.tuning.folds import Folds
from recblend.tuning.rounds import Round, RoundResults, SearchSettings, start_round
from recblend.tuning.scoring import Scorer, Trial
from recblend.tuning.summary import SearchSummary
from recblend.tuning.windows import Window

#: The users of the first round, if there are over twice as many, and the hits that it needs.
FIRST_ROUND_USERS, _MIN_FIRST_ROUND_HITS = 3_000, 500
#: Leakage is suspected at this capped recall, or at the lower one and twice any other model's.
_SUSPECT_RECALL, _SUSPECT_OUTLIER_RECALL = 0.8, 0.3


@dataclass(frozen=True)
class SearchResult:
    """The blend to use, the trees if any were fitted, and the scores behind the choice."""

    blend: Trial
    trees: trees.FittedTrees | None
    summary: SearchSummary


def run_search(
    context: RunContext, options: TuneOptions, windows: Sequence[Window]
) -> SearchResult:
    """Find the best blend for `windows`, which are in order of time."""
    executor, names = context.executor, [model.name for model in windows[0].models]
    methods, depths = _list_methods(executor, options, windows), space.list_depths(options)
    settings = _build_settings(options, windows, len(methods) * len(depths))
    trial_count = len(space.list_trials(methods, depths, every_depth=bool(options.depth)))
    context.report_step("Preparing lists")
    first_round_users = FIRST_ROUND_USERS if trial_count > selection.FINALIST_COUNT else None
    samples = user_sample.sample_users(executor, options, windows, first_round_users)
    first_round, final_round = _start_rounds(executor, settings, samples, methods, depths)
    max_length = int(np.count_nonzero(final_round.pooled_statistics.list_counts))
    depths = depths[: 1 + sum(depth < max_length for depth in depths)]
    trials = space.list_trials(methods, depths, every_depth=bool(options.depth))
    fitted_trees = None
    if space.includes_trees(options):
        context.report_step("Fitting trees")
        is_active, depth = (
            final_round.find_informative_models(depths[-1]),
            min(depths[-1], max_length),
        )
        fitted_trees = trees.fit_trees(executor, options, samples, is_active, depth)
        trials = [trial for trial in trials if not METHODS[trial.method].reranks]
        trials += [fitted_trees.held_out_trial] if fitted_trees else []

    context.report_step("Scoring blends")
    default_blend = replace(
        space.build_default_trial(methods, depths, options.k),
        weights=space.build_equal_weights(len(names)),
    )
    first_results = results = first_round.score_trials(dict(enumerate(trials)), default_blend)
    estimates = _estimate_scores(results, first_round, final_round)
    if first_round is not final_round:
        context.report_step("Scoring the best blends on all users")
        results = _score_finalists(final_round, trials, first_results, default_blend)
        estimates |= _estimate_scores(results, final_round, final_round)

    context.report_step("Cross-validating")
    unlearned = [index for index, trial in enumerate(trials) if not space.is_learned(trial.method)]
    tuned = {fold: selection.select_tuned_blend(results[fold].values()) for fold in results}
    equal = dict.fromkeys(results, default_blend)
    for fold in equal if unlearned else ():
        equal[fold] = selection.select_equal_blend(first_results[fold][i] for i in unlearned)
    blend, verdict_summary = verdict.decide_blend(
        final_round,
        tuned,
        equal,
        names,
        [window.name for window in windows],
        allows_equal_weights=bool(unlearned),
    )
    if fitted_trees and blend.ranked_hits:
        # Every feature of the trees depends on every model, so no model can be ablated.
        others = [result for result in first_results[None].values() if not result.trial.ranked_hits]
        other_blend = selection.select_tuned_blend(others) if others else default_blend
        _, costs = _ablate_models(first_round, other_blend)
        score = float(final_round.score_blends([fitted_trees.build_final_trial()])[0])
    else:
        score, costs = _ablate_models(final_round, blend)
    method_scores: dict[str, float] = {}
    for index in sorted(estimates, key=lambda index: -estimates[index]):
        method_scores.setdefault(trials[index].method, estimates[index])
    summary: SearchSummary = {
        "metric": options.metric,
        "users": final_round.user_count,
        "truth_users": sum(window.truth.user_count for window in windows),
        "blends_tried": sum(len(result.trial.weights) for result in first_results[None].values()),
        "methods": method_scores,
        "too_good": _find_suspected_leakage(names, final_round.capped_recalls),
        **verdict_summary,
        "singles": dict(zip(names, final_round.model_scores.tolist(), strict=True)),
        "score_on_tuning_users": score,
        "cost_of_dropping": dict(zip(names, costs.tolist(), strict=True)),
    }
    if fitted_trees:
        summary["feature_importance"] = fitted_trees.feature_importance
    return SearchResult(blend, fitted_trees, summary)


def _list_methods(executor: Executor, options: TuneOptions, windows: Sequence[Window]) -> list[str]:
    if options.method:
        return list(dict.fromkeys(options.method))
    models = (model for window in windows for model in window.models)
    has_scores = all(_is_ordered_by_score(executor, model) for model in models)
    return [name for name in space.DEFAULT_METHODS if has_scores or not METHODS[name].needs_scores]


def _is_ordered_by_score(executor: Executor, model: Table) -> bool:
    """Return whether every row has a score, and no rank contradicts the scores."""
    if model.is_ordered_by_score or not model.has_column("score"):
        return model.is_ordered_by_score
    conflicts = build_query(
        """select 1 as conflict from (
            select score, lag(score) over (partition by user order by key, score desc) as previous
            from $rows)
        where score is null or score > previous limit 1""",
        rows=partition_tables([model], "user, key, score"),
    )
    return not executor.collect_rows(executor.materialize_by_user(conflicts))


def _build_settings(
    options: TuneOptions, windows: Sequence[Window], trial_count: int
) -> SearchSettings:
    model_count = len(windows[0].models)
    has_history = all(window.feature_sources.history for window in windows)
    return SearchSettings(
        Scorer(options.metric.partition("@")[0], options.k),
        Folds(len(windows)),
        context=list(CONTEXT) if has_history else ["votes"],
        grid=space.build_grid(options.step, model_count, trial_count) if options.step else None,
        seed=options.seed,
    )


def _start_rounds(
    executor: Executor,
    settings: SearchSettings,
    samples: Sequence[user_sample.UserSample],
    methods: Sequence[str],
    depths: Sequence[int],
) -> tuple[Round, Round]:
    """Return the first and the final round. They are one object unless a sample is enough."""
    needs_history = len(settings.context) > 1 and any(METHODS[m].has_context for m in methods)
    blocks = user_sample.build_blocks(
        executor, samples, depths[-1], settings.scorer.k, needs_history=needs_history
    )
    user_counts, first_counts = user_sample.count_users_by_fold(samples)
    final_round = start_round(settings, blocks, user_counts, depths)
    if final_round is None:
        raise InputError("No model lists any item of the truth, so there is nothing to tune on.")
    if first_counts.sum() < user_counts.sum() and first_counts.all():
        first_blocks = replace(blocks, first_round_only=True)
        first_round = start_round(settings, first_blocks, first_counts, depths)
        if first_round and first_round.pooled_statistics.hit_counts.sum() >= _MIN_FIRST_ROUND_HITS:
            return first_round, final_round
    return final_round, final_round


def _score_finalists(
    final_round: Round, trials: Sequence[Trial], first_results: RoundResults, default_blend: Trial
) -> RoundResults:
    """Score the leading trials on all users. No fold takes part in choosing its own finalists."""
    finalists = {fold: selection.select_finalists(first_results[fold]) for fold in first_results}
    indices = sorted(set().union(*finalists.values()))
    results = final_round.score_trials({index: trials[index] for index in indices}, default_blend)
    return {fold: {index: results[fold][index] for index in finalists[fold]} for fold in results}


def _estimate_scores(results: RoundResults, source: Round, final_round: Round) -> dict[int, float]:
    """Estimate each trial's metric on all validation users, from its gain in the round `source`."""
    folds = source.settings.folds
    validation_folds = list(folds.get_validation_folds(folds.all))
    model_sum = final_round.model_sums[validation_folds, source.best_model].sum()
    model_score = float(model_sum / final_round.user_counts[validation_folds].sum())
    user_count = int(source.user_counts[validation_folds].sum())
    return {
        index: model_score + result.cross_validated_gain / user_count
        for index, result in results[None].items()
    }


def _ablate_models(search_round: Round, blend: Trial) -> tuple[float, Floats]:
    """Return a blend's score, and the loss when each model's weight becomes 0."""
    (weights,) = blend.weights
    if np.count_nonzero(weights) == 1:  # the next best model would replace it
        second, best = np.sort(search_round.model_scores)[-2:]
        score = float(search_round.score_blends([blend])[0])
        return score, score - np.where(weights, second, best)
    ablated = [replace(blend, weights=row[None]) for row in weights * (1 - np.eye(len(weights)))]
    scores = search_round.score_blends([blend, *ablated])
    return float(scores[0]), scores[0] - scores[1:]


def _find_suspected_leakage(names: Sequence[str], recalls: Floats) -> dict[str, float]:
    threshold = min(_SUSPECT_RECALL, max(_SUSPECT_OUTLIER_RECALL, 2 * np.sort(recalls)[-2]))
    by_name: Mapping[str, float] = dict(zip(names, recalls.tolist(), strict=True))
    return {name: recall for name, recall in by_name.items() if recall >= threshold}
