"""Parsing of YAML recipes, and merging of flags into them."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import PurePosixPath
from typing import Any, BinaryIO

from recblend.config import limits
from recblend.config.base import normalize_name, to_flag_name
from recblend.config.ensemble import BlendOptions
from recblend.config.tables import Input, normalize_inputs, overlay_columns
from recblend.config.windows import remove_placeholders
from recblend.errors import InputError


def parse_recipe(path: str, file: BinaryIO) -> dict[str, Any]:
    """Parse a recipe. Values stay strings until their option's type applies, so 007 is not 7."""
    from ruamel.yaml import YAML, events
    from ruamel.yaml.error import YAMLError

    data = file.read(limits.RECIPE_BYTES + 1)
    if len(data) > limits.RECIPE_BYTES:
        raise InputError(f"The recipe {path} is over the limit of {limits.RECIPE_BYTES:,} bytes.")
    try:
        depth = 0
        for event in YAML(typ="base").parse(data):
            depth += isinstance(event, events.CollectionStartEvent)
            depth -= isinstance(event, events.CollectionEndEvent)
            if depth > limits.RECIPE_NESTING:
                raise InputError(f"The recipe {path} nests over {limits.RECIPE_NESTING} deep.")
        recipe = YAML(typ="base").load(data)
    except YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        cause = f"line {mark.line + 1}: {vars(error)['problem']}" if mark else "save it as UTF-8"
        raise InputError(f"The recipe {path} is not valid YAML: {cause}.") from None
    if not isinstance(recipe, dict):
        raise InputError(f"The recipe {path} should hold `option: value` lines.")
    if duplicates := [
        key for key, count in Counter(map(to_flag_name, recipe)).items() if count > 1
    ]:
        raise InputError(f"The recipe {path} sets '{duplicates[0]}' twice.")
    return {
        to_flag_name(key): value for key, value in recipe.items() if value not in ("", "~", "null")
    }


def merge_options(recipe: Mapping[str, Any], flags: Mapping[str, Any]) -> dict[str, Any]:
    """Override `recipe` with `flags`. An input named in both keeps its stored options and index."""
    flags = {to_flag_name(key): value for key, value in flags.items() if value is not None}
    merged = {**recipe, **flags}
    if "weights" in flags and "weights" in recipe:
        merged["weights"] = _parse_weights(recipe) | _parse_weights(flags)
    if "columns" in flags and recipe.get("columns"):
        merged["columns"] = overlay_columns(recipe["columns"], flags["columns"])
    if "blend-version" in recipe and "depth" not in flags:
        merged["depth-is-tuned"] = True
        if "k" in flags:
            merged["depth"] = _extend_tuned_depth(recipe, flags["k"])
    if "inputs" not in merged:
        return merged
    inputs = _name_inputs(merged["inputs"])
    if "inputs" in flags and "inputs" in recipe:
        stored_inputs = {entry["name"]: entry for entry in _name_inputs(recipe["inputs"])}
        indices = {name: index for index, name in enumerate(stored_inputs)}
        inputs = [stored_inputs.get(entry["name"], {}) | {"path": None} | entry for entry in inputs]
        inputs.sort(key=lambda entry: indices.get(entry["name"], len(indices)))
    elif "blend-version" in recipe and not all(
        "path" in entry or "table" in entry for entry in inputs
    ):
        raise InputError("A tuned blend holds no paths. Give its models as NAME=PATH.")
    return merged | {"inputs": inputs}


def _parse_weights(options: Mapping[str, Any]) -> dict[str, float]:
    return BlendOptions.parse({"weights": options["weights"]}).weights


def _extend_tuned_depth(recipe: Mapping[str, Any], k: Any) -> int | None:
    """Raise the tuned depth to a larger `k`, or models of weight 0 would fill the last ranks."""
    tuned = BlendOptions.parse({key: recipe.get(key) for key in ("k", "depth")})
    requested_k = BlendOptions.parse({"k": k}).k
    return max(tuned.depth, requested_k) if tuned.depth and requested_k > tuned.k else tuned.depth


def _name_inputs(raw_inputs: Any) -> list[dict[str, Any]]:
    entries = normalize_inputs(raw_inputs)
    if not all(
        isinstance(entry, dict) and isinstance(entry.get("name", ""), str) for entry in entries
    ):
        raise InputError("inputs: each should be PATH, NAME=PATH, or a mapping with a path.")
    entries = [{to_flag_name(key): value for key, value in entry.items()} for entry in entries]
    unnamed = [entry for entry in entries if not entry.get("name")]
    paths = [Input.parse(entry).path or "" for entry in unnamed]
    for entry, name in zip(unnamed, derive_model_names(paths), strict=True):
        entry["name"] = name
    return [entry | {"name": normalize_name(entry["name"])} for entry in entries]


def derive_model_names(paths: Sequence[str]) -> list[str]:
    """Name each path by its stem or, if stems collide, by the nearest directory that differs."""
    candidates_by_path = []
    for path in paths:
        path = re.sub(r"@v\d+$", "", path.removeprefix("table:"))
        path = remove_placeholders(path)
        parts = [part for part in PurePosixPath(path).parts if not re.search(r"[=*?]|^/$", part)]
        *directories, last = parts or ["input"]
        stem = re.sub(r"(\.[A-Za-z]+)?(\.gz|\.bz2)?$", "", last, count=1) or last
        candidates_by_path.append(
            [last if path == last and f"table:{path}" in paths else stem, *directories[::-1]]
        )
    names = []
    for candidates in candidates_by_path:
        collisions = [
            other
            for other in candidates_by_path
            if other is not candidates and other[0] == candidates[0]
        ]
        unique_parts = (
            part
            for level, part in enumerate(candidates)
            if all(other[level : level + 1] != [part] for other in collisions)
        )
        names.append(next(unique_parts, candidates[0]))
    return names
