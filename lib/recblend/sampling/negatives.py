"""`negatives`: draw negative samples for a log."""

from dataclasses import replace
from typing import NamedTuple, NotRequired, cast

import pyarrow as pa

from recblend.backends import types
from recblend.backends.protocols import ResultRows
from recblend.config.sampling import NegativeOptions
from recblend.context import RunContext, RunResult, RunSummary
from recblend.errors import InputError
from recblend.plan import MapBatches, Relation
from recblend.sampling.sampler import COUNT_NAMES, Sampler
from recblend.sampling.sql_plan import SamplingPlan
from recblend.sampling.times import build_time_keys
from recblend.tables import specs
from recblend.tables.validation import ValidatedTables


class NegativesSummary(RunSummary):
    """The summary of `negatives`, as `--json` prints it."""

    users: int
    positives: int
    negatives: int
    #: The users who got fewer negatives than requested, and the number that is missing.
    short_users: int
    shortfall: int
    #: Negatives per positive.
    ratio: float
    output: NotRequired[str]


class PreparedSampler(NamedTuple):
    """A sampler with its catalog, the rows of users that it takes, and its output's schema."""

    sampler: Sampler
    users: Relation
    schema: pa.Schema


def get_table_specs(options: NegativeOptions) -> dict[str, specs.TableSpec]:
    """Return the spec of each option's table."""
    log, catalog = specs.LOG if options.min_rating is None else specs.RATED_LOG, specs.CATALOG
    if options.time_aware:
        log = replace(log, required=(*log.required, "time"))
        catalog = replace(catalog, optional=("time",))
    return {
        "inputs": log,
        "catalog": catalog,
        "exclude": specs.EXCLUDE,
        "hard": specs.MODEL,
        "impressions": specs.LOG,
    }


def prepare_sampler(
    context: RunContext, options: NegativeOptions, tables: ValidatedTables
) -> PreparedSampler:
    """Build the catalog and group each user's items."""
    executor, log, catalog = context.executor, tables["inputs"][0], tables.get_single("catalog")
    tables.require_shared(tables["catalog"], [log])
    tables.require_shared(tables["impressions"], [log], ["user"])
    tables.require_shared(tables["impressions"] if catalog else [], tables["catalog"], ["item"])
    known_tables = [log, *tables["catalog"], *tables["impressions"]]
    tables.require_shared(tables["exclude"] + tables["hard"], known_tables)
    if options.strategy == "impressions" and not tables["impressions"]:
        has_label = log.has_column("label")
        if not (has_label and executor.collect_rows(log.select("1", "label <= 0 limit 1"))):
            raise InputError(
                f"--strategy impressions needs rows of label 0, and {log.name} has none. Name its "
                "label column with --columns label=NAME, or give the shown pairs as --impressions."
            )
    context.report_step("Finding the catalog")
    plan = SamplingPlan(
        options,
        log,
        catalog,
        tables["exclude"],
        tables.get_single("hard"),
        tables.get_single("impressions"),
        build_time_keys(executor, log, catalog) if options.time_aware else None,
    )
    items = executor.materialize(plan.index_items())
    sampler = plan.build_sampler(executor, items)
    users = executor.materialize_by_user(plan.group_entries(items))
    return PreparedSampler(sampler, users, plan.build_schema())


def run_negatives(context: RunContext, options: NegativeOptions) -> RunResult[NegativesSummary]:
    """Return the table `rows`, which is drawn while it is written."""
    tables = context.validate_tables()
    sampler, users, schema = prepare_sampler(context, options, tables)
    portable_schema = pa.schema(
        (f"c{index}", types.to_portable_type(field.type)) for index, field in enumerate(schema)
    )
    rows = MapBatches(users, sampler.generate_rows, portable_schema, needs_whole_users=False)
    if not context.needs_summary:
        return RunResult(None, {"rows": ResultRows(rows, schema)})
    count_schema = pa.schema((name, pa.int64()) for name in COUNT_NAMES)
    partial_counts = context.executor.collect_table(
        MapBatches(users, sampler.count_rows, count_schema, needs_whole_users=False)
    )
    counts = {name: sum(partial_counts[name].to_pylist()) for name in COUNT_NAMES}
    row_count = {
        "pointwise": counts["positives"] + counts["negatives"],
        "triplet": counts["negatives"],
        "list": counts["users" if options.per == "user" else "positives"],
    }[options.layout]
    ratio = counts["negatives"] / counts["positives"]
    summary = cast(NegativesSummary, {**counts, "ratio": ratio, **context.summarize_run(tables)})
    return RunResult(summary, {"rows": ResultRows(rows, schema, row_count)})
