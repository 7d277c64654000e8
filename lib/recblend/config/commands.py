"""What the commands add to each operation's options: the output, and how to run."""

from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, model_validator

from recblend.config.base import CaseInsensitive, Options, declare_option
from recblend.config.ensemble import EnsembleOptions
from recblend.config.evaluation import EvaluateOptions, OverlapOptions
from recblend.config.reranking import CandidateOptions
from recblend.config.retrieval import RetrieveOptions
from recblend.config.sampling import NegativeOptions
from recblend.config.splitting import SplitOptions
from recblend.config.tables import TableOptions, TextMapping
from recblend.config.tuning import TuneOptions


def _parse_settings(value: Any) -> Any:
    return (
        dict(setting.partition("=")[::2] for setting in value) if isinstance(value, list) else value
    )


class OverwriteOptions(Options):
    """Options of every command's outputs."""

    heading = "Writing"
    overwrite: bool = declare_option(False, "Replace the output if it exists.")
    json_: bool = declare_option(False, "Print one JSON object in place of the summary.")


class Command(OverwriteOptions, TableOptions):
    """Options of every command."""

    heading = "Running"
    verbose: bool = declare_option(False, "Show each SQL statement, Spark's log and tracebacks.")
    master: str | None = declare_option(None, "Run on Spark, with this master.", "URL")
    conf: Annotated[dict[str, str], BeforeValidator(_parse_settings)] = declare_option(
        {}, "Run on Spark, with this setting.", "KEY=VALUE", repeatable=True
    )
    comet: bool = declare_option(
        False, "Run on Spark as native code, with Apache DataFusion Comet."
    )


class TableOutputOptions(Options):
    """Options of commands that write a table."""

    heading = "Writing"
    output: str = declare_option(
        ...,
        "A .csv or .jsonl file, with or without .gz, or a Parquet or Delta directory.",
        "PATH",
        min_length=1,
    )
    format: Annotated[Literal["parquet", "delta"], CaseInsensitive] | None = declare_option(
        None, "Directory format; by default Delta if the output is a Delta table, else Parquet."
    )
    partition: TextMapping = declare_option(
        {}, "Write only this partition of the output.", "COLUMN=VALUE"
    )


class EnsembleCommand(TableOutputOptions, EnsembleOptions, Command):
    """Blend several models' top-N tables into one top-K table."""

    @model_validator(mode="after")
    def _validate_pairs_layout(self) -> Self:
        is_csv = self.output.lower().removesuffix(".gz").endswith((".csv", ".tsv"))
        if self.layout == "pairs" and not is_csv:
            raise ValueError("--layout pairs ranks by row order, which only a .csv output keeps.")
        return self


class EvaluateCommand(EvaluateOptions, Command):
    """Score top-N tables against held-out pairs, and compare each with the first."""

    heading = "Writing"
    per_user: str | None = declare_option(None, "Also write each user's metrics.", "PATH")


class OverlapCommand(OverlapOptions, Command):
    """Show how far models agree, and what each adds."""


class TuneCommand(TuneOptions, Command):
    """Find the blend that scores best on users that it was not fitted to."""

    heading = "Writing"
    output: str = declare_option(..., "The recipe to write.", "FILE.yaml", min_length=1)


class CandidatesCommand(TableOutputOptions, CandidateOptions, Command):
    """Write each user's candidate items, with features for a reranker."""


class RetrieveCommand(TableOutputOptions, RetrieveOptions, Command):
    """Write a top-N table from a log alone: repeats, co-visited or trending items."""


class NegativesCommand(TableOutputOptions, NegativeOptions, Command):
    """Draw negative samples for an interaction log."""


class SplitCommand(SplitOptions, Command):
    """Split an interaction log into train, valid and test."""

    heading = "Writing"
    output: str = declare_option(
        ..., "The directory for the three tables.", "DIRECTORY", min_length=1
    )


COMMANDS: dict[str, type[Command]] = {
    "ensemble": EnsembleCommand,
    "evaluate": EvaluateCommand,
    "overlap": OverlapCommand,
    "tune": TuneCommand,
    "candidates": CandidatesCommand,
    "retrieve": RetrieveCommand,
    "negatives": NegativesCommand,
    "split": SplitCommand,
}
