"""SQL literals and expressions. Text from a user enters a plan through `quote_literal` alone."""

import re
from collections.abc import Iterable, Sequence

#: A string literal, as `text` writes it.
LITERAL = r"'(?:[^']|'')*'"


def quote_literal(value: str) -> str:
    """A string literal."""
    return "'" + value.replace("'", "''") + "'"


def format_double(value: float) -> str:
    """A literal that both engines read as a double, and not as a decimal."""
    digits = repr(float(value))
    return f"({digits})" if "e" in digits else f"({digits}e0)"


def format_bigint(value: int) -> str:
    """A 64-bit integer literal. A hash depends on its arguments' types."""
    return f"cast('{value}' as bigint)"


def build_array(values: Iterable[str]) -> str:
    """An array of expressions. `try_element_at` counts its places from 1."""
    return f"array({', '.join(values)})"


def select_by_index(index: str, choices: Sequence[str]) -> str:
    """The choice at an index that counts from 0, or null past the last."""
    cases = " ".join(
        f"when {choice_index} then {choice}" for choice_index, choice in enumerate(choices)
    )
    return f"case {index} {cases} end"


def divide_or_zero(above: str, below: str) -> str:
    """A quotient that is 0 where the divisor is 0 or null."""
    return f"if({below} > 0, ({above}) / ({below}), 0e0)"


def match_pattern(value: str, pattern: str) -> str:
    """Whether the whole of a value fits a regular expression."""
    whole = rf"(?s)^(?:{pattern})\z"
    return f"regexp_like({value}, {quote_literal(whole)})"


def uses_columns(formula: str, *names: str) -> bool:
    """Whether a formula uses any of these columns."""
    return re.search(rf"\b({'|'.join(names)})\b", formula) is not None
