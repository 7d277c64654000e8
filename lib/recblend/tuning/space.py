"""The search space: methods with their constants, depths and weight vectors."""

import math
from collections.abc import Sequence
from itertools import combinations

import numpy as np

from recblend.config import limits
from recblend.config.ensemble import BlendOptions
from recblend.config.methods import METHODS
from recblend.config.tuning import TuneOptions
from recblend.errors import InputError
from recblend.fusion.points import substitute_constants
from recblend.kernels.ragged import Floats
from recblend.tuning.scoring import Trial

DEFAULT_METHODS = ["borda", "vote", "rrf", "rbc", "zscore", "zscore-floor", "min-max"]
# The stacker is left out, because trees use the same signals better.
DEFAULT_METHODS += [n for n, m in METHODS.items() if (m.terms and not m.has_context) or m.reranks]
CONSTANTS = {"rrf": ("rrf_c", (60.0, 15.0, 3.0)), "rbc": ("phi", (0.8, 0.95))}


def includes_trees(options: TuneOptions) -> bool:
    """Return whether a reranker is among the methods to try."""
    return any(METHODS[name].reranks for name in options.method or DEFAULT_METHODS)


def is_learned(method: str) -> bool:
    """Return whether a method has parameters that are fitted, and not searched."""
    return bool(METHODS[method].terms) or METHODS[method].reranks


def list_depths(options: TuneOptions) -> list[int]:
    """Return the depths to search, in ascending order."""
    default_depths = (min(options.k * factor, limits.TUNE_DEPTH) for factor in (1, 2, 5, 10))
    return sorted(set(options.depth or default_depths))


def build_trials(method: str, depth: int) -> list[Trial]:
    """Return a trial without weights for each value of the method's constant."""
    name, values = CONSTANTS.get(method, ("", ()))
    points, trials = METHODS[method].points, []
    for constants in [{name: value} for value in values] or [{}]:
        formula = substitute_constants(points, BlendOptions.parse(constants))
        trials.append(Trial(method, depth, constants=constants, formula=formula))
    return trials


def list_trials(methods: Sequence[str], depths: Sequence[int], *, every_depth: bool) -> list[Trial]:
    """Return each method at each depth, with each of its constants."""
    trials = []
    for name in methods:
        # Learned methods fit their own decay with rank, so the largest depth is enough.
        is_deepest_only = METHODS[name].reranks or (METHODS[name].terms and not every_depth)
        for depth in depths[-1:] if is_deepest_only else depths:
            trials += build_trials(name, depth)
    return trials


def build_default_trial(methods: Sequence[str], depths: Sequence[int], k: int) -> Trial:
    """Return the blend that the search leaves only on evidence, without weights."""
    method = next((name for name in methods if not is_learned(name)), "borda")
    method = "min-max" if "min-max" in methods else method
    default_depth = min(depths, key=lambda depth: abs(depth - 2 * k))
    depth = default_depth if METHODS[method].has_default_depth else depths[-1]
    return build_trials(method, depth)[0]


def build_equal_weights(model_count: int) -> Floats:
    """Return one vector of equal weights."""
    return np.full((1, model_count), 1 / model_count)


def build_grid(step: float, model_count: int, trial_count: int) -> Floats:
    """Return equal weights, and then every other vector of multiples of `step` with a sum of 1."""
    step_count = round(1 / step)
    if not math.isclose(step_count * step, 1, rel_tol=0.02):
        raise InputError(f"step: {step:g} does not divide 1. Try 0.25, 0.2 or 0.1.")
    end = step_count + model_count - 1
    blend_count = math.comb(end, model_count - 1) * trial_count
    if blend_count > limits.GRID_POINTS:
        raise InputError(
            f"That grid has {blend_count:,} blends, over the limit of {limits.GRID_POINTS:,}. "
            "Use a larger --step or none, or narrow --method and --depth."
        )
    separators = [(-1, *indices, end) for indices in combinations(range(end), model_count - 1)]
    vectors = (np.diff(separators) - 1) / step_count
    return np.vstack([build_equal_weights(model_count), vectors[np.ptp(vectors, axis=1) > 0]])


def draw_weights(model_scores: Floats, seed: int) -> Floats:
    """Return vectors from equal weights to the best model alone, and random variations of them.

    A grid is too large for many models, and most of its points favor weak ones.
    """
    relative_scores = np.maximum(model_scores / max(model_scores.max(), 1e-12), 0.01)
    centers = relative_scores ** np.array([0, 1, 2, 4, 8, 16])[:, None]
    shape = 64 + 16 * len(model_scores), len(model_scores)
    concentrations = np.resize([0.5, 1, 2, 4, 1], shape[0])[:, None]
    factors = np.random.default_rng(seed % 2**63).gamma(concentrations, size=shape)
    vectors = np.vstack([centers, np.resize(centers, shape) * factors]) + 1e-9
    return np.asarray(vectors / vectors.sum(1, keepdims=True))
