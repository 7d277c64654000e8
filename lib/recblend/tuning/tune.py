"""`tune`: search for the best blend, and describe it as a recipe."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, cast

from recblend.config.base import to_flag_name
from recblend.config.tuning import TuneOptions
from recblend.context import RunContext, RunResult
from recblend.reranking import inference
from recblend.tables import columns, specs
from recblend.tuning import space
from recblend.tuning.scoring import Trial
from recblend.tuning.search import run_search
from recblend.tuning.summary import TuneSummary
from recblend.tuning.tuned_blend import TunedBlend
from recblend.tuning.windows import Window, load_windows


@dataclass(frozen=True, kw_only=True)
class TuneResult(RunResult[TuneSummary]):
    """The summary of the search, and the blend that it chose."""

    blend: TunedBlend


def get_table_specs(options: TuneOptions) -> dict[str, specs.TableSpec]:
    """Return what each option's tables are."""
    return inference.get_table_specs(options, reranks=space.includes_trees(options)) | {
        "inputs": specs.MODEL,
        "truth": specs.TRUTH,
        "exclude": specs.EXCLUDE,
        "catalog": replace(specs.CATALOG, optional=("user",)),
        "fallback": specs.FALLBACK,
    }


def run_tune(context: RunContext, options: TuneOptions) -> TuneResult:
    """Return the tuned blend and its summary."""
    windows = load_windows(context, options)
    result, last = run_search(context, options, windows), windows[-1]
    trial, history = result.blend, last.feature_sources.history
    blend_options = describe_trial(trial, [model.name for model in last.models], options.k)
    summary = cast(
        TuneSummary,
        {key: value for key, value in blend_options.items() if key not in ("learned", "context")}
        | result.summary
        | _summarize_tables(context, windows),
    )
    recipe = blend_options | _describe_reading(options, last) | {"retrieve": options.source_names}
    trees = result.trees if trial.ranked_hits else None
    if history and (trees or set(trial.context) - {"votes"}):
        recipe["history_pairs"] = history.pair_count
    recipe["reranker"] = trees and trees.reranker
    recipe = {"blend_version": 3 if trees or options.retrieve else 1} | recipe
    blend = TunedBlend({key: value for key, value in recipe.items() if value}, summary)
    return TuneResult(summary.copy(), blend=blend)


def describe_trial(trial: Trial, model_names: Sequence[str], k: int) -> dict[str, Any]:
    """Return the options of `ensemble` for a trial with one weight vector."""
    options = {"method": trial.method, **trial.constants, "depth": trial.depth, "k": k}
    options["weights"] = dict(zip(model_names, trial.weights[0].tolist(), strict=True))
    if trial.learned is not None:
        options["learned"] = dict(zip(model_names, trial.learned.tolist(), strict=True))
    return options | ({"context": dict(trial.context)} if trial.context else {})


def _summarize_tables(context: RunContext, windows: Sequence[Window]) -> dict[str, Any]:
    """Return the summary's keys about the input tables, with counts summed over windows."""
    truth_counts = sum((Counter(window.truth_counts) for window in windows), Counter[str]())
    dropped_counts = {n: c for w in windows for n, c in w.tables.dropped_counts.items()}
    tables = replace(windows[-1].tables, dropped_counts=dropped_counts)
    return {**truth_counts, **context.summarize_run(tables)}


def _describe_reading(options: TuneOptions, window: Window) -> dict[str, Any]:
    """Return the options with which the tables were read, so that later ones are read alike."""
    tables = [*window.models, *(window.tables["history"] if options.retrieve else ())]
    used_names = [name for table in tables for name in table.names.values()]
    shared_columns = {
        role: name
        for role, name in options.columns.items()
        if name.isdecimal()
        or role == "model"
        or (role == "time" and options.retrieve)
        or columns.match_columns(role, used_names, name.rpartition(".")[2])
        or columns.match_columns(role, used_names, name)
    }
    inputs = (
        table.model_dump(exclude={"path", "version", "partition"}, exclude_defaults=True)
        for table in options.inputs
    )
    return {
        "lower_is_better": list(options.lower_is_better),
        "columns": shared_columns,
        "inputs": [
            {to_flag_name(key): value for key, value in table.items()}
            for table in inputs
            if len(table) > 1
        ],
        "encoding": options.encoding,
        "decimal": options.decimal,
        "numeric_ids": options.numeric_ids,
    }
