"""A table whose columns have roles and types, and whose values are not validated yet."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import pyarrow as pa

from recblend.backends import types
from recblend.backends.protocols import Executor
from recblend.errors import InputError
from recblend.plan import Query, Relation, StoredRows, TableScan, build_query, union_all
from recblend.tables import columns, shapes, values
from recblend.tables.shapes import FlatSource
from recblend.tables.source import HEAD_ROWS, Column, Source
from recblend.tables.table import Table
from recblend.tables.values import TypedColumn


@dataclass(frozen=True, eq=False)
class UnvalidatedTable:
    """A flat source, with the `examples` from which each text column's type is inferred."""

    source: Source
    flat: FlatSource
    inputs: Mapping[str, Column]
    examples: Mapping[str, Sequence[str]]
    needs_scores: bool

    @classmethod
    def from_source(
        cls, executor: Executor, source: Source, *, needs_scores: bool = False
    ) -> "UnvalidatedTable":
        """Resolve the column of each role, and read the first rows."""
        flat = shapes.flatten_source(executor, source)
        role_columns = dict(flat.role_columns)
        # A text file's ratings, labels and scores are passed through as numbers.
        if source.spec.keeps_all_columns:
            for role in ("rating", "label", "score"):
                unassigned = [
                    name for name in flat.source.header if name not in role_columns.values()
                ]
                for name in columns.match_columns(role, unassigned):
                    if flat.source.columns[name].is_parsed:
                        role_columns.setdefault(role, name)
        if source.spec.has_relevance and not {"label", "grade"} & set(role_columns):
            unassigned = [name for name in flat.source.header if name not in role_columns.values()]
            for name in columns.find_candidate_columns(
                unassigned, "rating", flat.source.named_columns, list(flat.source.nested)
            ):
                data_type = flat.source.all_columns[name].type
                if types.is_text(data_type) or types.is_number(data_type):
                    role_columns.setdefault("rating", name)
        inputs = {role: flat.source.all_columns[name] for role, name in role_columns.items()}
        text_roles = [role for role, column in inputs.items() if types.is_text(column.type)]
        heads = flat.source.read_head(executor, [inputs[role].raw for role in text_roles])
        examples = dict(zip(text_roles, heads, strict=True))
        for role in set(role_columns) - set(flat.role_columns):
            if not all(any(map(str.isdigit, text)) for text in examples.get(role) or [""]):
                del role_columns[role], inputs[role]
        return cls(source, replace(flat, role_columns=role_columns), inputs, examples, needs_scores)

    @cached_property
    def _typed_columns(self) -> dict[str, TypedColumn]:
        return {
            role: values.get_parser(role)(
                self.flat.source, role, column, self.examples.get(role, ())
            )
            for role, column in self.inputs.items()
        }

    @cached_property
    def _typed_rows(self) -> Relation:
        """The source's rows, with one typed column added for each role."""
        typed = ", ".join(f"{value.sql} as {role}" for role, value in self._typed_columns.items())
        user = self.inputs.get("user")
        is_stored_integer = user is not None and pa.types.is_integer(user.type)
        return Query(
            f"select *, {typed} from $rows",
            {"rows": self.flat.source.rows},
            user_column=self.flat.role_columns["user"] if is_stored_integer else None,
        )

    def _list_errors(self) -> list[tuple[str, str]]:
        """Return SQL for each condition that invalidates a row, and for its cause."""
        row_error, errors = self.flat.source.row_error, []
        for role, value in self._typed_columns.items():
            if role == "rating" and self.source.spec.has_relevance:
                continue  # only its sign is used, and a row without a rating is a hit
            is_invalid = value.is_invalid
            unused_score = role == "score" and "rank" in self.inputs and not self.needs_scores
            if unused_score or role not in (*self.source.spec.roles, "grade"):
                is_invalid += f" and {self.inputs[role].raw} is not null"
            if self.flat.list_column and role != "user":
                is_invalid += " and not empty"
            errors.append((is_invalid, value.cause))
        return [(f"{row_error} is not null", row_error), *errors]

    def build_table(self) -> Table:
        """Build the table, whose rows also have the column `is_invalid`."""
        source, role_columns = self.flat.source, self.flat.role_columns
        selected = {role: role for role in self._typed_columns}
        data_types = {role: value.type for role, value in self._typed_columns.items()}
        names = dict(role_columns)
        if self.flat.list_column:
            names["items"] = self.flat.list_column
        if source.spec.is_ranked:
            selected = self._add_sort_key(selected)
        roles, layout = {name: role for role, name in role_columns.items()}, []
        kept_columns = source.columns if source.spec.keeps_all_columns else {}
        for index, (name, column) in enumerate(kept_columns.items()):
            alias = roles.get(name, "time")
            if alias == "time":  # passed through as it was stored
                if not types.is_portable(column.type):
                    raise InputError(
                        f"{source.name}: the column '{name}' ({column.type}) cannot be passed on "
                        "with its values. Store it as text."
                    )
                alias = f"other{index}"
                selected[alias], data_types[alias], names[alias] = column.value, column.type, name
            if not columns.is_index(name) and name != shapes.LIST_POSITION:
                layout.append(alias)
        if source.spec.keeps_all_columns:  # ids that were fields of a struct
            id_roles = [role for role in ("user", "item") if role in role_columns]
            layout += [role for role in id_roles if role not in layout]
        select_list = ", ".join(f"{value} as {name}" for name, value in selected.items())
        is_invalid = " or ".join(f"({condition})" for condition, _ in self._list_errors())
        rows = Query(
            f"select {select_list}, {is_invalid} as is_invalid from $rows",
            {"rows": self._typed_rows},
            stored=self._find_stored_rows(),
        )
        by_score = "score" in role_columns and "rank" not in role_columns
        key_is_score = by_score and source.form != "run"
        return Table(
            source.name,
            source.spec,
            rows,
            list(selected),
            names,
            data_types,
            key_is_score,
            by_score,
            layout,
        )

    def _find_stored_rows(self) -> StoredRows | None:
        """Return where Arrow can read the table, if no column needs SQL to be understood."""
        source = self.flat.source
        if not isinstance(source.rows, TableScan) or source.rows.arrow_source is None:
            return None
        stored = {}
        for role, value in self._typed_columns.items():
            name = self.flat.role_columns[role]
            # Arrow takes a dot in a name for the path to a nested field.
            if value.stored is None or name in source.partitions or "." in name:
                return None
            is_negated = role == "score" and source.lower_is_better
            stored[role] = value.stored._replace(name=name, is_negated=is_negated)
        if "rank" in stored:
            stored["key"] = stored.pop("rank")
        elif "score" in stored:
            stored["key"] = stored["score"]._replace(is_negated=not source.lower_is_better)
        return StoredRows(source.rows.arrow_source, stored)

    def _add_sort_key(self, selected: dict[str, str]) -> dict[str, str]:
        """Add the `key` that orders each list."""
        source, selected = self.flat.source, dict(selected)
        column_list = columns.format_columns(source.header)
        if "score" in selected and source.lower_is_better:
            selected["score"] = "0 - score"
        if self.needs_scores and "score" not in selected:
            raise InputError(
                f"{source.name} has no score column, and this method needs one. {column_list} "
                f"Name it with --columns score=NAME ({source.prefix}.score=NAME for this table "
                "alone), or use a method on ranks, such as borda or rrf."
            )
        only_ids = sum(not columns.is_index(name) for name in source.header) == len(selected)
        if "rank" in selected:
            key = selected.pop("rank")
        elif source.form == "run":  # ties as in trec_eval
            order = f"{selected['score']} desc, cast(item as string) desc"
            key = f"row_number() over (partition by user order by {order})"
        elif "score" in selected:
            key = f"0 - ({selected['score']})"
        elif self.flat.list_column:
            key = "list_position"
        elif source.has_row_order and only_ids:
            key = "row_order"
        else:
            raise InputError(
                f"{source.name} has no rank or score column, and row order counts only in a "
                f"single file with nothing but ids. {column_list} Name one with --columns "
                f"rank=NAME or score=NAME, or for this table alone as in {source.prefix}.rank=NAME."
            )
        selected["key"] = f"cast({key} as double)"
        if parts := [f"cast({source.columns[name].raw} as string)" for name in source.partitions]:
            selected["part"] = f"concat_ws('/', {', '.join(parts)})"
        return selected

    def revise_examples(self, executor: Executor) -> "UnvalidatedTable":
        """Add the invalid values to `examples`. Return `self` if that changes no inferred type."""
        source, examples = self.flat.source, dict(self.examples)
        for role in examples.keys() & self.inputs.keys():
            raw = self.inputs[role].raw
            is_unparsed = f"{role} is null and {raw} <> '' and {source.row_error} is null"
            examples[role] = [*examples[role], *self._sample_distinct(executor, raw, is_unparsed)]
        revised = replace(self, examples=examples)
        return self if revised._typed_columns == self._typed_columns else revised

    def _sample_distinct(self, executor: Executor, value: str, where: str) -> list[str]:
        rows = build_query(
            f"select distinct {value} as value from $rows where {where}", rows=self._typed_rows
        )
        # Both ends of the order show text's letters; one value for each prefix shows all days.
        samples = [
            f"select value from $rows order by value {direction} limit {HEAD_ROWS}"
            for direction in ("desc", "asc")
        ]
        samples.append(
            f"""select min(value) as value from $rows group by substr(value, 1, 5)
            order by 1 limit {HEAD_ROWS}"""
        )
        combined = union_all(build_query(sample, rows=rows) for sample in samples)
        return sorted({row["value"] for row in executor.collect_rows(combined)}, reverse=True)

    def describe_first_error(self, executor: Executor) -> str:
        """Return the cause and the ids of one invalid row."""
        cases = " ".join(
            f"when {condition} then {cause}" for condition, cause in self._list_errors()
        )
        ids = "".join(
            f" || coalesce(', {role} ' || cast({role} as string), '')"
            for role in ("user", "item")
            if role in self.inputs
        )
        query = f"select min(case {cases} end{ids}) as message from $rows"
        return str(executor.collect_row(build_query(query, rows=self._typed_rows))["message"])

    def find_lost_column(self, executor: Executor) -> str | None:
        """Return a column with a value that the engine cannot hold."""
        lost = self.flat.source.lost_column
        if lost is None:
            return None
        return next(iter(self._sample_distinct(executor, lost, f"{lost} is not null")), None)
