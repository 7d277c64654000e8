"""The summary of `tune`, as `--json` prints it."""

from typing import Literal, NotRequired, TypedDict

from recblend.context import RunSummary

#: What the recipe is: the search's best blend, the best equal-weight blend, or the best model.
Choice = Literal["tuned", "equal_weights", "best_single"]


class Gain(TypedDict):
    """A mean difference over users, with its 95% interval."""

    gain: float
    low: float
    high: float


class SingleModelBaseline(Gain):
    """The best model's `score`, and the blend's gain over it."""

    name: str
    score: float


class BlendBaseline(Gain):
    """Another blend's `score`, and the blend's gain over it."""

    method: str
    depth: int
    score: float


class WindowSummary(Gain):
    """Held-out scores in one window, and the gain of `tuned` over `best_single`."""

    name: str
    users: int
    best_single: float
    equal_weights: float
    tuned: float


class VerdictSummary(TypedDict):
    """Held-out scores. With several windows, all but `windows` are those of the last one."""

    verdict: Literal["gain", "likely", "none"]
    choice: Choice
    cross_validated: float
    best_single: SingleModelBaseline
    equal_weights: BlendBaseline
    #: The search's best blend, if it did not beat equal weights.
    rejected: NotRequired[BlendBaseline]
    windows: NotRequired[list[WindowSummary]]


class SearchSummary(VerdictSummary):
    """What was searched. Users are counted once in each window."""

    metric: str
    users: int
    truth_users: int
    blends_tried: int
    #: Each method's best held-out score, in descending order.
    methods: dict[str, float]
    #: The capped recall of each model that may have been trained on the truth.
    too_good: dict[str, float]
    singles: dict[str, float]
    score_on_tuning_users: float
    cost_of_dropping: dict[str, float]
    feature_importance: NotRequired[dict[str, float]]


class TuneSummary(SearchSummary, RunSummary):
    """The search, and the recipe's blend."""

    method: str
    rrf_c: NotRequired[float]
    phi: NotRequired[float]
    depth: int
    k: int
    weights: dict[str, float]
    truth_in_seen: NotRequired[int]
    truth_in_history: NotRequired[int]
