"""Each input's agreement with the others, in this run and in the previous output's record."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from recblend.backends.protocols import Executor
from recblend.evaluation import agreement
from recblend.evaluation.top_lists import materialize_top_lists
from recblend.plan import Relation, build_query
from recblend.tables.records import Record
from recblend.tables.table import Table

#: The depth is fixed so that runs with different options stay comparable.
DEPTH, SAMPLE_USERS = 10, 5_000
#: `share_of_picks` depends on these options, so it is comparable only while they are unchanged.
_BLEND_OPTIONS = ("method", "k", "depth", "weights", "combine", "learned", "reranker")

Overlaps = Mapping[str, Mapping[str, float]]


def measure_overlaps(executor: Executor, models: Sequence[Table], top: Relation) -> Overlaps:
    """Return each pair of models' overlap at DEPTH, on a sample of the users in `top`."""
    users = executor.materialize(
        build_query(
            f"""select user from $top where rank = 1
            order by xxhash64(cast(user as string)) limit {SAMPLE_USERS}""",
            top=top,
        )
    )
    sampled = "select a.* from $rows a semi join $users b on a.user = b.user"
    samples = [
        replace(
            model,
            all_rows=build_query(sampled, rows=model.all_rows, users=users),
            row_count=min(model.row_count, SAMPLE_USERS * model.max_list_length),
        )
        for model in models
    ]
    pairs = agreement.compare_model_pairs(
        executor, materialize_top_lists(executor, samples, (), DEPTH), DEPTH, 0.9
    )
    overlaps = {a.name: {b.name: 0.0 for b in models if b is not a} for a in models}
    for (first_index, second_index), (_, value, _) in pairs.items():
        first, second = models[first_index].name, models[second_index].name
        overlaps[first][second] = overlaps[second][first] = round(value, 6)
    return overlaps


def compare_with_record(
    summary: Mapping[str, Any], options: Mapping[str, Any], record: Record | None
) -> dict[str, Any] | None:
    """Return each model's agreement `now` and `before`, or None if `record` is not comparable."""
    if record is None or "input_overlap" not in summary:
        return None
    counts = record["counts"]
    names = [name for name in summary["share_of_picks"] if name in counts.get("share_of_picks", ())]
    if len(names) < 2:
        return None
    if "input_overlap" in counts:
        measure = "input_overlap"
        now, before = (_get_max_overlaps(run[measure], names) for run in (summary, counts))
    elif len(names) == len(summary["share_of_picks"]) == len(counts["share_of_picks"]) and all(
        options.get(key) == record["options"].get(key) for key in _BLEND_OPTIONS
    ):
        measure = "share_of_picks"
        now, before = map(_estimate_shared_picks, (summary, counts))
    else:
        return None
    return {"measure": measure, "now": now, "before": before}


def _get_max_overlaps(overlaps: Overlaps, names: Sequence[str]) -> dict[str, float]:
    """Return each model's largest overlap with another of `names`."""
    return {a: max(overlaps[a][b] for b in names if b != a) for a in names}


def _estimate_shared_picks(counts: Mapping[str, Any]) -> dict[str, float]:
    """Return an upper bound on the fraction of picks that each model shares with another."""
    by_votes = counts["picks_by_votes"]
    shared = sum(n for votes, n in by_votes.items() if int(votes) > 1) / sum(by_votes.values())
    return {name: min(fraction, shared) for name, fraction in counts["share_of_picks"].items()}
