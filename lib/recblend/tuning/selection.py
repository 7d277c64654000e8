"""Choosing a blend from the trials' sums by fold, without fitting their noise."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

import numpy as np

from recblend.kernels.ragged import Floats
from recblend.tuning.folds import Folds, FoldSet
from recblend.tuning.scoring import Trial

#: A vector that trails the best by this many standard errors counts 1/e as much.
TEMPERATURE = 0.5
#: Weights below this fraction of an equal weight become 0.
MIN_RELATIVE_WEIGHT = 0.1
#: This many trials enter the second round, unless they trail by over this many standard errors.
FINALIST_COUNT, _MAX_FINALIST_DEFICIT = 5, 2
#: Another equal-weight blend replaces the default one if it leads by this many standard errors.
MIN_LEAD_OVER_DEFAULT = 2.0


@dataclass(frozen=True)
class TrialResult:
    """A trial's sums over users, by fold and weight vector, for a choice on `training_folds`."""

    trial: Trial
    folds: Folds
    training_folds: FoldSet
    #: The gains over the best single model, and their squares.
    gains: Floats
    squared_gains: Floats
    #: The squared differences from the default blend.
    squared_differences: Floats

    @property
    def validation_folds(self) -> FoldSet:
        """The folds that `cross_validated_gain` sums over."""
        return self.folds.get_validation_folds(self.training_folds)

    @property
    def cross_validated_gain(self) -> float:
        """The summed gain on each validation fold of the vectors that its training folds favor."""
        gains = (
            self._compute_softmax(self.folds.get_training_folds(fold, self.training_folds))
            @ self.gains[fold]
            for fold in self.validation_folds
        )
        return round(float(sum(gains)), 9)

    def estimate_error(self, folds: FoldSet) -> float:
        """Return the approximate standard error of a vector's summed gain on `folds`."""
        return float(np.sqrt(np.median(self.squared_gains[list(folds)].sum(0))))

    def average_weights(self) -> Trial:
        """Return the trial with one vector: the mean of the near-best ones."""
        if self.trial.context or self.trial.ranked_hits:  # the weights are part of the fit
            return self.trial
        weights = self._compute_softmax(self.training_folds) @ self.trial.weights
        weights[weights < MIN_RELATIVE_WEIGHT / len(weights)] = 0
        return replace(self.trial, weights=(weights / weights.sum()).round(3)[None])

    def _compute_softmax(self, folds: FoldSet) -> Floats:
        gains = self.gains[list(folds)].sum(0).round(9)
        values = np.exp((gains - gains.max()) / max(TEMPERATURE * self.estimate_error(folds), 1e-9))
        return np.asarray(values / values.sum())


def select_finalists(results: Mapping[int, TrialResult]) -> list[int]:
    """Return the keys of the leading trials, in ascending order."""
    gains = {index: result.cross_validated_gain for index, result in results.items()}
    leaders = sorted(gains, key=lambda index: -gains[index])[:FINALIST_COUNT]
    best = results[leaders[0]]
    margin = _MAX_FINALIST_DEFICIT * best.estimate_error(best.validation_folds)
    return sorted(index for index in leaders if gains[index] >= gains[leaders[0]] - margin)


def select_tuned_blend(results: Iterable[TrialResult]) -> Trial:
    """Return the trial with the highest cross-validated gain, with its averaged weights."""
    return max(results, key=lambda result: result.cross_validated_gain).average_weights()


def select_equal_blend(results: Iterable[TrialResult]) -> Trial:
    """Return the best trial under its first vector, which must have equal weights.

    The best of many mostly fits noise, so each is charged for its difference from the default.
    """

    def compute_lower_bound(result: TrialResult) -> float:
        folds = list(result.training_folds)
        error = np.sqrt(result.squared_differences[folds, 0].sum())
        return round(float(result.gains[folds, 0].sum() - MIN_LEAD_OVER_DEFAULT * error), 9)

    trial = max(results, key=compute_lower_bound).trial
    return replace(trial, weights=trial.weights[:1])
