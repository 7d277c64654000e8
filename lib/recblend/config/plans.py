"""The choice between the two plans."""

from typing import Annotated, Literal

from recblend.config.base import CaseInsensitive, Options, declare_option

PlanName = Literal["auto", "sql", "vectorized"]


class PlanOptions(Options):
    """Options of the operations that have a vectorized plan beside their SQL plan."""

    heading = "Running"
    plan: Annotated[PlanName, CaseInsensitive] = declare_option(
        "auto", "Window functions in SQL, or NumPy. By default NumPy, but on Spark SQL."
    )
