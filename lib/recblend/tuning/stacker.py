"""The stacker: a softmax over each user's candidates, linear in its features, with a ridge penalty.

Newton's method fits it, with one pass over the blocks for each step.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from recblend.config.methods import METHODS
from recblend.kernels.ragged import Array, Floats, compute_offsets, mark_run_starts
from recblend.tuning.blocks import Block
from recblend.tuning.folds import FoldSet
from recblend.tuning.learned import round_parameters
from recblend.tuning.passes import BlockStore
from recblend.tuning.scoring import Trial, evaluate_context

#: The penalty weighs as much as this many users whose hits indicate coefficients of 0.
RIDGE = 2.0
MAX_PASSES = 12
_TERMS = METHODS["stacker"].terms


@dataclass(frozen=True)
class StackerFeatures:
    """Each model's terms, and then the `context` terms."""

    depth: int
    is_active: Array
    context: Sequence[str]

    def compute_derivatives(self, coefficients: Floats, block: Block) -> list[Array]:
        """Return the log-likelihood, its gradient, its negated Hessian, and the hits' weight."""
        view = block.get_view(self.depth)
        terms = np.stack([view.build_model_matrix(view.evaluate_rows(f)) for _, f in _TERMS], 1)
        terms = terms[: block.model_count] * self.is_active[:, None, None]
        context = [evaluate_context(view, self.is_active, name) for name in self.context]
        has_vote = view.find_first_rows(self.is_active)[1]
        model_features = terms.reshape(block.model_count * len(_TERMS), len(view.users))
        features = np.vstack([model_features, *context])[:, has_vote]
        hits = np.flatnonzero(view.gains[has_vote])
        # Users count alike, however many relevant items each has, as they do in the metrics.
        hit_weights = 1 / block.relevant_counts[view.users[has_vote][hits]]
        users = np.cumsum(mark_run_starts(view.users[has_vote])) - 1
        starts = compute_offsets(np.bincount(users))[:-1]
        user_weights = np.bincount(users[hits], hit_weights, len(starts))
        scores = coefficients @ features
        scores -= np.maximum.reduceat(scores, starts)[users]
        exponentials = np.exp(scores)
        normalizers = np.add.reduceat(exponentials, starts)
        weighted = features * (exponentials / normalizers[users])
        means = np.add.reduceat(weighted, starts, axis=1)
        weighted *= user_weights[users]
        return [
            np.array(hit_weights @ scores[hits] - user_weights @ np.log(normalizers)),
            features[:, hits] @ hit_weights - means @ user_weights,
            weighted @ features.T - (means * user_weights) @ means.T,
            np.array(user_weights.sum()),
        ]


@dataclass(frozen=True)
class StackerFit:
    """Coefficients near the optimum, from which one Newton step gives the fit to any folds."""

    features: StackerFeatures
    coefficients: Floats
    #: The derivatives at `coefficients`, by fold.
    gradients: Floats
    hessians: Floats
    #: The features' covariance within users.
    covariance: Floats

    @property
    def penalties(self) -> Floats:
        """Each coefficient's ridge penalty."""
        return RIDGE * np.maximum(np.diag(self.covariance), 1e-9)

    def take_newton_step(self, folds: FoldSet) -> Floats:
        """Return the coefficients after one step on `folds`."""
        gradient = self.gradients[list(folds)].sum(0) - self.penalties * self.coefficients
        hessian = self.hessians[list(folds)].sum(0) + np.diag(self.penalties)
        return self.coefficients + np.linalg.solve(hessian, gradient)

    def build_trial(self, folds: FoldSet) -> Trial:
        """Return the fit to `folds`. A weight is the relative deviation of a model's points."""
        features, coefficients = self.features, self.take_newton_step(folds)
        indices = np.arange(len(features.is_active) * len(_TERMS)).reshape(-1, len(_TERMS))
        variances = [
            coefficients[row] @ self.covariance[np.ix_(row, row)] @ coefficients[row]
            for row in indices
        ]
        deviations = np.sqrt(np.maximum(variances, 1e-18))
        weights = np.maximum(np.round(deviations / deviations.sum(), 3), 0.001)
        context = round_parameters(coefficients[indices.size :]).tolist()
        return Trial(
            "stacker",
            features.depth,
            (weights * features.is_active)[None],
            learned=round_parameters(coefficients[indices] / weights[:, None]),
            context=dict(zip(features.context, context, strict=True)),
        )


def fit_stacker(features: StackerFeatures, blocks: BlockStore) -> StackerFit:
    """Maximize the penalized likelihood on all folds."""
    coefficients = np.zeros(len(features.is_active) * len(_TERMS) + len(features.context))
    fit, best_objective = None, -np.inf
    for _ in range(MAX_PASSES):
        task = partial(features.compute_derivatives, coefficients)
        likelihoods, gradients, hessians, weights = blocks.sum_by_fold(task)
        covariance = fit.covariance if fit else hessians.sum(0) / max(weights.sum(), 1e-9)
        new_fit = StackerFit(features, coefficients, gradients, hessians, covariance)
        objective = likelihoods.sum() - new_fit.penalties @ coefficients**2 / 2
        if fit and objective < best_objective:
            coefficients = (coefficients + fit.coefficients) / 2
            continue
        fit, best_objective = new_fit, objective
        coefficients = fit.take_newton_step(tuple(range(blocks.fold_count)))
        step = coefficients - fit.coefficients
        if step @ hessians.sum(0) @ step < 1e-4 * weights.sum():
            break
    assert fit is not None
    return fit
