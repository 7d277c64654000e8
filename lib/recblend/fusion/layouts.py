"""A blend's rows in the requested layout, under the first input's column names."""

import pyarrow as pa

from recblend.backends.protocols import ResultRows
from recblend.fusion.blend import Blend
from recblend.plan import Relation, build_query
from recblend.tables.table import Table, build_output_schema


def apply_layout(blend: Blend, top: Relation, first_input: Table) -> ResultRows:
    """Return the output. `top` has `blend.columns`."""
    layout = blend.options.layout
    user, item = first_input.get_field("user"), first_input.get_field("item")
    if layout == "pairs":
        pairs = build_query("select user, item, rank from $top", top=top)
        return ResultRows(pairs, build_output_schema([user, item]), order=(0, 2), sort_only_count=1)
    if layout == "list":
        rows = build_query(
            "select user, list_in_order(item, rank) as items from $top group by user", top=top
        )
        items = pa.field(first_input.names.get("items", item.name), pa.list_(item.type))
        return ResultRows(rows, build_output_schema([user, items]))
    fields = [user, item, ("rank", pa.int32()), ("score", pa.float64()), ("votes", pa.int32())]
    for model in blend.models if blend.explain_columns else ():
        fields += [(f"{model.name}_rank", pa.int32()), (f"{model.name}_points", pa.float64())]
    if "rule" in blend.columns:
        fields += [("rule", pa.string()), ("rank_before_rules", pa.int32())]
    return ResultRows(top, build_output_schema(fields), order=(0, 2))
