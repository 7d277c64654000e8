"""The operation that belongs to some options, and the start of its run."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, NamedTuple

from recblend.backends import selection
from recblend.backends.request import BackendRequest
from recblend.config.ensemble import EnsembleOptions
from recblend.config.evaluation import EvaluateOptions, OverlapOptions
from recblend.config.reranking import CandidateOptions
from recblend.config.retrieval import RetrieveOptions
from recblend.config.sampling import NegativeOptions
from recblend.config.splitting import SplitOptions
from recblend.config.tables import TableOptions
from recblend.config.tuning import TuneOptions
from recblend.context import RunContext, RunResult
from recblend.tables.readers.loader import TableLoader
from recblend.tables.specs import TableSpec


class Operation(NamedTuple):
    """A command's name, what its options' tables are, and its entry function."""

    name: str
    get_table_specs: Callable[[Any], Mapping[str, TableSpec]]
    run: Callable[[RunContext, Any], RunResult[Any]]


def load_operation(options: TableOptions) -> Operation:
    """Import the one feature that these options are for."""
    match options:
        case EnsembleOptions():
            from recblend.fusion import ensemble

            return Operation("ensemble", ensemble.get_table_specs, ensemble.run_ensemble)
        case EvaluateOptions():
            from recblend.evaluation import evaluate

            return Operation("evaluate", evaluate.get_table_specs, evaluate.run_evaluate)
        case OverlapOptions():
            from recblend.evaluation import overlap

            return Operation("overlap", overlap.get_table_specs, overlap.run_overlap)
        case TuneOptions():
            from recblend.tuning import tune

            return Operation("tune", tune.get_table_specs, tune.run_tune)
        case CandidateOptions():
            from recblend.reranking import candidates

            return Operation("candidates", candidates.get_table_specs, candidates.run_candidates)
        case RetrieveOptions():
            from recblend.retrieval import retrieve

            return Operation("retrieve", retrieve.get_table_specs, retrieve.run_retrieve)
        case NegativeOptions():
            from recblend.sampling import negatives

            return Operation("negatives", negatives.get_table_specs, negatives.run_negatives)
        case SplitOptions():
            from recblend.splitting import split

            return Operation("split", split.get_table_specs, split.run_split)
    raise TypeError(f"No operation takes {type(options).__name__}.")


@contextmanager
def start_run(options: TableOptions, request: BackendRequest | None = None) -> Iterator[RunContext]:
    """Open the engine and find the tables. The commands and the library both start here."""
    operation, inputs = load_operation(options), [table for _, table in options.iterate_inputs()]
    request = (request or BackendRequest()).add_tables(
        options.engine,
        [table.path for table in inputs if table.path is not None],
        [table.table for table in inputs if table.path is None],
    )
    specs = operation.get_table_specs(options)
    with selection.open_backend(request) as backend:
        loader = TableLoader(backend, options, request.base)
        sources = loader.load_sources(specs)
        yield RunContext(operation.name, backend, options, loader, sources, request.base)


def run_operation(context: RunContext) -> RunResult[Any]:
    """Call the entry function of a run's operation."""
    return load_operation(context.options).run(context, context.options)
