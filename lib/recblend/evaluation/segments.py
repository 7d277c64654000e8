"""Groups of the truth's users, as `user, segment`, each with its segments' names in order."""

from itertools import pairwise

import numpy as np

from recblend import sql
from recblend.backends.protocols import Executor
from recblend.config import limits
from recblend.errors import InputError
from recblend.plan import Relation, build_query
from recblend.ranking.history import History
from recblend.tables.table import Table

COLD, NONE = "cold", "(no segment)"


def _select_users(truth: Table) -> Relation:
    return build_query("select distinct user from $rows", rows=truth.all_rows)


def segment_by_activity(
    executor: Executor, truth: Table, history: History
) -> tuple[Relation, list[str]]:
    """Group the users with no history, and the others in up to four groups of about equal size."""
    users = build_query(
        """select a.user, coalesce(user_item_count, 0) as user_item_count
        from $users a left join $counts b on a.user = b.user""",
        users=_select_users(truth),
        counts=history.users.source,
    )
    counts = executor.collect_rows(
        build_query(
            """select user_item_count, count(*) as users from $users
            where user_item_count > 0 group by user_item_count order by user_item_count""",
            users=users,
        )
    )
    user_item_count, cumulative_users = (
        [row["user_item_count"] for row in counts],
        np.cumsum([row["users"] for row in counts]),
    )
    ends = {
        int(np.searchsorted(cumulative_users, cumulative_users[-1] * q / 4)) + 1
        for q in range(1, 5)
        if counts
    }
    names = {0: COLD}
    for start, end in pairwise([0, *sorted(ends)]):
        min_count, max_count = user_item_count[start], user_item_count[end - 1]
        label = f"{min_count}-{max_count}" if max_count > min_count else str(max_count)
        names[max_count] = f"{label} item{'s' if max_count > 1 else ''}"
    cases = " ".join(
        f"when user_item_count <= {max_count} then {sql.quote_literal(name)}"
        for max_count, name in names.items()
    )
    return build_query(f"select user, case {cases} end as segment from $users", users=users), list(
        names.values()
    )


def segment_by_table(executor: Executor, truth: Table, table: Table) -> tuple[Relation, list[str]]:
    """Return the groups of a table. A user may be in several, or in none."""
    users = build_query(
        f"""select distinct a.user, coalesce(segment, {sql.quote_literal(NONE)}) as segment
        from $users a left join $segments b on a.user = b.user""",
        users=_select_users(truth),
        segments=table.rows,
    )
    distinct_names = build_query(
        f"select distinct segment from $users limit {limits.SEGMENTS + 1}", users=users
    )
    names = [row["segment"] for row in executor.collect_rows(distinct_names)]
    if len(names) > limits.SEGMENTS:
        raise InputError(f"{table.name} has over {limits.SEGMENTS} segments, which is the limit.")
    return users, sorted(names, key=lambda name: (name == NONE, len(name) * name.isdecimal(), name))
