"""SQL that formats each row of a table as one JSON object."""

import json
from collections.abc import Sequence

import pyarrow as pa

from recblend import sql
from recblend.backends import types


def format_line(values: Sequence[str], schema: pa.Schema) -> str:
    """Return SQL for a row's object, with the schema's names as its keys."""
    members = []
    for value, field in zip(values, schema, strict=True):
        key = sql.quote_literal(f"{json.dumps(field.name, ensure_ascii=False)}:")
        members.append(f"{key} || {_format_value(value, field.type)}")
    return "'{' || " + " || ',' || ".join(members) + " || '}'"


def _format_value(value: str, data_type: pa.DataType) -> str:
    text = f"cast({value} as string)"
    if types.is_list(data_type):
        element = _format_value("element", data_type.value_type)
        elements = f"array_join(transform({value}, lambda element: {element}), ',')"
        text = f"if({value} is null, null, '[' || coalesce({elements}, '') || ']')"
    elif pa.types.is_floating(data_type):  # JSON has no NaN or infinity
        text = f"if(abs({value}) < cast('Infinity' as double), {text}, null)"
    elif not (types.is_number(data_type) or pa.types.is_boolean(data_type)):
        # Spark's `to_json` takes no single string, so the string is encoded in an array.
        array = f"cast(to_json(array({text})) as string)"
        text = f"substr({array}, 2, length({array}) - 2)"
    return f"coalesce({text}, 'null')"
