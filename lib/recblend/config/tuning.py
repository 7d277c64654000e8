"""The options of `tune`."""

from collections.abc import Iterator
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from recblend.config import limits
from recblend.config.base import CommaSeparated, build_choice_validator, declare_option, parse_list
from recblend.config.common import ReportOptions, Seed
from recblend.config.methods import METHODS
from recblend.config.metrics import ACCURACY
from recblend.config.periods import BacktestSize
from recblend.config.reranking import FeatureOptions
from recblend.config.tables import Input, InputList, SingleInput
from recblend.config.windows import has_placeholder, substitute_window

TUNABLE_METHODS = [
    name
    for name, method in METHODS.items()
    if method.terms or (method.combine == "sum" and not method.unlisted_points)
]
DEFAULT_BACKTEST_WINDOWS, MAX_WINDOWS = 3, 20


def _parse_metric(text: str) -> str:
    name, _, k = text.partition("@")
    if k and not (k.isdecimal() and 1 <= int(k) <= limits.TUNE_DEPTH):
        raise ValueError(f"write a metric and a k from 1 to {limits.TUNE_DEPTH}, as in recall@10")
    return f"{build_choice_validator(ACCURACY)(name)}@{int(k or 10)}"


def _parse_windows(value: Any) -> Any:
    names = parse_list(value)
    if not isinstance(names, list | tuple | range):
        return names
    return [name if isinstance(name, int) else str(name) for name in names]


class TuneOptions(FeatureOptions, ReportOptions):
    """Find the blend that scores best on users and windows that it was not fitted to."""

    heading = "Searching"
    truth: SingleInput | None = declare_option(None, "Held-out pairs.", "PATH")
    windows: Annotated[list[int | str], BeforeValidator(_parse_windows)] = declare_option(
        [],
        "Values of {window} in the paths, oldest first. With --backtest, the number of windows "
        f"(default: {DEFAULT_BACKTEST_WINDOWS}).",
        "NAME,...",
        max_length=MAX_WINDOWS,
    )
    backtest: BacktestSize | None = declare_option(
        None,
        "Cut the windows from the log: a duration such as 14d, or a number of each user's last "
        "items. Needs --retrieve, and takes no models and no truth.",
        "SIZE",
    )
    metric: Annotated[str, AfterValidator(_parse_metric)] = declare_option(
        "recall@10", "The metric to maximize.", "METRIC@K"
    )
    method: Annotated[
        list[Annotated[str, AfterValidator(build_choice_validator(TUNABLE_METHODS))]],
        CommaSeparated,
    ] = declare_option([], f"Search only these methods: {', '.join(TUNABLE_METHODS)}.", "NAME,...")
    depth: Annotated[list[Annotated[int, Field(ge=1, le=limits.TUNE_DEPTH)]], CommaSeparated] = (
        declare_option(
            [], "Search only these depths, not k, 2k, 5k and 10k.", "N,...", max_length=10
        )
    )
    step: float | None = declare_option(
        None, "Try every weight vector on a grid with this step, such as 0.1.", "S", gt=0, le=1
    )
    max_users: int = declare_option(
        200_000, "Search on a sample of about this many users, over all windows.", "N", ge=100
    )
    seed: Seed = declare_option(0, "Seed of the folds, the sample and the weights tried.", "N")
    exclude: InputList = declare_option(
        [], "Items or pairs never to recommend.", "PATH", repeatable=True
    )
    catalog: SingleInput | None = declare_option(None, "Recommend only these items.", "PATH")
    fallback: SingleInput | None = declare_option(
        None, "Ranked items that fill short lists.", "PATH"
    )

    @property
    def k(self) -> int:
        """The metric's cutoff."""
        return int(self.metric.partition("@")[2])

    @property
    def window_names(self) -> list[str]:
        """The values of `windows` as text."""
        return list(map(str, self.windows))

    @property
    def backtest_window_count(self) -> int:
        """The number of windows that `backtest` cuts."""
        return int(self.windows[0]) if self.windows else DEFAULT_BACKTEST_WINDOWS

    def iterate_inputs(self) -> Iterator[tuple[str, Input]]:
        """Yield every table to read, with its option. With `windows`, one window after another."""
        if self.backtest or not self.windows:
            yield from super().iterate_inputs()
            return
        for window in self.window_names:
            for option, table in self._iterate_templates():
                yield option, substitute_window(table, window)

    def _iterate_templates(self) -> Iterator[tuple[str, Input]]:
        """Yield the tables with their placeholders, including those of `input_partition`."""
        for option, table in super().iterate_inputs():
            partition = (self.input_partition if option == "inputs" else {}) | table.partition
            yield option, table.model_copy(update={"partition": partition})

    @model_validator(mode="after")
    def _validate_features(self) -> Self:
        if self.features and self.method and not any(METHODS[m].reranks for m in self.method):
            raise ValueError("--features are for trees, which --method leaves out.")
        return self

    @model_validator(mode="after")
    def _validate_backtest(self) -> Self:
        if not self.backtest:
            return self
        if self.inputs or self.truth:
            raise ValueError(
                "--backtest cuts its own truth from the log, which a model may have been trained "
                "on, so it takes no models and no --truth. For models, use --windows."
            )
        if bool(self.history) == bool(self.seen):
            raise ValueError(
                "--backtest needs one log: either --history, or --seen to leave out the items "
                "that a user has had."
            )
        if not self.retrieve:
            raise ValueError("--backtest has no models, so it needs --retrieve all.")
        if self.windows and self.window_names not in ([str(n + 1)] for n in range(MAX_WINDOWS)):
            raise ValueError(f"With --backtest, --windows is a number from 1 to {MAX_WINDOWS}.")
        return self

    @model_validator(mode="after")
    def _validate_windows(self) -> Self:
        if self.backtest:
            return self
        if self.truth is None:
            raise ValueError(
                "Give --truth with held-out pairs, or --backtest to cut them from a log."
            )
        if not self.windows and any(has_placeholder(t) for _, t in self._iterate_templates()):
            raise ValueError("A path or partition has {window}, so --windows must list its values.")
        if len(set(self.window_names)) < len(self.windows):
            raise ValueError("--windows lists a window twice.")
        if len(self.windows) > 1 and not has_placeholder(self.truth):
            raise ValueError("Each of --windows needs its own truth. Put {window} into --truth.")
        list(self.iterate_inputs())  # raises if an offset does not fit the windows
        return self
