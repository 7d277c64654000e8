"""Blend, evaluate and tune recommender top-N tables, and draw negative samples.

A table is a path; a pandas, Polars, Arrow or Spark frame; a dictionary by user; or a SciPy sparse
matrix. Rows are returned in the frame type of the inputs: as a lazy Spark DataFrame if any input
is one or with `engine="spark"`, and as pandas if no input is a frame. Keywords are the commands'
flags with underscores, and None means "not given". Every check runs at the call, and raises
`InputError`.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from recblend.errors import EngineError, GateError, InputError, OutputError, RecblendError

__version__ = "0.1.0"
__all__ = [
    "EngineError",
    "GateError",
    "InputError",
    "NegativeSampler",
    "OutputError",
    "RecblendError",
    "Split",
    "TunedBlend",
    "candidates",
    "ensemble",
    "evaluate",
    "evaluate_users",
    "from_arrays",
    "from_scores",
    "from_sparse",
    "overlap",
    "retrieve",
    "sample_negatives",
    "split",
    "tune",
]

#: Imported on first use: the command and the executors' NumPy code need none of these.
_MODULES = {
    "ensemble": "api.fusion",
    "evaluate": "api.evaluation",
    "evaluate_users": "api.evaluation",
    "overlap": "api.evaluation",
    "tune": "api.tuning",
    "TunedBlend": "tuning.tuned_blend",
    "candidates": "api.reranking",
    "retrieve": "api.retrieval",
    "split": "api.splitting",
    "Split": "api.types",
    "sample_negatives": "api.sampling",
    "NegativeSampler": "api.sampling",
    "from_arrays": "api.arrays",
    "from_scores": "api.arrays",
    "from_sparse": "api.arrays",
}

if TYPE_CHECKING:
    from recblend.api.arrays import from_arrays, from_scores, from_sparse
    from recblend.api.evaluation import evaluate, evaluate_users, overlap
    from recblend.api.fusion import ensemble
    from recblend.api.reranking import candidates
    from recblend.api.retrieval import retrieve
    from recblend.api.sampling import NegativeSampler, sample_negatives
    from recblend.api.splitting import split
    from recblend.api.tuning import tune
    from recblend.api.types import Split
    from recblend.tuning.tuned_blend import TunedBlend
else:  # A type checker that saw `__getattr__` would accept any misspelled name.

    def __getattr__(name):
        if name not in _MODULES:
            raise AttributeError(f"module 'recblend' has no attribute '{name}'")
        return getattr(import_module(f"recblend.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
