"""Checks that a truth table says which items are relevant, independently of the models."""

from dataclasses import replace

from recblend.backends.protocols import Executor
from recblend.errors import InputError, format_count
from recblend.plan import build_query
from recblend.tables.shapes import FlatSource
from recblend.tables.table import Table


def validate_distinct_sources(model: FlatSource, truth: FlatSource) -> None:
    """Reject a model that reads the truth's own column, unless another column judges the items."""
    column = truth.list_column or truth.role_columns["item"]
    judgments = {truth.role_columns.get("label"), truth.role_columns.get("grade")} - {None}
    if (
        model.source.origin == truth.source.origin
        and (model.list_column or model.role_columns["item"]) == column
        and model.role_columns["item"] == truth.role_columns["item"]
        and judgments <= {model.role_columns.get("score")}
    ):
        role = "items" if truth.list_column else "item"
        raise InputError(
            f"The model {model.source.name} is its own truth: both read the column '{column}' of "
            f"one table. Give another table as --truth, or name the truth's column with "
            f"--columns truth.{role}=NAME."
        )


def apply_zero_rating(executor: Executor, truth: Table, zero_rating: str | None) -> Table:
    """Add a `label` to a truth that has a `rating`, if ratings of 0 or less are dislikes."""
    is_zero = "rating <= 0"
    zero_count = executor.collect_row(truth.select("count(*) as n", is_zero))["n"]
    if not zero_count or zero_rating == "unrated":
        return truth
    if zero_rating is None:
        raise InputError(
            f"{truth.name} has {format_count(zero_count, 'row')} in which "
            f"'{truth.names['rating']}' is 0 or less. If those items were disliked and are no "
            "hits, pass --zero-rating disliked. If they were used without a rating and are hits, "
            "pass --zero-rating unrated."
        )
    rows = build_query(
        f"select *, if({is_zero}, 0e0, 1e0) as label from $rows", rows=truth.all_rows
    )
    return replace(truth, all_rows=rows, columns=[*truth.columns, "label"])
