"""The verdict: whether the search's choices beat equal weights and the best model when held out."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from recblend.evaluation import significance
from recblend.kernels.ragged import Floats, Ints
from recblend.tuning import space
from recblend.tuning.folds import Folds, FoldSet
from recblend.tuning.rounds import Round
from recblend.tuning.scoring import Trial
from recblend.tuning.summary import BlendBaseline, Choice, Gain, VerdictSummary, WindowSummary

#: The blend that was chosen without each fold, and under None the one chosen on all data.
Choices = Mapping[int | None, Trial]
_INDICES: dict[Choice, int] = {"best_single": 0, "equal_weights": 1, "tuned": 2}


@dataclass(frozen=True)
class HeldOutScores:
    """The sums of the users' metric under each Choice, and of their products, by fold."""

    folds: Folds
    user_counts: Ints
    sums: Floats
    products: Floats

    def count_users(self, folds: FoldSet) -> int:
        """Return the number of users in `folds`."""
        return int(self.user_counts[list(folds)].sum())

    def compute_mean(self, choice: Choice, folds: FoldSet) -> float:
        """Return the mean metric on `folds`."""
        total = self.sums[list(folds), _INDICES[choice]].sum()
        return round(float(total) / max(self.count_users(folds), 1), 12)

    def compute_gain(self, choice: Choice, baseline: Choice, folds: FoldSet) -> Gain:
        """Return the mean paired difference on `folds`."""
        count = self.count_users(folds)
        contrast = np.eye(3)[_INDICES[choice]] - np.eye(3)[_INDICES[baseline]]
        mean = float(self.sums[list(folds)].sum(0) @ contrast) / max(count, 1)
        squares = round(float(contrast @ self.products[list(folds)].sum(0) @ contrast), 9)
        deviation = (max(squares - count * mean**2, 0) / max(count - 1, 1)) ** 0.5
        low, high = significance.compute_interval(round(mean, 12), deviation, count)
        return Gain(gain=round(mean, 12), low=float(low), high=float(high))

    def is_ahead(self, choice: Choice, baseline: Choice, folds: FoldSet) -> bool:
        """Return whether the gain on `folds` is over one standard error: half the 95% margin."""
        gain = self.compute_gain(choice, baseline, folds)
        return gain["gain"] > (gain["high"] - gain["gain"]) / 2

    def has_lasting_gain(self, choice: Choice, baseline: Choice) -> bool:
        """Return whether `choice` is ahead over all validation folds and in the last window."""
        last_gain = self.compute_gain(choice, baseline, self.folds.last_window)["gain"]
        validation_folds = self.folds.get_validation_folds(self.folds.all)
        return last_gain > 0 and self.is_ahead(choice, baseline, validation_folds)


def decide_blend(
    final_round: Round,
    tuned: Choices,
    equal: Choices,
    model_names: Sequence[str],
    window_names: Sequence[str],
    *,
    allows_equal_weights: bool,
) -> tuple[Trial, VerdictSummary]:
    """Score each fold under the blends chosen without it, and return the blend to use."""
    folds, best_model = final_round.settings.folds, final_round.best_model
    moments = final_round.sum_moments([[equal[fold], tuned[fold]] for fold in folds.all])
    scores = HeldOutScores(folds, final_round.user_counts, *moments)
    blend: Choice = "tuned"
    if allows_equal_weights and not scores.has_lasting_gain("tuned", "equal_weights"):
        blend = "equal_weights"
    choice = blend
    if not scores.has_lasting_gain(blend, "best_single"):
        # Equal weights are the default, so the best model too needs evidence to replace them.
        is_single_ahead = scores.has_lasting_gain("best_single", "equal_weights") or (
            scores.is_ahead("best_single", blend, folds.last_window)
        )
        choice = "best_single" if is_single_ahead or not allows_equal_weights else blend
    summary = _summarize_scores(scores, blend, choice, model_names[best_model], tuned, equal)
    if len(window_names) > 1:
        summary["windows"] = [_summarize_window(scores, *pair) for pair in enumerate(window_names)]
    if choice == "tuned":
        return _select_gaining_blend(final_round, tuned), summary
    if choice == "equal_weights":
        return replace(equal[None], weights=equal[None].weights.round(3)), summary
    single = space.build_trials("borda", final_round.settings.scorer.k)[0]
    return replace(single, weights=np.eye(len(model_names))[[best_model]]), summary


def _select_gaining_blend(final_round: Round, tuned: Choices) -> Trial:
    """Return the choice on all data, unless it is only the best model in another form.

    One weighted model can gain, by learned points or because others fill its short lists. If it
    does not, the held-out gain came from a fold's choice, so the best of those is returned.
    """
    if tuned[None].ranked_hits or np.count_nonzero(tuned[None].weights) > 1:
        return tuned[None]
    blends = [tuned[None], *(trial for fold, trial in tuned.items() if fold is not None)]
    scores = final_round.score_blends(blends).round(12)
    return blends[0 if scores[0] > final_round.model_scores.max() else int(scores.argmax())]


def _summarize_scores(
    scores: HeldOutScores,
    blend: Choice,
    choice: Choice,
    best_model_name: str,
    tuned: Choices,
    equal: Choices,
) -> VerdictSummary:
    folds = scores.folds.last_window

    def summarize_baseline(baseline: Choice, choices: Choices) -> BlendBaseline:
        trial = choices[folds[0] if len(folds) == 1 else None]
        return {
            "method": trial.method,
            "depth": trial.depth,
            "score": scores.compute_mean(baseline, folds),
            **scores.compute_gain(blend, baseline, folds),
        }

    over_single = scores.compute_gain(blend, "best_single", folds)
    is_ahead = choice != "best_single" and scores.is_ahead(blend, "best_single", folds)
    summary: VerdictSummary = {
        "verdict": ("gain" if over_single["low"] > 0 else "likely") if is_ahead else "none",
        "choice": choice,
        "cross_validated": scores.compute_mean(blend, folds),
        "best_single": {
            "name": best_model_name,
            "score": scores.compute_mean("best_single", folds),
            **over_single,
        },
        "equal_weights": summarize_baseline("equal_weights", equal),
    }
    if blend != "tuned":
        summary["rejected"] = summarize_baseline("tuned", tuned)
    return summary


def _summarize_window(scores: HeldOutScores, index: int, name: str) -> WindowSummary:
    folds = scores.folds.get_window_folds(index)
    return {
        "name": name,
        "users": scores.count_users(folds),
        "best_single": scores.compute_mean("best_single", folds),
        "equal_weights": scores.compute_mean("equal_weights", folds),
        "tuned": scores.compute_mean("tuned", folds),
        **scores.compute_gain("tuned", "best_single", folds),
    }
