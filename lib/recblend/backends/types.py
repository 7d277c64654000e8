"""Functions on Arrow types, which describe the tables of both engines."""

import pyarrow as pa

_SIGNED_TYPES = {8: pa.int16(), 16: pa.int32(), 32: pa.int64(), 64: pa.decimal128(20, 0)}
_SQL_INTEGER_TYPES = {8: "tinyint", 16: "smallint", 32: "int", 64: "bigint"}


def is_text(data_type: pa.DataType) -> bool:
    """Whether values of this type are strings."""
    return data_type in (pa.string(), pa.large_string(), pa.string_view())


def is_list(data_type: pa.DataType) -> bool:
    """Whether values of this type are arrays."""
    return isinstance(data_type, pa.ListType | pa.LargeListType | pa.FixedSizeListType)


def is_number(data_type: pa.DataType) -> bool:
    """Whether values of this type are integers, decimals or floats."""
    return (
        pa.types.is_integer(data_type)
        or pa.types.is_decimal(data_type)
        or pa.types.is_floating(data_type)
    )


def normalize_type(data_type: pa.DataType) -> pa.DataType:
    """Remove dictionary encoding and other details of the memory layout from `data_type`."""
    if pa.types.is_dictionary(data_type):
        return normalize_type(data_type.value_type)
    if is_list(data_type):
        return pa.list_(normalize_type(data_type.value_type))
    if pa.types.is_struct(data_type):
        return pa.struct([(field.name, normalize_type(field.type)) for field in data_type])
    return pa.string() if is_text(data_type) else data_type


def normalize_schema(schema: pa.Schema) -> pa.Schema:
    """Normalize each field's type, and drop nullability and metadata."""
    return pa.schema([(field.name, normalize_type(field.type)) for field in schema])


def to_portable_type(data_type: pa.DataType) -> pa.DataType:
    """Return the nearest type that Spark and Delta also support."""
    if is_list(data_type):
        return pa.list_(to_portable_type(data_type.value_type))
    if pa.types.is_struct(data_type):
        return pa.struct([(field.name, to_portable_type(field.type)) for field in data_type])
    if pa.types.is_unsigned_integer(data_type):
        return _SIGNED_TYPES[data_type.bit_width]
    if pa.types.is_timestamp(data_type):
        return pa.timestamp("us", data_type.tz)
    if pa.types.is_date(data_type):
        return pa.date32()
    if pa.types.is_float16(data_type):
        return pa.float32()
    return pa.string() if data_type in (pa.uuid(), pa.null()) else data_type


def list_leaf_types(data_type: pa.DataType) -> list[pa.DataType]:
    """Return the scalar types inside an array, struct or map, or else `data_type` itself."""
    leaf_types = (
        leaf
        for index in range(data_type.num_fields)
        for leaf in list_leaf_types(data_type.field(index).type)
    )
    return list(leaf_types) or [data_type]


def is_portable(data_type: pa.DataType) -> bool:
    """Whether the engines preserve this type: not nested UUIDs, nor decimals over 38 digits."""
    is_too_precise = any(getattr(leaf, "precision", 0) > 38 for leaf in list_leaf_types(data_type))
    return not is_too_precise and (
        data_type == pa.uuid() or pa.uuid() not in list_leaf_types(data_type)
    )


def to_sql_type(data_type: pa.DataType) -> str:
    """Return the SQL type that holds values of `data_type` in a plan."""
    data_type = to_portable_type(data_type)
    if pa.types.is_integer(data_type):
        return _SQL_INTEGER_TYPES[data_type.bit_width]
    if pa.types.is_decimal(data_type):
        return f"decimal({data_type.precision}, {data_type.scale})"
    return {pa.date32(): "date", pa.bool_(): "boolean"}.get(
        data_type, str(data_type).partition("[")[0]
    )


def find_common_id_type(data_types: set[pa.DataType]) -> pa.DataType:
    """Return a type that holds ids of all `data_types`: string, unless all are numeric."""
    if len(data_types) == 1:
        return next(iter(data_types))
    if all(pa.types.is_integer(to_portable_type(data_type)) for data_type in data_types):
        return pa.int64()
    return pa.decimal128(38, 0) if all(map(is_number, data_types)) else pa.string()
