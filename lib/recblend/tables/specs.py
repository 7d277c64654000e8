"""The roles that each type of table requires and accepts."""

from collections.abc import Sequence
from dataclasses import dataclass

#: The prefix of the roles of capped columns.
ATTRIBUTE = "attribute"


@dataclass(frozen=True)
class TableSpec:
    """The roles of a table's columns, and how its rows are interpreted."""

    required: tuple[str, ...]
    optional: tuple[str, ...] = ()
    #: Whether each user's rows are a list, best first.
    is_ranked: bool = False
    #: Whether a `score` is a judgment of relevance.
    has_relevance: bool = False
    may_be_empty: bool = False
    #: Whether the table's other columns are kept too.
    keeps_all_columns: bool = False
    #: Pairs of a role and its column, where an option other than `--columns` names it.
    named_columns: tuple[tuple[str, str], ...] = ()

    @property
    def roles(self) -> tuple[str, ...]:
        """All roles, the required ones first."""
        return self.required + self.optional


MODEL = TableSpec(("user", "item"), ("rank", "score"), is_ranked=True)
FALLBACK = TableSpec(("item",), ("user", "rank", "score", "segment"), is_ranked=True)
TRUTH = TableSpec(("user", "item"), ("label", "grade"), has_relevance=True)
LOG = TableSpec(("user", "item"), ("label",))
RATED_LOG = TableSpec(("user", "item", "rating"), ("label",))
WHOLE_LOG = TableSpec(("user", "item"), keeps_all_columns=True)
TIMED_LOG = TableSpec(("user", "item", "time"), keeps_all_columns=True)
SEEN = TableSpec(("user", "item"), may_be_empty=True)
#: A log that is kept whole, for its times if it has any.
HISTORY = TableSpec(("user", "item"), may_be_empty=True, keeps_all_columns=True)
FEATURES = TableSpec((), ("user", "item"), keeps_all_columns=True)
EXCLUDE = TableSpec(("item",), ("user",), may_be_empty=True)
PINS = TableSpec(("item", "rank"), ("user",), may_be_empty=True)
BOOSTS = TableSpec(("item", "boost"), ("user",), may_be_empty=True)
USERS = TableSpec(("user",))
#: The users to serve, with the segment whose fallback each gets.
SEGMENTED_USERS = TableSpec(("user",), ("segment",))
CATALOG = TableSpec(("item",))
SEGMENTS = TableSpec(("user", "segment"))


def build_catalog_spec(column: str | None) -> TableSpec:
    """Return the spec of a catalog whose `column`, such as the brand, is each item's `segment`."""
    if not column:
        return CATALOG
    return TableSpec(("item", "segment"), named_columns=(("segment", column),))


def format_attribute_role(index: int) -> str:
    """Return the role of a catalog's capped column, whose cells are read as arrays of text."""
    return f"{ATTRIBUTE}{index}"


def build_capped_catalog_spec(columns: Sequence[str], *, has_title: bool) -> TableSpec:
    """Return the spec of a blend's catalog, with an attribute for each of `columns`."""
    named = {format_attribute_role(index): column for index, column in enumerate(columns)}
    optional = ("user", "title") if has_title else ("user",)
    return TableSpec(("item", *named), optional, named_columns=tuple(named.items()))
