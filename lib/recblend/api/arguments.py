"""Conversion of a public function's arguments to validated options."""

import os
from collections.abc import Mapping
from numbers import Real
from typing import Any, TypeVar, get_args

from recblend.api import native
from recblend.api.types import Models, Table
from recblend.config import recipe
from recblend.config.tables import Input, TableOptions, describe_input
from recblend.errors import InputError

OptionsT = TypeVar("OptionsT", bound=TableOptions)


def build_options(
    model: type[OptionsT], arguments: Mapping[str, Any], stored: Mapping[str, Any] = {}
) -> OptionsT:
    """Validate a function's `locals()` as `model`. Arguments other than None override `stored`."""
    fields = model.model_fields
    values = {
        name: _convert_tables(name, value) if _takes_tables(fields[name].annotation) else value
        for name, value in arguments.items()
        if name in fields
    }
    if "log" in arguments:
        values["inputs"] = [_describe_named_input("log", "log", arguments["log"])]
    elif arguments["tables"] is not None:
        values["inputs"] = _describe_models(arguments["tables"])
    return model.parse(recipe.merge_options(stored, values))


def _takes_tables(annotation: Any) -> bool:
    return annotation is Input or any(map(_takes_tables, get_args(annotation)))


def _convert_tables(option: str, value: Any) -> Any:
    if isinstance(value, list | tuple) and not native.is_id_collection(option, value):
        return [_convert_table(option, option, table) for table in value]
    return _convert_table(option, option, value)


def _convert_table(option: str, name: str, table: Table) -> Any:
    """Convert a native table, also as the `table` of a mapping that describes an input."""
    if isinstance(table, Mapping) and not hasattr(table, "tocoo"):
        if "table" in table:
            return {**table, "table": native.convert_native_table(option, name, table["table"])}
        if "path" in table:
            return table
    return native.convert_native_table(option, name, table)


def _describe_models(models: Models) -> list[dict[str, Any]]:
    """Return the models' tables as a recipe lists them."""
    if isinstance(models, Mapping) and not hasattr(models, "tocoo"):
        if any(map(_is_item_list, models.values())):
            raise InputError(
                'Give the models by name, as in {"als": {user: [items]}}. One list for all users '
                "is a frame with the columns item and score."
            )
        return [_describe_named_input("inputs", str(name), table) for name, table in models.items()]
    if isinstance(models, str | os.PathLike):
        return [describe_input(models)]
    if not isinstance(models, list | tuple):
        return [_describe_named_input("inputs", "model", models)]
    if not all(isinstance(path, str | os.PathLike) for path in models):
        raise InputError('Give the models by name, as in {"als": als, "ease": ease}.')
    return [describe_input(path) for path in models]


def _is_item_list(value: Any) -> bool:
    """Return whether `value` is one user's `[items]` or `{item: score}`."""
    if isinstance(value, Mapping) and not hasattr(value, "tocoo"):
        return bool(value) and all(isinstance(score, Real) for score in value.values())
    return native.is_id_collection("catalog", value)


def _describe_named_input(option: str, name: str, table: Table) -> dict[str, Any]:
    table = _convert_table(option, name, table)
    try:
        return {**describe_input(table), "name": name}
    except ValueError as error:
        raise InputError(f"{name}: {error}") from None
