"""Declaration, parsing and validation of options."""

import difflib
import unicodedata
from collections.abc import Callable, Mapping
from typing import Annotated, Any, ClassVar, Literal, Self, get_args, get_origin

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    model_validator,
)

from recblend.errors import InputError


def suggest_choice(value: str, choices: Any) -> str:
    """Return a sentence that names the closest of `choices` to `value`, or else all of them."""
    matches = difflib.get_close_matches(value, list(choices), n=1)
    return f"Did you mean '{matches[0]}'?" if matches else f"Choose from: {', '.join(choices)}."


def build_choice_validator(choices: Any) -> Callable[[str], str]:
    """Return a case-insensitive validator for `choices`."""

    def validate_choice(value: str) -> str:
        value = value.strip().lower()
        if value not in choices:
            raise ValueError(f"'{value}' is not known. {suggest_choice(value, choices)}")
        return value

    return validate_choice


def normalize_name(name: str) -> str:
    """Normalize a model's name to NFC, since macOS's file names are NFD."""
    return unicodedata.normalize("NFC", name)


def parse_list(value: Any) -> Any:
    """Parse `a,b`, a single integer or a NumPy array as a list."""
    if isinstance(value, str):
        return [part.strip() for part in value.split(",") if part.strip()]
    value = value.tolist() if hasattr(value, "tolist") else value  # a NumPy scalar or array
    return [value] if isinstance(value, int) else value


def parse_mapping(value: Any) -> Any:
    """Parse `a=1,b=2` as a mapping."""
    if not isinstance(value, str):
        return value
    mapping: dict[str, str] = {}
    for part in parse_list(value):
        name, equals, text = (token.strip() for token in part.partition("="))
        if not equals or name in mapping:
            raise ValueError(f"write NAME=VALUE once for each name, as in a=2,b=1, not '{value}'")
        mapping[name] = text
    return mapping


CaseInsensitive = BeforeValidator(
    lambda value: value.strip().lower() if isinstance(value, str) else value
)
CommaSeparated = BeforeValidator(parse_list)
Name = Annotated[str, AfterValidator(normalize_name)]
Fraction = Annotated[float, Field(ge=0, le=1)]


def declare_option(
    default: Any,
    description: str,
    metavar: str | None = None,
    *,
    repeatable: bool = False,
    **constraints: Any,
) -> Any:
    """Declare an option. `...` as the default makes it required."""
    extra: Any = {"metavar": metavar, "repeatable": repeatable}
    return Field(default, description=description, json_schema_extra=extra, **constraints)


class Options(BaseModel):
    """Validated, immutable options. `--help` lists a class's own options under its `heading`."""

    heading: ClassVar[str] = "Options"

    model_config = ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, defer_build=True, validate_default=True
    )

    @model_validator(mode="before")
    @classmethod
    def _normalize_keys(cls, raw_options: Any) -> Any:
        if not isinstance(raw_options, Mapping):
            return raw_options
        fields = {to_flag_name(name): name for name in cls.model_fields}
        for key in raw_options:
            if to_flag_name(key) not in fields:
                raise ValueError(
                    f"Unknown option '{key}'. {suggest_choice(to_flag_name(key), fields)}"
                )
        return {
            fields[to_flag_name(key)]: value
            for key, value in raw_options.items()
            if value is not None
        }

    @classmethod
    def parse(cls, raw_options: Mapping[str, Any]) -> Self:
        """Validate `raw_options`, or raise an `InputError` with a line for each error."""
        try:
            return cls.model_validate(raw_options)
        except ValidationError as error:
            raise InputError("\n".join(map(_format_error, error.errors()[:5]))) from None


def list_choices(annotation: Any) -> list[str]:
    """Return the values of every `Literal` in a type annotation."""
    if get_origin(annotation) is Literal:
        return list(get_args(annotation))
    return [choice for argument in get_args(annotation) for choice in list_choices(argument)]


def to_flag_name(key: Any) -> str:
    """Return the spelling of an option in flags and recipes."""
    return str(key).strip().lower().replace("_", "-").removesuffix("-")


def _format_error(error: Any) -> str:
    first, *rest = [str(part) for part in error["loc"] if part != "[key]"] or [""]
    location = " ".join([to_flag_name(first), *rest])
    if error["type"] == "missing":
        return f"The option '{location}' is required."
    if error["type"] == "value_error":
        return f"{location}: {error['ctx']['error']}".removeprefix(": ")
    value = error["input"]
    actual = f", not {value!r:.60}" if isinstance(value, str | int | float) else ""
    return f"{location}: {error['msg'].replace('Input should', 'should')}{actual}."
