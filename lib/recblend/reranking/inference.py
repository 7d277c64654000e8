"""Loading the inputs of the features, and applying tuned trees to a run's candidates."""

from collections.abc import Sequence
from dataclasses import replace

import pyarrow as pa

from recblend.backends import types
from recblend.config import limits
from recblend.config.ensemble import EnsembleOptions
from recblend.config.reranking import FeatureOptions, Reranker
from recblend.context import RunContext
from recblend.errors import InputError
from recblend.plan import MapBatches, PartitionByUser, build_query
from recblend.ranking import lists
from recblend.ranking.history import MISSING_HISTORY_MESSAGE, load_history
from recblend.ranking.rules import Rules
from recblend.reranking import history_features, prediction
from recblend.reranking.features import ABSENT, Candidates, FeatureSources
from recblend.retrieval.models import get_event_log
from recblend.tables import specs
from recblend.tables.features import validate_features
from recblend.tables.table import Table
from recblend.tables.validation import ValidatedTables


def get_table_specs(options: FeatureOptions, *, reranks: bool = True) -> dict[str, specs.TableSpec]:
    """Return the specs of the features and logs. Only trees and sources read a log's times."""
    log = specs.HISTORY if reranks or options.retrieve else specs.SEEN
    return {
        "features": specs.FEATURES,
        "history": log,
        "seen": specs.SEEN if options.history else log,
    }


def load_feature_sources(
    context: RunContext,
    options: FeatureOptions,
    tables: ValidatedTables,
    *,
    uses_times: bool = True,
) -> FeatureSources:
    """Validate the feature tables, and count the history."""
    executor = context.executor
    tables.require_shared(tables["features"], tables["inputs"])
    feature_tables = [
        validate_features(
            executor, table, index, options.features[index].decimal or options.decimal
        )
        for index, table in enumerate(tables["features"])
    ]
    history = load_history(executor, tables)
    if not (history and history.pair_count):
        return FeatureSources(feature_tables=feature_tables)
    return FeatureSources(
        history,
        get_event_log(executor, options, tables),
        feature_tables,
        uses_times=uses_times,
        has_pair_features=bool(tables["history"]),
    )


def compute_corrections(
    context: RunContext,
    options: EnsembleOptions,
    tables: ValidatedTables,
    active_models: Sequence[Table],
    rules: Rules,
) -> PartitionByUser:
    """Return `user, item, correction`: what the trees add to the score of each candidate."""
    reranker = options.reranker
    assert reranker is not None
    sources = _load_tuned_sources(context, options, tables, reranker)
    for name, weight in options.weights.items():
        if f"{name}_rank" in reranker.features and not weight:
            raise InputError(f"The trees need '{name}'. To drop it, tune again without it.")
    # A model that tuning left out has no features; with a weight it still adds its points.
    models = [model for model in active_models if f"{model.name}_rank" in reranker.features]
    if not models:
        raise InputError("reranker: its features name none of the recipe's models.")
    context.report_step("Computing features")
    candidates = Candidates(
        context.executor,
        models,
        rules.filter_eligible(lists.union_models(models)),
        sources,
        scored=[m.has_column("score") and f"{m.name}_score" in reranker.features for m in models],
        depth=options.depth,
        k=options.k,
    )
    _validate_features(candidates, reranker)
    _validate_user_count(candidates.user_count, reranker.users)
    if sources.history and options.history_pairs:
        user_fraction = min(1, candidates.user_count / reranker.users)
        sources.history.validate_size(options.history_pairs, user_fraction)
    used_names = reranker.list_used_features()
    columns = prediction.select_feature_columns(
        [candidates.features[name] if name in used_names else ABSENT for name in reranker.features]
    )
    target_users = rules.select_target_users(models) if rules.users else None
    rows = candidates.select_rows(target_users, used_names)
    ids = [(role, types.to_portable_type(models[0].types[role])) for role in ("user", "item")]
    corrections = MapBatches(
        build_query(f"select user, item, {columns} from $rows", rows=rows),
        prediction.Corrector(reranker.model, len(reranker.features)),
        pa.schema([*ids, ("correction", pa.float64())]),
    )
    context.report_step("Applying the trees")
    return PartitionByUser(context.executor.materialize_by_user(corrections), candidates.row_count)


def _load_tuned_sources(
    context: RunContext, options: EnsembleOptions, tables: ValidatedTables, reranker: Reranker
) -> FeatureSources:
    """Load the inputs so that each feature has the name and meaning that it had in tuning."""
    is_version_2 = options.blend_version == 2
    time_features = (
        history_features.AGE_FEATURES if is_version_2 else history_features.TIME_FEATURE_NAMES
    )
    uses_times = any(name in time_features for name in reranker.features)
    sources = load_feature_sources(context, options, tables, uses_times=uses_times)
    if options.history_pairs and not sources.history:
        raise InputError(MISSING_HISTORY_MESSAGE)
    if not options.history_pairs:
        sources = FeatureSources(feature_tables=sources.feature_tables)
    return replace(
        sources,
        feature_tables=[
            replace(table, text_columns={}) if is_version_2 else table
            for table in sources.feature_tables
        ],
        has_pair_features="pair_count" in reranker.features,
        is_version_2=is_version_2,
        tuned_pair_count=options.history_pairs,
        categories=reranker.categories,
    )


def _validate_features(candidates: Candidates, reranker: Reranker) -> None:
    """Raise if a feature of the trees is missing, or has another type than in tuning."""
    for name in reranker.features:
        if candidates.columns.get(name, ABSENT) == ABSENT:
            remedy = "Give the --features that they were tuned with."
            if name in candidates.columns:
                remedy = "Give that model's table with its scores."
            elif name in history_features.TIME_FEATURE_NAMES:
                remedy = "Give a log with times as --seen or --history."
            raise InputError(f"The trees use '{name}', which this run lacks. {remedy}")
        if (name in reranker.categories) != (name in candidates.text_features):
            expected, actual = ("text", "numbers")[:: 1 if name in reranker.categories else -1]
            raise InputError(
                f"The feature '{name}' held {expected} in tuning, and holds {actual} in this run. "
                "Correct the table of --features, or tune again."
            )


def _validate_user_count(user_count: int, tuned_user_count: int) -> None:
    """Raise if the item-side features would mean something else than in tuning."""
    min_count = max(
        tuned_user_count / limits.USER_DECREASE_FACTOR,
        min(limits.MIN_TREE_USERS, tuned_user_count / 4),
    )
    if min_count <= user_count <= tuned_user_count * limits.USER_INCREASE_FACTOR:
        return
    remedy = (
        "Give everyone's lists, and choose some with --users"
        if user_count < min_count
        else "Tune on the lists of more users"
    )
    raise InputError(
        "The trees compare users with each other. They were tuned on the lists of "
        f"{tuned_user_count:,} users, and this run has {user_count:,}. "
        f"{remedy}, or tune with another --method, such as borda."
    )
