"""Checks that a run's tables share users and items.

A blend of tables whose ids do not match looks plausible and is wrong, so that is an error.
"""

import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property

from recblend import sql
from recblend.backends.protocols import Executor
from recblend.errors import InputError
from recblend.kernels.statistics import TableStatistics
from recblend.plan import build_query, union_all
from recblend.tables.table import Table, union_tables

IDS = ("user", "item")
_HEAD_ROWS = 2_000
_REMEDY = "Make the ids agree, or pass --allow-disjoint if they differ on purpose."
_NUMERIC_REMEDY = "Make the ids agree, or pass --numeric-ids to compare them as numbers."


def strip_leading_zeros(table: Table) -> Table:
    """Rewrite each text id of digits in `table` without its leading zeros."""

    def select_column(name: str) -> str:
        if not (name in IDS and table.is_text(name)):
            return name
        number = f"regexp_extract({name}, '^0*([0-9]+)', 1)"
        return f"if({sql.match_pattern(name, '0[0-9]+')}, {number}, {name}) as {name}"

    selected = ", ".join(map(select_column, table.columns))
    rows = build_query(f"select {selected}, is_invalid from $rows", rows=table.all_rows)
    return replace(table, all_rows=rows)


class IdMatcher:
    """All tables of a run, with ids of one type, and their statistics."""

    def __init__(self, executor: Executor, counts: Mapping[Table, TableStatistics]) -> None:
        self._executor, self._counts = executor, counts
        self._bits = {table: 1 << index for index, table in enumerate(counts)}

    def require_shared(self, table: Table, peers: Sequence[Table], role: str) -> None:
        """Refuse a table that has no id of this role in common with any of its peers."""
        peers = [peer for peer in peers if peer is not table and peer.has_column(role)]
        is_comparable = table.has_column(role) and table.row_count and peers
        if not is_comparable or self._has_shared_id(table, peers, role):
            return
        names = ", ".join(peer.name for peer in peers)
        is_padded = [self._has_padded_ids(other, role) for other in (table, *peers)]
        remedy = _NUMERIC_REMEDY if any(is_padded) and not all(is_padded) else _REMEDY
        raise InputError(
            f"{table.name} shares no {role}s with {names}. "
            f"Ids in {table.name}: {self._format_examples([table], role)}. "
            f"Ids in {names}: {self._format_examples(peers, role)}. {remedy}"
        )

    def _has_padded_ids(self, table: Table, role: str) -> bool:
        return bool(getattr(self._counts[table], f"padded_{role}"))

    def _has_shared_id(self, table: Table, peers: Sequence[Table], role: str) -> bool:
        if role == "user":
            return any(self._counts[table].user_peers & self._bits[peer] for peer in peers)
        if any(self._counts[table].item_peers & self._bits[peer] for peer in peers):
            return True
        # One shared id is proof, so all are compared only if the first rows show none.
        items = self._first_items[table]
        if not items or any(items & self._first_items[peer] for peer in peers):
            return True
        shared = build_query(
            "select item from $rows intersect select item from $peers limit 1",
            rows=table.rows,
            peers=union_tables(peers, "item"),
        )
        return bool(self._executor.collect_rows(shared))

    @cached_property
    def _first_items(self) -> dict[Table, set[object]]:
        tables = [table for table in self._counts if table.has_column("item")]
        heads = union_all(
            build_query(
                f"select {i} as source, item from $rows limit {_HEAD_ROWS}", rows=table.rows
            )
            for i, table in enumerate(tables)
        )
        items: dict[Table, set[object]] = {table: set() for table in tables}
        for row in self._executor.collect_rows(heads):
            items[tables[row["source"]]].add(row["item"])
        return items

    def _format_examples(self, tables: Sequence[Table], role: str) -> str:
        ids = build_query(
            f"select distinct {role} as id from $ids order by id limit 3",
            ids=union_tables(tables, role),
        )
        examples = ", ".join(str(row["id"]) for row in self._executor.collect_rows(ids))
        if unicodedata.is_normalized("NFC", examples):
            return examples
        # Decomposed accents print like composed ones.
        return f"{examples} (with accents as separate characters, Unicode's NFD)"

    def validate_leading_zeros(self, role: str) -> None:
        """Refuse ids that match those of another table only without their leading zeros."""
        tables = [table for table in self._counts if table.has_column(role)]
        if len(tables) < 2 or not any(self._has_padded_ids(table, role) for table in tables):
            return
        selects = []
        for table in tables:
            bit = sql.format_bigint(self._bits[table])
            query = f"select distinct {role} as id, {bit} as bit from $rows"
            selects.append(build_query(query, rows=table.all_rows))
        # 007 and 7 clash when they are in different tables and no one table tells them apart.
        clashes = build_query(
            f"""select max(if(id = number, null, id)) as padded, number,
                bit_or(if(id = number, 0, owners)) as padded_in
            from (select id, bit_or(bit) as owners, regexp_extract(id, '^0*([0-9]+)', 1) as number
                from $numbers where {sql.match_pattern("id", "[0-9]+")} group by id)
            group by number having count(*) > 1 and bit_or(owners) = sum(owners)
            order by number limit 1000""",
            numbers=union_all(selects),
        )
        rows = self._executor.collect_rows(clashes)
        for table in tables:
            examples = [row for row in rows if row["padded_in"] & self._bits[table]][:3]
            if len(examples) > 1:  # a single match may be a coincidence
                raise InputError(
                    f"{table.name} has {role} ids that match those of another table only without "
                    f"their leading zeros: {', '.join(row['padded'] for row in examples)} against "
                    f"{', '.join(row['number'] for row in examples)}. {_NUMERIC_REMEDY}"
                )
