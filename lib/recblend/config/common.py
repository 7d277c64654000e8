"""The types and options that several operations share."""

from typing import Annotated

from pydantic import Field

from recblend.config import limits
from recblend.config.base import Options, declare_option
from recblend.config.tables import Path

K = Annotated[int, Field(ge=1, le=limits.K)]
Depth = Annotated[int, Field(ge=1, le=limits.LIST_LENGTH)]
Seed = Annotated[int, Field(ge=-(2**63), lt=2**63)]
Weight = Annotated[float, Field(ge=0, le=1e100)]


class ReportOptions(Options):
    """Options of operations that can write an HTML report."""

    heading = "Writing"
    report: Path | None = declare_option(None, "Also write a page with charts.", "FILE.html")
