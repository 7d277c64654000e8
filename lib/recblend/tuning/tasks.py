"""What each pass of the search sums over the users of a block."""

from collections.abc import Mapping, Sequence

import numpy as np

from recblend.kernels.ragged import Array
from recblend.tuning import learned
from recblend.tuning.blocks import Block
from recblend.tuning.scoring import Scorer, Trial


def sum_model_scores(scorer: Scorer, depths: Sequence[int], block: Block) -> list[Array]:
    """Return each model's metric and capped recall, and then its hit statistics at each depth."""
    scores = [
        np.array([metric.score_model(block, model).sum() for model in range(block.model_count)])
        for metric in (scorer, Scorer("recall_capped", scorer.k))
    ]
    return [*scores, *(learned.sum_hit_statistics(block, depth) for depth in depths)]


def sum_trial_gains(
    scorer: Scorer,
    best_model: int,
    default_blend: Trial,
    fits: Sequence[Mapping[int, Sequence[Trial | None]]],
    block: Block,
) -> list[Array]:
    """Return the sums of TrialResult for each trial, by fit and weight vector.

    `fits` holds, for each trial and fold, the fits to score there. None pads them to one length.
    """
    single, default = (
        scorer.score_model(block, best_model),
        scorer.score_blend(block, default_blend),
    )
    results = []
    for fits_by_fold in fits:
        trials = fits_by_fold[block.fold]
        assert trials[0] is not None
        sums = np.zeros((len(trials), 3, len(trials[0].weights)))
        for index, trial in enumerate(trials):
            for vectors, values in scorer.score_vectors(block, trial) if trial else ():
                gains = values - single
                squares = np.square(gains).sum(1), np.square(values - default).sum(1)
                sums[index][:, vectors] = gains.sum(1), *squares
        results.append(sums)
    return results


def sum_blend_moments(
    scorer: Scorer, best_model: int, blends_by_fold: Sequence[Sequence[Trial]], block: Block
) -> list[Array]:
    """Return the metric of the best model and of the fold's blends, and their pairwise products."""
    blend_values = (scorer.score_blend(block, trial) for trial in blends_by_fold[block.fold])
    values = np.array([scorer.score_model(block, best_model), *blend_values])
    return [values.sum(1), values @ values.T]
