"""Co-visitation: the items that users had soon before or after an item.

The `pairs` that these functions take are `EventLog.pairs`.
"""

from collections.abc import Iterable

from recblend import sql
from recblend.plan import PartitionByUser, Relation, build_query
from recblend.retrieval.fixed_point import SCALE, to_fixed_point

#: Each of a user's items is linked to this many earlier ones, so the cost is linear in the log.
MAX_DISTANCE = 10
#: The neighbors that are kept for each item.
NEIGHBOR_COUNT = 100
#: A user's profile is this many of the latest items.
PROFILE_LENGTH = 50
#: For each affinity, SQL for the weight of an item of the profile.
AFFINITIES = {
    "affinity_recent": "pow(0.6e0, later_visits) * pow(0.93e0, later_items)",
    "affinity_last": "if(later_visits = 0, 1e0, 0e0)",
    "affinity_all": "1e0",
}
#: About how many rows of a blend's input cost as much memory as one item of a profile.
_PROFILE_COST = 10


def select_links(pairs: Relation) -> Relation:
    """Return `low, high, upward, downward`: two items, and the weight in each direction."""
    distances = range(1, MAX_DISTANCE + 1)
    items, visits = (
        sql.build_array(f"lead({column}, {distance}) over w" for distance in distances)
        for column in ("item", "later_visits")
    )
    rows = build_query(
        f"""select item, later_visits, {items} as earlier_items, {visits} as earlier_visits
        from $pairs window w as (partition by user order by recency_rank)""",
        pairs=pairs,
    )
    rows = build_query(
        f"""select item, try_element_at(earlier_items, distance) as earlier, distance,
            try_element_at(earlier_visits, distance) = later_visits as is_same_visit
        from (select *, explode(sequence(1, {MAX_DISTANCE})) as distance from $rows)""",
        rows=rows,
    )
    upward, downward = (
        to_fixed_point(f"if(is_same_visit, 0.8e0, if({is_forward}, 1e0, 0.6e0)) / sqrt(distance)")
        for is_forward in ("earlier < item", "earlier > item")
    )
    return build_query(
        f"""select least(earlier, item) as low, greatest(earlier, item) as high,
            cast(sum({upward}) as bigint) as upward, cast(sum({downward}) as bigint) as downward
        from $rows where earlier is not null group by 1, 2""",
        rows=rows,
    )


def select_similarities(links: Relation) -> Relation:
    """Return `origin, item, similarity`: each link's weight, damped by its items' total weights."""
    directed = build_query(
        """select if(is_upward, low, high) as origin, if(is_upward, high, low) as item,
            if(is_upward, upward, downward) as weight
        from (select *, explode(array(true, false)) as is_upward from $links)""",
        links=links,
    )
    outgoing, incoming = (
        build_query(
            f"""select {key}, pow(cast(sum(weight) as double) / {SCALE}, {exponent}) as damping
            from $rows group by {key}""",
            rows=directed,
        )
        for key, exponent in (("origin", "0.5e0"), ("item", "0.3e0"))
    )
    return build_query(
        """select a.origin, a.item,
            cast(floor(weight / b.damping / c.damping + 0.5e0) as bigint) as similarity
        from $rows a join $outgoing b on a.origin = b.origin join $incoming c on a.item = c.item""",
        rows=directed,
        outgoing=outgoing,
        incoming=incoming,
    )


def select_neighbors(similarities: Relation, item_order: str) -> Relation:
    """Return the rows of each `origin` with the highest similarity. `item_order` breaks ties."""
    rank = f"row_number() over (partition by origin order by similarity desc, {item_order})"
    return build_query(
        f"""select origin, item, similarity from (select *, {rank} as rank from $rows)
        where rank <= {NEIGHBOR_COUNT}""",
        rows=similarities,
    )


def select_affinities(
    pairs: PartitionByUser,
    neighbors: Relation,
    names: Iterable[str],
    candidates: Relation | None = None,
) -> Relation:
    """Return `user, item` and the named affinities, as a per-user plan.

    An affinity is the weighted sum of the similarities from the user's profile to the item. With
    `candidates`, a per-user plan of `user, item`, only those pairs get a row.
    """
    names = list(names)
    weights = (f"{to_fixed_point(AFFINITIES[name])} as {name}" for name in names)
    profiles = build_query(
        f"""select user, item as origin, {", ".join(weights)} from $pairs
        where recency_rank <= {PROFILE_LENGTH}""",
        pairs=PartitionByUser(pairs.source, pairs.row_count * _PROFILE_COST),
    )
    rows = build_query(
        "select a.*, item, similarity from $profiles a join $neighbors b on a.origin = b.origin",
        profiles=profiles,
        neighbors=neighbors,
    )
    if candidates is not None:
        rows = build_query(
            "select a.* from $rows a semi join $pairs b on a.user = b.user and a.item = b.item",
            rows=rows,
            pairs=candidates,
        )
    sums = (
        f"cast(sum({name} * similarity) as double) / {sql.format_double(SCALE**2)} as {name}"
        for name in names
    )
    return build_query(
        f"select user, item, {', '.join(sums)} from $rows group by user, item", rows=rows
    )
