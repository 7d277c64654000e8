"""The static types of the public functions' arguments and results."""

import os
from collections.abc import Callable, Mapping, Sequence
from typing import (
    TYPE_CHECKING,
    Any,
    Concatenate,
    Generic,
    Literal,
    NamedTuple,
    ParamSpec,
    Protocol,
    TypeAlias,
    TypeVar,
    cast,
    overload,
)

if TYPE_CHECKING:
    import polars as pl

FilePath: TypeAlias = str | os.PathLike[str]
#: A path or an in-memory table, or a mapping of `table` or `path` and that input's options.
Table: TypeAlias = Any
Tables: TypeAlias = Table | Sequence[Table]
#: Tables by name, best model first; a list of paths; or one table with a model column.
Models: TypeAlias = Mapping[str, Table] | Table
Names: TypeAlias = str | Sequence[str]
Columns: TypeAlias = Names | Mapping[str, str | Mapping[str, str]]
Partition: TypeAlias = str | Mapping[str, str]
SummaryCallback: TypeAlias = Callable[[dict[str, Any]], object]

Engine: TypeAlias = Literal["auto", "duckdb", "spark"]
DecimalMark: TypeAlias = Literal[".", ","]
ZeroRating: TypeAlias = Literal["disliked", "unrated"]
# fmt: off
TunableMethod: TypeAlias = Literal[
    "vote", "borda", "zscore", "zscore-floor", "rrf", "score", "min-max", "min-max-inverted",
    "max-norm", "sum-norm", "zmuv", "rbc", "posfuse", "mapfuse", "probfuse", "segfuse",
    "slidefuse", "bayesfuse", "stacker", "trees",
]
Method: TypeAlias = Literal[
    TunableMethod, "isr", "log-isr", "logn-isr", "bordafuse", "borda-norm", "copeland",
]
Combiner: TypeAlias = Literal[
    "sum", "min", "max", "median", "anz", "mnz", "gmnz", "mixed", "wmnz", "log-mnz", "logn-mnz",
]
Metric: TypeAlias = Literal[
    "recall", "precision", "ndcg", "map", "mrr", "hit_rate", "recall_capped", "map_capped",
    "novelty", "popularity", "diversity", "coverage", "gini",
]
# fmt: on


class _Frame(Protocol):
    """A pandas, Polars, Arrow or Spark frame. A protocol needs no stubs of those packages."""

    @property
    def columns(self) -> Any: ...


class _PolarsLazyFrame(Protocol):
    def sink_parquet(self, path: str) -> Any: ...


P = ParamSpec("P")
T = TypeVar("T")
FrameT = TypeVar("FrameT", bound=_Frame)
_Input: TypeAlias = T | Mapping[str, T]


class Split(NamedTuple, Generic[T]):
    """The three parts of a log."""

    train: T
    valid: T
    test: T


class _FrameFunction(Protocol[P]):
    @overload
    def __call__(
        self, tables: _Input[_PolarsLazyFrame], /, *args: P.args, **kwargs: P.kwargs
    ) -> "pl.DataFrame": ...
    @overload
    def __call__(self, tables: _Input[FrameT], /, *args: P.args, **kwargs: P.kwargs) -> FrameT: ...
    @overload
    def __call__(self, tables: object, /, *args: P.args, **kwargs: P.kwargs) -> Any: ...


class _SplitFunction(Protocol[P]):
    @overload
    def __call__(self, log: object, /, *, windows: int, **kwargs: Any) -> list[Split[Any]]: ...  # type: ignore[overload-overlap]
    @overload
    def __call__(
        self, log: _PolarsLazyFrame, /, *args: P.args, **kwargs: P.kwargs
    ) -> "Split[pl.DataFrame]": ...
    @overload
    def __call__(self, log: FrameT, /, *args: P.args, **kwargs: P.kwargs) -> Split[FrameT]: ...
    @overload
    def __call__(self, log: object, /, *args: P.args, **kwargs: P.kwargs) -> Split[Any]: ...


def infer_frame_type(function: Callable[Concatenate[Any, P], Any]) -> _FrameFunction[P]:
    """Tell type checkers that `function` returns the frame type of its first argument."""
    return cast(_FrameFunction[P], function)


def infer_split_type(function: Callable[Concatenate[Any, P], Any]) -> _SplitFunction[P]:
    """As `infer_frame_type`, for a function that returns a `Split` or a list of them."""
    return cast(_SplitFunction[P], function)
