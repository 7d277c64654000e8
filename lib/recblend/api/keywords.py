"""The link between a public function's keywords and its option model."""

import functools
import inspect
import re
import textwrap
from collections.abc import Callable
from typing import ParamSpec, TypeVar

from recblend.config.base import Options, list_choices, suggest_choice, to_flag_name
from recblend.config.methods import METHODS
from recblend.errors import InputError, RecblendError

P = ParamSpec("P")
R = TypeVar("R")

#: The parameters that several functions have and no option model declares.
_SHARED_DESCRIPTIONS = {
    "tables": "The models' tables by name, best model first; a list of paths; or one table with "
    "a model column.",
    "log": "The interaction log.",
    "on_summary": "Called with the summary, the dictionary that the command prints as JSON.",
}
#: Patterns of the string values that follow a flag in a message, other than `Literal` choices.
_STRING_VALUES = {
    "columns": r"[^\s,=]*[,=]\S*[^\s.,;)]",
    "lower_is_better": r"\S*[^\s.,]",
    "method": "|".join(METHODS),
}
#: A number, or a placeholder such as COLUMN.
_UNQUOTED_VALUE = r"\d+(?:\.\d+)?(?:e-?\d+)?|[A-Z]{2,}"


def bind_options(
    model: type[Options], **descriptions: str
) -> Callable[[Callable[P, R]], Callable[P, R]]:
    """Document a function's parameters from `model`, and make its errors name keywords.

    `descriptions` are for the parameters that `model` does not declare.
    """

    def decorate(function: Callable[P, R]) -> Callable[P, R]:
        names = [name for name in inspect.signature(function).parameters if name != "self"]

        @functools.wraps(function)
        def call(*args: P.args, **kwargs: P.kwargs) -> R:
            for name in kwargs:
                if name not in names:
                    raise InputError(f"Unknown option '{name}'. {suggest_choice(name, names)}")
            try:
                return function(*args, **kwargs)
            except RecblendError as error:
                error.args = (replace_flags(str(error), model),)
                raise

        overrides = _SHARED_DESCRIPTIONS | descriptions
        lines = [
            f"{name}: {overrides.get(name) or _describe_option(model, name)}" for name in names
        ]
        arguments = "\n".join(
            textwrap.fill(line, 96, initial_indent=" " * 4, subsequent_indent=" " * 8)
            for line in lines
        )
        text, heading, example = (inspect.getdoc(function) or "").partition("\n\nExample:")
        call.__doc__ = f"{text}\n\nArgs:\n{arguments}{heading}{example}"
        return call

    return decorate


def replace_flags(text: str, model: type[Options]) -> str:
    """Spell the flags of `model` in `text` as keywords: `--by time` becomes `by="time"`."""
    for name, field in model.model_fields.items():
        flag = to_flag_name(name)
        # A validation error starts with the option's name, without leading dashes.
        text = re.sub(rf"^{flag}(?=( \S+)*?:)", name, text, flags=re.MULTILINE)
        start = rf"(?<![^\s(])--{flag}(?![\w-])"
        if field.annotation is bool:
            text = re.sub(start, f"{name}=True", text)
            continue
        choices = map(re.escape, list_choices(field.annotation))
        if string := _STRING_VALUES.get(name) or "|".join(choices):
            text = re.sub(rf"{start} ({string})(?![\w-])", rf'{name}="\1"', text)
        text = re.sub(rf"{start}(?: ({_UNQUOTED_VALUE})\b)?", rf"{name}=\1", text)
    return re.sub(r"(?<= )--config\b", "blend=", text)


def _describe_option(model: type[Options], name: str) -> str:
    field = model.model_fields[name]
    description = replace_flags(str(field.description), model)
    if field.is_required() or field.annotation is bool or field.default in (None, [], {}):
        return description
    return f"{description} Default: {field.default!r}."
