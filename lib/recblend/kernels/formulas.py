"""Evaluate the SQL expressions that declare methods, combiners and metrics on NumPy arrays."""

import re
from collections.abc import Callable, Mapping
from functools import cache
from types import CodeType
from typing import Any

import numpy as np

_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "where": np.where,
    "greatest": np.maximum,
    "least": np.minimum,
    "pow": np.float_power,
    "ln": np.log,
    **{
        name: getattr(np, name)
        for name in ("abs", "ceil", "floor", "log2", "log10", "rint", "sqrt")
    },
}


def evaluate_formula(formula: str, variables: Mapping[str, Any]) -> Any:
    """Evaluate one of recblend's own formulas. No text of a user may be part of it.

    `variables` holds the columns and any aggregate functions that the formula names.
    """
    # SQL computes only the chosen branch of an `if`. Here the other one may divide by 0.
    with np.errstate(all="ignore"):
        return eval(_compile_formula(formula), {"__builtins__": {}, **_FUNCTIONS}, variables)


@cache
def _compile_formula(formula: str) -> CodeType:
    """Apart from `if` and `=`, the formulas are valid Python."""
    return compile(re.sub(r"\bif\(", "where(", formula).replace(" = ", " == "), formula, "eval")


class LazyColumns(dict[str, Any]):
    """Variables of formulas, each computed when a formula first uses it.

    A definition must not refer to this object, or its arrays would wait for the garbage collector.
    """

    def __init__(self, definitions: Mapping[str, str | Callable[[], Any]], **values: Any) -> None:
        super().__init__(values)
        self._definitions = definitions

    def __missing__(self, name: str) -> Any:
        definition = self._definitions[name]
        if isinstance(definition, str):
            self[name] = evaluate_formula(definition, self)
        else:
            self[name] = definition()
        return self[name]
