"""The options of `retrieve`, and `--retrieve` on other commands."""

from collections.abc import Sequence
from typing import Annotated, Literal, Self, get_args

from pydantic import AfterValidator, model_validator

from recblend.config.base import (
    CaseInsensitive,
    CommaSeparated,
    build_choice_validator,
    declare_option,
)
from recblend.config.common import K
from recblend.config.tables import HistoryOptions, InputList, SingleInput, TableOptions

SourceName = Literal["repeat", "covisit", "trending"]
SOURCES: tuple[str, ...] = get_args(SourceName)
#: The type of the library's keyword `retrieve`.
Sources = Literal["all", SourceName] | Sequence[SourceName]
#: The length of a source's lists, unless a blend's k is larger.
MIN_SOURCE_LENGTH = 50


class SourceOptions(HistoryOptions):
    """The sources whose lists are added to the models."""

    retrieve: Annotated[
        list[Annotated[str, AfterValidator(build_choice_validator(("all", *SOURCES)))]],
        CommaSeparated,
    ] = declare_option(
        [], f"Add lists from the history as models: all, or {', '.join(SOURCES)}.", "NAME,..."
    )

    @property
    def source_names(self) -> list[str]:
        """The sources of `retrieve`. Without `history`, `all` leaves out `repeat`."""
        if "all" not in self.retrieve:
            return list(dict.fromkeys(self.retrieve))
        return [name for name in SOURCES if self.history or name != "repeat"]

    @model_validator(mode="after")
    def _validate_history(self) -> Self:
        if self.retrieve and not (self.history or self.seen):
            raise ValueError(
                "The sources of --retrieve are computed from a log. Give it as --history, or as "
                "--seen to leave its pairs out of the lists."
            )
        if "repeat" in self.retrieve and not self.history:
            raise ValueError(
                "The source 'repeat' lists the pairs that --seen removes. Give the log as "
                "--history, or leave that source out."
            )
        return self


class RetrieveOptions(TableOptions):
    """Write a top-N table from a log alone: repeats, co-visited or trending items."""

    heading = "Retrieving"
    source: Annotated[SourceName, CaseInsensitive] = declare_option(..., "What to list.")
    k: K = declare_option(MIN_SOURCE_LENGTH, "Length of each list.", "N")
    seen: InputList = declare_option([], "Pairs to leave out.", "PATH", repeatable=True)
    exclude: InputList = declare_option(
        [], "Items or pairs never to recommend.", "PATH", repeatable=True
    )
    catalog: SingleInput | None = declare_option(None, "Recommend only these items.", "PATH")
    users: SingleInput | None = declare_option(
        None, "The users to write lists for; by default the log's.", "PATH"
    )
