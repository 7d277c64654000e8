"""Matching a table's columns to roles, by standard names or by those in `--columns`."""

import re
import unicodedata
from collections.abc import Mapping, Sequence
from functools import lru_cache

from recblend.config.tables import NO_COLUMN
from recblend.errors import InputError

_USERS = "user customer visitor session client member account profile query".split()  # noqa: SIM905
_ITEMS = "item movie article product artist track song book video content doc news business"
_LISTS = "recommendations recs reclist predictions prediction predicted preds candidates"
_LISTS += " recommendeditems predicteditems topk topitems impressions"


def _add_suffixes(words: Sequence[str], *suffixes: str) -> list[str]:
    return [word + suffix for word in words for suffix in suffixes]


STANDARD_NAMES = {
    "user": [*_add_suffixes(_USERS, "", "id", "idx"), "uid", "qid", "sessiontype", "reviewerid"],
    "item": [*_add_suffixes(_ITEMS.split(), "", "id", "idx"), "iid", "aid", "sku", "asin", "isbn"],
    "items": [*_add_suffixes(_ITEMS.split(), "s", "ids", "list", "idlist"), *_LISTS.split()],
    "score": ["score", "scores", "prediction", "pred", "predictedscore", "probability"],
    "rank": ["rank", "ranks", "ranking", "position"],
    "label": ["label", "labels", "relevance"],
    "rating": ["rating", "ratings"],
    "grade": [],
    "time": ["timestamp", "timestamps", "time", "ts", "date", "datetime", "eventtime", "tdat"],
    "model": ["model", "modelname"],
    "segment": ["segment", "group", "cohort"],
    "boost": ["boost", "boosts"],
    "title": ["title"],
}
#: Names that apply only in a table that has none of the role's standard names.
_FALLBACK_NAMES = {
    "user": _add_suffixes(["playlist", "topic"], "", "id"),
    "item": [*_add_suffixes(["corpus", "document"], "", "id"), "docno"],
    "items": ["labels"],
    "score": ["relevance"],
    "rating": ["weight"],
    "title": ["name", "prodname", *_add_suffixes(_ITEMS.split(), "title", "name")],
}


@lru_cache(maxsize=1024)
def normalize_column_name(name: str) -> str:
    """Strip letter case, punctuation, a unit in brackets and RecBole's `:token` from a name."""
    name = unicodedata.normalize("NFKC", name).casefold().strip()
    return re.sub(r":(token|float)(_seq)?$|\(.*\)$|[\W_]", "", name)


def is_index(name: str) -> bool:
    """Return whether this is the row number that pandas saves, or an empty column."""
    return bool(re.fullmatch(r"|_c\d+|Unnamed: \d+|__index_level_\d+__", name))


def match_columns(role: str, header: Sequence[str], requested_name: str | None = None) -> list[str]:
    """Return the columns called `requested_name`, or without one, by a standard name for `role`."""
    if requested_name in header:
        return [name for name in header if name == requested_name]
    if requested_name is not None:
        return _match_names(header, [normalize_column_name(requested_name)])
    matches = _match_names(header, STANDARD_NAMES.get(role, []))
    return matches or _match_names(header, _FALLBACK_NAMES.get(role, []))


def _match_names(header: Sequence[str], normalized_names: Sequence[str]) -> list[str]:
    return [name for name in header if name and normalize_column_name(name) in normalized_names]


def find_candidate_columns(
    header: Sequence[str], role: str, named_columns: Mapping[str, str], nested: Sequence[str] = ()
) -> list[str]:
    """Return the columns that could have `role`. `nested` fields count only if named.

    A name in `named_columns` applies to the tables that have it. Others use the standard names.
    """
    if named_columns.get(role) == NO_COLUMN:
        return []
    all_names = list(dict.fromkeys([*header, *nested]))
    matches = {
        other_role: match_columns(other_role, all_names, name)
        for other_role, name in named_columns.items()
        if name != NO_COLUMN
    }
    assigned = {name for names in matches.values() for name in names}
    return matches.get(role) or match_columns(
        role, [name for name in header if name not in assigned]
    )


def find_column(
    table_name: str,
    header: Sequence[str],
    role: str,
    named_columns: Mapping[str, str],
    nested: Sequence[str] = (),
    prefix: str = "",
) -> str | None:
    """Return the column for `role`, if any. Raise if several match. See `Source.prefix`."""
    candidates = find_candidate_columns(header, role, named_columns, nested)
    if len(candidates) > 1 and role != "title":  # a title is only shown, so the first will do
        raise InputError(
            f"{table_name} has {len(candidates)} columns that could be the {role}: "
            f"{', '.join(candidates)}. "
            + format_remedy(role, candidates[0], named_columns, prefix or table_name)
        )
    return candidates[0] if candidates else None


def format_remedy(role: str, example: str, named_columns: Mapping[str, str], prefix: str) -> str:
    """Return the sentence that says how to name a column, for all tables or for `prefix`."""
    per_table = f"for this table alone with --columns {prefix}.{role}={example}"
    if role in named_columns:
        return f"Name it {per_table}, or in a recipe: `columns: {{{role}: {example}}}`."
    return f"Name it with --columns {role}={example}, or {per_table}."


def format_columns(header: Sequence[str]) -> str:
    """Return the sentence that shows a table's columns."""
    return f"Its columns are: {', '.join(header[:40])}."
