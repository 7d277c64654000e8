"""Write docs/reference.md from the source: `python docs/generate_reference.py`."""

import ast
import inspect
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import click

import recblend
from recblend.api import types
from recblend.cli import parsing

PAGE = Path(__file__).with_name("reference.md")
INTRODUCTION = """\
# Reference

Every flag of the commands, and every name of [the library](#the-library).
`python docs/generate_reference.py` writes this page from the source.

## Commands

A recipe's key is the flag without its leading dashes. A flag that is a switch also has a `--no-`
form, which overrides a recipe.
"""
_TYPE_DESCRIPTIONS = {"Table": "A path or an [in-memory table](commands.md#tables-in-memory)."}


def render_reference() -> str:
    """Return the text of the page."""
    return "\n".join([INTRODUCTION, *_render_commands(), *_render_library()])


def _render_commands() -> Iterator[str]:
    commands = parsing.recblend.commands
    rows = {name: list(_render_flags(command)) for name, command in commands.items()}
    shared = [row for row in rows["ensemble"] if all(row in other for other in rows.values())]
    header = "| Flag | Meaning |\n|---|---|\n"
    yield f"### Flags of every command\n\n{header}{''.join(shared)}"
    for name, command in commands.items():
        specific = "".join(row for row in rows[name] if row not in shared)
        yield f"### recblend {name}\n\n`recblend {name} [FLAGS] {command.params[0].metavar}`\n"
        yield f"{command.help}\n\n{header}{specific}"


def _render_flags(command: click.Command) -> Iterator[str]:
    for flag in command.params:
        if isinstance(flag, click.Option):
            usage = f"{flag.opts[0]} {flag.metavar or ''}".strip()
            cells = f"`{usage}`", " ".join(str(flag.help).split())
            yield "| {} | {} |\n".format(*(cell.replace("|", r"\|") for cell in cells))


def _render_library() -> Iterator[str]:
    yield f"## The library\n\n{str(inspect.getdoc(recblend)).partition(chr(10) * 2)[2]}\n"
    members = {name: getattr(recblend, name) for name in recblend.__all__}
    errors = [name for name in members if name.endswith("Error")]
    for name in sorted(members.keys() - errors, key=lambda name: (name[0].isupper(), name)):
        yield f"### recblend.{name}\n"
        yield from _render_member(name, members[name])
    yield "### Types\n\nThese aliases are in `recblend.api.types`.\n"
    yield "| Alias | Type |\n|---|---|"
    for name in inspect.get_annotations(types):
        if not name.startswith("_"):
            yield f"| `{name}` | {_TYPE_DESCRIPTIONS.get(name) or _format_alias(name)} |"
    yield "\n### Errors\n\n| Error | Exit code | Meaning |\n|---|---|---|"
    for name in errors:
        yield f"| `{name}` | {members[name].exit_code} | {members[name].__doc__} |"
    yield ""


def _format_alias(name: str) -> str:
    """Return an alias's definition as the source spells it."""
    nodes = ast.parse(inspect.getsource(types)).body
    (definition,) = (
        node.value
        for node in nodes
        if isinstance(node, ast.AnnAssign) and ast.unparse(node.target) == name
    )
    return f"`{ast.unparse(definition)}`".replace("|", r"\|")


def _render_member(name: str, member: Any) -> Iterator[str]:
    text, _, example = str(inspect.getdoc(member)).partition("\n\nExample:\n")
    yield text.partition("\n\nArgs:")[0] + "\n"
    if example:
        yield f"```python\n{inspect.cleandoc(example)}\n```\n"
    yield from _render_parameters(member.__init__ if inspect.isclass(member) else member)
    if inspect.isclass(member):
        for attribute, value in vars(member).items():
            is_method = inspect.isfunction(value) or isinstance(value, classmethod)
            if not attribute.startswith("_") and (is_method or isinstance(value, property)):
                call = _format_call(getattr(member, attribute)) if is_method else ""
                description = " ".join(str(value.__doc__).split())
                yield f"`{name}.{attribute}{call}`: {description}\n"


def _format_call(method: Any) -> str:
    return f"({', '.join(n for n in inspect.signature(method).parameters if n != 'self')})"


def _render_parameters(function: Any) -> Iterator[str]:
    """Render the `Args` of a function's docstring as a table, with the parameters' types."""
    arguments = str(inspect.getdoc(function)).partition("\n\nArgs:")[2].partition("\n\n")[0]
    if not arguments:
        return
    parameters = inspect.signature(function).parameters
    yield "| Parameter | Type | Meaning |\n|---|---|---|"
    for entry in re.split(r"\n {4}(?=\w)", arguments)[1:]:
        name, _, description = " ".join(entry.split()).partition(": ")
        annotation = parameters[name].annotation.removesuffix(" | None").replace("|", r"\|")
        label = f"`{name}=`" if parameters[name].kind.name == "KEYWORD_ONLY" else f"`{name}`"
        yield f"| {label} | `{annotation}` | {description} |"
    yield ""


if __name__ == "__main__":
    PAGE.write_text(render_reference(), "utf-8")
