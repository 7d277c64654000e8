"""Flags and help, generated from the option models. No engine is imported for them."""

import inspect
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import click
from pydantic.fields import FieldInfo

from recblend import __version__
from recblend.config import recipe
from recblend.config.base import Options, list_choices, to_flag_name
from recblend.config.commands import COMMANDS, Command
from recblend.errors import InputError

SINGLE_INPUT = ("negatives", "retrieve", "split")
_ENGINE_OPTIONS = ("engine", "master", "conf", "comet", "verbose")
_LAST_HEADINGS = ("Rules", "The quality gate", "Writing", "Reading tables", "Running")


class _Flag(click.Option):
    """A flag only collects text. The option's declaration validates it, as it does in recipes."""

    def __init__(self, name: str, field: FieldInfo, heading: str) -> None:
        flag, default = to_flag_name(name), field.default
        extra: Any = field.json_schema_extra
        self.heading, self.repeatable = heading, extra["repeatable"]
        if field.annotation is bool:
            super().__init__([f"--{flag}/--no-{flag}", name], help=field.description)
            return
        default = ",".join(map(str, default)) if isinstance(default, list) else default
        note = f"  [default: {default}]" if default or default == 0 else ""
        note = (
            "  [required]" if field.is_required() else "  [repeatable]" if self.repeatable else note
        )
        super().__init__(
            [f"-{flag}", f"--{flag}", name] if len(flag) == 1 else [f"--{flag}", name],
            help=f"{field.description}{note}",
            metavar=extra["metavar"] or "|".join(list_choices(field.annotation)),
            multiple=True,
        )


class _Command(click.Command):
    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        groups = defaultdict(list)
        for param in self.get_params(ctx):
            if record := isinstance(param, click.Option) and param.get_help_record(ctx):
                groups[getattr(param, "heading", "Running")].append(record)
        for heading in [*(name for name in groups if name not in _LAST_HEADINGS), *_LAST_HEADINGS]:
            if groups[heading]:
                with formatter.section(heading):
                    formatter.write_dl(groups[heading])


def _get_heading(model: type[Options], name: str) -> str:
    """Return the heading of the class that declares an option."""
    owner: Any = next(base for base in model.__mro__ if name in inspect.get_annotations(base))
    return str(owner.heading)


def _collect_flags(context: click.Context, values: dict[str, Any]) -> dict[str, Any]:
    """Return the flags on the command line. A flag that is not repeatable may occur once."""
    flags = {}
    for param in context.command.params:
        name = param.name or ""
        if (
            values.get(name, ()) != ()  # click 8.1 reports absent arguments as given
            and context.get_parameter_source(name) == click.core.ParameterSource.COMMANDLINE
        ):
            value = values[name]
            if name == "inputs" or getattr(param, "repeatable", False):
                value = list(value)
            elif isinstance(value, tuple):
                if len(value) > 1:
                    expected = (
                        "one list with commas" if ",..." in str(param.metavar) else "one value"
                    )
                    raise InputError(
                        f"{param.opts[0]} takes {expected}, and was given {len(value)} times."
                    )
                (value,) = value
            flags[name] = value
    return flags


def _build_command(name: str, model: type[Command]) -> click.Command:
    @click.pass_context
    def collect(context: click.Context, /, **values: Any) -> tuple[str, dict[str, Any]]:
        return name, _collect_flags(context, values)

    fields = sorted(model.model_fields.items(), key=lambda field: not field[1].is_required())
    params = [
        click.Argument(
            ["inputs"], nargs=-1, metavar="PATH" if name in SINGLE_INPUT else "[NAME=]PATH..."
        ),
        click.Option(
            ["--config"], metavar="FILE", multiple=True, help="A YAML recipe; flags override it."
        ),
        *(
            _Flag(key, field, _get_heading(model, key))
            for key, field in fields
            if field.description
        ),
    ]
    return _Command(name, callback=collect, params=params, help=model.__doc__)


@click.group(
    commands=[_build_command(name, model) for name, model in COMMANDS.items()],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(__version__)
def recblend() -> None:
    """Blend, evaluate and tune recommender top-N tables, and draw negative samples."""


def _read_config(name: str, path: str, flags: dict[str, Any]) -> dict[str, Any]:
    """Read `--config`. Only the flags select the engine that resolves its path."""
    from recblend.backends import selection
    from recblend.cli.running import build_backend_request
    from recblend.storage import recipes

    engine_options = Command.parse(
        {key: value for key, value in flags.items() if key in _ENGINE_OPTIONS}
    )
    request = replace(
        build_backend_request(name, engine_options), creates_delta=flags.get("format") == "delta"
    )
    return recipes.read_recipe(path, selection.resolve_recipe_path(request, path))


def parse_arguments(arguments: Sequence[str]) -> tuple[str, Command] | None:
    """Return the command's name and options, or None after `--help` or `--version`."""
    try:
        parsed = recblend.main(list(arguments), "recblend", standalone_mode=False)
    except click.ClickException as error:
        raise InputError(error.format_message()) from None
    if isinstance(parsed, int):
        return None
    name, flags = parsed
    stored = {}
    if config := flags.pop("config", None):
        stored = _read_config(name, config, flags)
    options = COMMANDS[name].parse(recipe.merge_options(stored, flags))
    has_lists = options.inputs or getattr(options, "retrieve", None)
    if not has_lists or (name in SINGLE_INPUT and len(options.inputs) > 1):
        expected = "one interaction log" if name in SINGLE_INPUT else "the models' tables"
        raise InputError(f"Give {expected} as input. See `recblend {name} --help`.")
    return name, options
