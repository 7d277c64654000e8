"""The values that items have in the catalog's capped columns."""

import re

from recblend import sql
from recblend.backends.protocols import Executor
from recblend.plan import Relation, build_query
from recblend.tables.specs import format_attribute_role
from recblend.tables.table import Table

#: What surrounds the values in a cell such as `['Action', 'Comedy']`.
_PADDING = " []{}'\""


def select_segments(catalog: Table, index: int, separator: str | None) -> Relation:
    """Return the distinct `item, segment` of one capped column. An item may have any number."""
    rows = catalog.select(f"item, explode({format_attribute_role(index)}) as segment")
    if separator:
        pattern = sql.quote_literal(f"[^{re.escape(separator)}]+")
        rows = build_query(
            f"""select item, trim(both {sql.quote_literal(_PADDING)} from part) as segment
            from (select item, explode(regexp_extract_all(segment, {pattern}, 0)) as part
                from $rows)""",
            rows=rows,
        )
    return build_query("select distinct item, segment from $rows where segment <> ''", rows=rows)


def is_single_valued(executor: Executor, segments: Relation) -> bool:
    """Return whether no item has several rows in `segments`."""
    repeats = "select 1 from $rows group by item having count(*) > 1 limit 1"
    return not executor.collect_rows(build_query(repeats, rows=segments))


def find_unsplit_cell(executor: Executor, segments: Relation) -> str | None:
    """Return a value that looks like several, such as `Action|Comedy`, if there is one."""
    is_list = sql.match_pattern("segment", r".*\|.*|\[.*[, ].*\]")
    cells = build_query(f"select min(segment) as cell from $rows where {is_list}", rows=segments)
    return executor.collect_row(cells)["cell"]
