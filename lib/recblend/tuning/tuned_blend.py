"""A tuned blend, and its recipe file."""

import io
import os
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from recblend.config.base import to_flag_name
from recblend.config.ensemble import BlendOptions
from recblend.errors import InputError
from recblend.storage import paths, recipes, staging

_HEADING = """\
# A blend from `recblend tune`. Apply it with:
#   recblend ensemble --config THIS_FILE NAME=PATH... --output PATH
"""
_STORED_SUMMARY_KEYS = (
    "metric",
    "users",
    "verdict",
    "choice",
    "cross_validated",
    "best_single",
    "equal_weights",
)


@dataclass(frozen=True, repr=False)
class TunedBlend:
    """The result of tuning. Pass it to `ensemble`, or `save` it for `ensemble --config`."""

    #: The options of `ensemble` that make this blend.
    options: Mapping[str, Any]
    #: What `recblend tune --json` prints. After `load`, only the keys that the recipe stores.
    summary: Mapping[str, Any]

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> "TunedBlend":
        """Read what `save` or `recblend tune` wrote, from a local file or an `s3://` URL."""
        stored = _to_keywords(recipes.read_recipe(os.fspath(path)))
        if "blend_version" not in stored:
            raise InputError(f"The recipe {path} is not a tuned blend: it has no blend-version.")
        keys = stored.keys() & BlendOptions.model_fields.keys()
        blend = BlendOptions.parse({key: stored[key] for key in keys})
        options = stored | {key: getattr(blend, key) for key in keys | {"method", "weights"}}
        if blend.reranker:
            options["reranker"] = {key: value for key, value in blend.reranker if value != {}}
        options.pop("tuning", None)
        return cls(options, _parse_numbers(_to_keywords(blend.tuning)))

    def __repr__(self) -> str:
        values = {
            key: self.options[key]
            for key in ("method", "depth", "k", "weights")
            if key in self.options
        }
        values |= {
            key: self.summary[key]
            for key in ("metric", "cross_validated", "verdict")
            if key in self.summary
        }
        fields = ", ".join(f"{key}={value!r}" for key, value in _round_floats(values).items())
        return f"TunedBlend({fields})"

    @property
    def method(self) -> str:
        """The blend method."""
        return str(self.options["method"])

    @property
    def weights(self) -> dict[str, float]:
        """Each model's weight; 0 for one that the blend does not need."""
        return dict(self.options["weights"])

    def to_yaml(self) -> str:
        """Return the text of the recipe."""
        from ruamel.yaml import YAML

        recipe = {
            to_flag_name(key): _apply_yaml_style(value) for key, value in self.options.items()
        }
        recipe["tuning"] = {
            to_flag_name(key): _round_floats(self.summary[key])
            for key in _STORED_SUMMARY_KEYS
            if key in self.summary
        }
        if "reranker" in recipe:  # last, because it is long
            recipe["reranker"] = recipe.pop("reranker")
        text = io.StringIO()
        YAML().dump(recipe, text)
        return _HEADING + text.getvalue()

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the recipe to a local file or an `s3://` URL."""
        with staging.open_stage(paths.locate_without_spark(os.fspath(path))) as stage:
            (stage.directory / "recipe").write_text(self.to_yaml())
            stage.publish(stage.directory / "recipe", replace=True)


def _to_keywords(mapping: Mapping[str, Any]) -> dict[str, Any]:
    return {key.replace("-", "_"): value for key, value in mapping.items()}


def _parse_numbers(value: Any) -> Any:
    """Convert the numerals of a stored summary. A model's `name` stays a string."""
    if isinstance(value, dict):
        return {key: text if key == "name" else _parse_numbers(text) for key, text in value.items()}
    with suppress(TypeError, ValueError):
        return int(value) if str(value).isdecimal() else float(value)
    return value


def _apply_yaml_style(value: Any) -> Any:
    from ruamel.yaml.comments import CommentedSeq
    from ruamel.yaml.scalarstring import LiteralScalarString

    if isinstance(value, str) and value.endswith("\n"):
        return LiteralScalarString(value)
    if isinstance(value, dict):
        return {key: _apply_yaml_style(element) for key, element in value.items()}
    if isinstance(value, list):
        value = CommentedSeq(value)
        value.fa.set_flow_style()
    return value


def _round_floats(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _round_floats(element) for key, element in value.items()}
    return round(value, 5) if isinstance(value, float) else value
