"""One round of the search: the models' scores on some users, and each trial's gains there."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial

import numpy as np

from recblend.config.methods import METHODS
from recblend.kernels.ragged import Array, Floats, Ints
from recblend.tuning import learned, space, tasks
from recblend.tuning.folds import Folds, FoldSet
from recblend.tuning.passes import BlockStore
from recblend.tuning.scoring import Scorer, Trial
from recblend.tuning.selection import TrialResult
from recblend.tuning.stacker import StackerFeatures, fit_stacker

#: For each held-out fold, and under None for all data: the trials' results by index.
RoundResults = dict[int | None, dict[int, TrialResult]]


@dataclass(frozen=True)
class SearchSettings:
    """What all rounds share."""

    scorer: Scorer
    folds: Folds
    #: The stacker's context terms.
    context: Sequence[str]
    #: The weight vectors of `--step`.
    grid: Floats | None
    seed: int


@dataclass(frozen=True)
class Round:
    """Some users' blocks, with each model scored alone."""

    settings: SearchSettings
    blocks: BlockStore
    #: By fold.
    user_counts: Ints
    #: The summed metric by fold and model, and each model's mean capped recall.
    model_sums: Floats
    capped_recalls: Floats
    #: By depth: the models' summed `learned.HitStatistics`, by fold.
    hit_statistics: Mapping[int, Floats]

    @property
    def user_count(self) -> int:
        """The number of users, summed over windows."""
        return int(self.user_counts.sum())

    @property
    def model_scores(self) -> Floats:
        """Each model's mean metric."""
        return np.round(self.model_sums.sum(0) / self.user_count, 12)

    @property
    def best_model(self) -> int:
        """The index of the model with the highest score."""
        return int(self.model_scores.argmax())

    @property
    def pooled_statistics(self) -> learned.HitStatistics:
        """The statistics of all models together, at the largest depth."""
        sums = self.hit_statistics[max(self.hit_statistics)]
        return learned.HitStatistics.from_sums(sums.sum((0, 1)))

    def find_informative_models(self, depth: int) -> Array:
        """Mark the models that a learned blend should use."""
        sums = self.hit_statistics[depth].sum(0)
        return np.array(learned.find_informative_models(self.model_scores, sums))

    def score_trials(self, trials: Mapping[int, Trial], default_blend: Trial) -> RoundResults:
        """Score every weight vector of `trials` on every fold.

        A learned trial is scored on a fold as fitted to that fold's training folds, and also as
        fitted without each fold that the choice among trials will be tested on.
        """
        folds = self.settings.folds
        training_sets = {fold: folds.get_training_folds(fold) for fold in (None, *folds.all)}

        def get_fit_folds(trial: Trial, fold: int, held_out: int | None) -> FoldSet:
            if not METHODS[trial.method].terms:
                return ()
            within = training_sets[held_out]
            return folds.get_training_folds(fold, within if fold in within else None)

        fitters = {index: cache(self._build_fitter(trial)) for index, trial in trials.items()}
        fit_sets, fits = {}, []
        for index, trial in trials.items():
            by_fold = fit_sets[index] = [
                list(dict.fromkeys(get_fit_folds(trial, fold, other) for other in training_sets))
                for fold in folds.all
            ]
            padding = [None] * max(map(len, by_fold))
            padded = ([*map(fitters[index], sets), *padding][: len(padding)] for sets in by_fold)
            fits.append(dict(enumerate(padded)))
        scorer = self.settings.scorer
        task = partial(tasks.sum_trial_gains, scorer, self.best_model, default_blend, fits)
        results: RoundResults = {held_out: {} for held_out in training_sets}
        for (index, trial), sums in zip(trials.items(), self.blocks.sum_by_fold(task), strict=True):
            for held_out, training_folds in training_sets.items():
                fit_indices = [
                    fit_sets[index][fold].index(get_fit_folds(trial, fold, held_out))
                    for fold in folds.all
                ]
                moments = sums[list(folds.all), fit_indices].swapaxes(0, 1)
                fitted = fitters[index](training_folds)
                results[held_out][index] = TrialResult(fitted, folds, training_folds, *moments)
        return results

    def sum_moments(self, blends_by_fold: Sequence[Sequence[Trial]]) -> list[Array]:
        """Return `tasks.sum_blend_moments` by fold."""
        scorer = self.settings.scorer
        task = partial(tasks.sum_blend_moments, scorer, self.best_model, blends_by_fold)
        return self.blocks.sum_by_fold(task)

    def score_blends(self, blends: Sequence[Trial]) -> Floats:
        """Return each blend's metric, averaged over all users."""
        sums, _ = self.sum_moments([blends] * len(self.user_counts))
        return np.asarray(sums.sum(0)[1:] / self.user_count)

    def _build_fitter(self, trial: Trial) -> Callable[[FoldSet], Trial]:
        """Return a function that gives the trial its weights, and fits it to some folds."""
        method, settings = METHODS[trial.method], self.settings
        if method.has_context:
            is_active = self.find_informative_models(trial.depth)
            features = StackerFeatures(trial.depth, is_active, settings.context)
            return fit_stacker(features, self.blocks).build_trial
        if method.terms:
            trial = replace(trial, weights=space.build_equal_weights(len(self.model_scores)))
            return partial(self._estimate_parameters, trial)
        if settings.grid is not None and not method.reranks:
            trial = replace(trial, weights=settings.grid)
        elif not method.reranks:
            trial = replace(trial, weights=space.draw_weights(self.model_scores, settings.seed))
        return lambda _: trial

    def _estimate_parameters(self, trial: Trial, folds: FoldSet) -> Trial:
        sums = self.hit_statistics[trial.depth][list(folds)].sum(0)
        return replace(trial, learned=learned.estimate_parameters(trial.method, sums))


def start_round(
    settings: SearchSettings, blocks: BlockStore, user_counts: Ints, depths: Sequence[int]
) -> Round | None:
    """Score each model alone. Return None if no model has a hit."""
    sums = blocks.sum_by_fold(partial(tasks.sum_model_scores, settings.scorer, depths))
    if not sums:
        return None
    recalls = sums[1].sum(0) / user_counts.sum()
    statistics = dict(zip(depths, sums[2:], strict=True))
    result = Round(settings, blocks, user_counts, sums[0], recalls, statistics)
    return result if result.pooled_statistics.hit_counts.any() else None
