"""The table of methods, applied to ranked lists."""

from collections.abc import Sequence

from recblend import sql
from recblend.config.ensemble import BlendOptions
from recblend.config.methods import FusionMethod
from recblend.plan import Relation, build_query, union_all


def substitute_constants(formula: str, options: BlendOptions) -> str:
    """Return a formula from the table of methods, with the options' constants in it."""
    names = ("rrf_c", "phi", "gamma", "sigma")
    return formula.format(**{name: sql.format_double(getattr(options, name)) for name in names})


def add_points(
    rows: Relation,
    method: FusionMethod,
    options: BlendOptions,
    model_names: Sequence[str],
    weights: Sequence[float],
) -> Relation:
    """Add the `points` of each row that has a `weight`. Only active models are named."""
    points = substitute_constants(method.points, options)
    if method.terms:
        points = _build_learned_points(method, [options.learned[name] for name in model_names])
    if method.unlisted_points:
        rows = _add_unlisted_rows(rows, weights)
        points = f"if(rank is null, {method.unlisted_points}, {points})"
    points = f"if(weight is null, null, cast({points} as double))"
    return build_query(f"select *, {points} as points from $rows", rows=rows)


def _build_learned_points(method: FusionMethod, numbers: Sequence[Sequence[float]]) -> str:
    arrays = [sql.build_array(map(sql.format_double, values)) for values in numbers]

    def build_term(index: str, factor: str) -> str:
        number = sql.select_by_index(
            "model", [f"try_element_at({a}, cast({index} as int) + 1)" for a in arrays]
        )
        return f"coalesce({number}, {method.unlisted_points or 0}) * ({factor})"

    return " + ".join(build_term(*term) for term in method.terms)


def _add_unlisted_rows(rows: Relation, weights: Sequence[float]) -> Relation:
    """Add a row without a rank for each active model that does not list a candidate."""
    voted = build_query("select * from $rows where weight is not null", rows=rows)
    grid = build_query(
        f"""select *, explode(sequence(0, {len(weights) - 1})) as model from (
            select user, item, count(*) over (partition by user) as candidates
            from $voted group by user, item)""",
        voted=voted,
    )
    weight = sql.select_by_index("a.model", [sql.format_double(value) for value in weights])
    votes = build_query(
        f"""select a.user, a.item, cast(a.model as int) as model, key, slot, rank,
        {weight} as weight,
            candidates, count(rank) over (partition by a.user, a.model) as n
        from $grid a left join $voted b
        on a.user = b.user and a.item = b.item and a.model = b.model""",
        grid=grid,
        voted=voted,
    )
    unweighted_rows = build_query(
        "select user, item, model, key, slot, rank, weight, 1, n from $rows where weight is null",
        rows=rows,
    )
    return union_all([votes, unweighted_rows])


def add_pairwise_comparisons(items: Relation, weights: Sequence[float], digits: int) -> Relation:
    """Add Copeland's `total`: the comparisons that an item wins, less those that it loses.

    `active_rank0` and so on are an item's rank in each model. An unlisted item comes last.
    """
    margin = " + ".join(
        f"{sql.format_double(weight / max(weights))} * "
        f"sign(coalesce(b.active_rank{model}, {2**30}) - coalesce(a.active_rank{model}, {2**30}))"
        for model, weight in enumerate(weights)
    )
    totals = build_query(
        f"""select a.user, a.item, cast(sum(sign(rint(({margin}) * 1e{digits}))) as double) as total
        from $items a join $items b on a.user = b.user and b.votes > 0 group by a.user, a.item""",
        items=items,
    )
    return build_query(
        """select a.*, total
        from $items a left join $totals b on a.user = b.user and a.item = b.item""",
        items=items,
        totals=totals,
    )
