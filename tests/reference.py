"""Blending in plain Python, straight from the formulas in docs/blending.md."""

import statistics
from collections import defaultdict


def rank_items(rows, seen=(), depth=None):
    """Each user's (item, score) pairs, best first."""
    best = defaultdict(dict)
    for user, item, score in rows:
        if (user, item) not in seen:
            best[user][item] = max(score, best[user].get(item, score))
    return {u: sorted(s.items(), key=lambda e: (-e[1], e[0]))[:depth] for u, s in best.items()}


def compute_points(method, scores):
    n, places = len(scores), range(1, len(scores) + 1)
    if method in ("zscore", "zscore-floor"):
        sd = statistics.stdev(scores) if n > 1 else 0
        origin = statistics.mean(scores) if method == "zscore" else min(scores)
        return [(score - origin) / sd if sd else 0 for score in scores]
    return [{"vote": 1, "borda": (n - r + 1) / n, "rrf": 1 / (60 + r)}[method] for r in places]


def blend_models(
    models, method="borda", k=10, depth=None, weights=None, seen=(), fallback=(), users=None
):
    """Rows of (user, item, rank, score, votes)."""
    depth = depth or (2 * k if method in ("vote", "borda") else None)
    weights = dict.fromkeys(models, 1) | (weights or {})
    lists = {name: rank_items(rows, set(seen), depth) for name, rows in models.items()}
    result = []
    for user in sorted(users or {row[0] for rows in models.values() for row in rows}):
        total, votes, spare = {}, defaultdict(int), []
        for name, weight in weights.items():
            mine = lists[name].get(user, [])
            if not weight:
                spare += [item for item, _ in mine]
            elif mine:
                for (item, _), gain in zip(
                    mine, compute_points(method, [s for _, s in mine]), strict=True
                ):
                    total[item] = total.get(item, 0) + weight * gain
                    votes[item] += 1
        order = sorted(total, key=lambda item: -round(total[item], 10))
        spare += [item for item in fallback if (user, item) not in seen]
        for rank, item in enumerate(list(dict.fromkeys(order + spare))[:k], 1):
            result.append((user, item, rank, total.get(item, 0), votes[item]))
    return result


def assert_same_lists(actual, expected):
    actual = sorted(actual, key=lambda row: (row[0], row[2]))
    assert [(*r[:3], r[4]) for r in actual] == [(*r[:3], r[4]) for r in expected]
    assert max(abs(a[3] - b[3]) for a, b in zip(actual, expected, strict=True)) < 1e-9
