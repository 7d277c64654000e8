"""Naming the models, and splitting a table with a `model` column into one for each model."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace

from recblend import sql
from recblend.backends.protocols import Executor
from recblend.config import limits
from recblend.config.base import normalize_name, suggest_choice
from recblend.config.tables import ModelOptions
from recblend.errors import InputError
from recblend.plan import build_query
from recblend.tables.source import Source


def split_by_model(
    executor: Executor, sources: Sequence[Source], options: ModelOptions
) -> list[Source]:
    """Return one source for each model, with the options that name it applied."""
    if not sources and getattr(options, "retrieve", None):
        return []
    _validate_names([source.name for source in sources])
    sources = [part for source in sources for part in _split_source(executor, source, options)]
    names = [source.name for source in sources]
    _validate_names(names)
    weighted_names = list(getattr(options, "weights", ()))
    validate_model_names("lower-is-better", options.lower_is_better, names + weighted_names)
    validate_model_names("models", map(normalize_name, options.models), names)
    return [
        replace(source, lower_is_better=True) if source.name in options.lower_is_better else source
        for source in sources
    ]


def validate_model_names(option: str, requested_names: Iterable[str], names: Sequence[str]) -> None:
    """Refuse an option that names a model which is not among the inputs."""
    for name in requested_names:
        if name not in names:
            raise InputError(f"{option}: no input is named '{name}'. {suggest_choice(name, names)}")


def _validate_names(names: Sequence[str]) -> None:
    if not 1 <= len(names) <= limits.MODELS:
        raise InputError(f"Give from 1 to {limits.MODELS} models, not {len(names)}.")
    if duplicates := [name for name, count in Counter(names).items() if count > 1]:
        raise InputError(
            f"Two inputs are named '{duplicates[0]}'. Give each its own with NAME=PATH."
        )


def _split_source(executor: Executor, source: Source, options: ModelOptions) -> list[Source]:
    column = source.find_column("model")
    if column is None:
        return [source]
    model = f"cast({source.all_columns[column].value} as string)"
    values = build_query(
        f"""select distinct {model} as model from $rows where {source.row_error} is null
        limit {10 * limits.MODELS}""",
        rows=source.rows,
    )
    model_names = [row["model"] for row in executor.collect_rows(values)]
    if None in model_names:
        raise InputError(f"{source.name}: the column '{column}' is null in some rows.")
    if len(model_names) < 2 and not set(model_names) & set(options.models):
        return [source]

    def select_model(name: str) -> Source:
        condition = f"({model} = {sql.quote_literal(name)} or {source.row_error} is not null)"
        rows = source.filter_rows(condition).drop_column(column)
        return replace(rows, name=normalize_name(name))

    return [
        select_model(name) for name in options.models or sorted(model_names) if name in model_names
    ]
