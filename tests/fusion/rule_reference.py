"""The rules in plain Python, one user at a time, from "The order" in docs/rules.md."""

import random
from collections import Counter
from dataclasses import dataclass
from fractions import Fraction

import pandas as pd
import reference
from helpers import generate_models, make_frames, make_pairs

ITEMS = range(40)


@dataclass
class Case:
    """A run's data as Python objects. Tables by user have the key None if they are for everyone."""

    models: dict
    options: dict
    #: By item and column: a list of values.
    catalog: dict
    allowed_pairs: set | None
    excluded: list
    seen: list
    #: Each user's segment, or None without `--users`.
    users: dict | None
    fallback_key: str | None
    fallback: dict
    pins: dict
    boosts: dict


def generate_case(seed, user_count=14, **overrides):
    """Draw each rule, and each form of its table, at random."""
    rng, users = random.Random(seed), range(user_count + 2)
    k = rng.randint(1, 8)

    def draw_tables(draw):
        return rng.choice([{}, {None: draw()}, {user: draw() for user in users if user % 4}])

    def draw_pins():
        return dict(zip(rng.sample(range(1, k + 3), 2), rng.sample(ITEMS, 2), strict=True))

    def draw_boosts():
        values = ["0.01", "0.3", "0.5", "1", "1.5", "2", "4", "30"]
        return {item: rng.choice(values) for item in rng.sample(ITEMS, rng.choice([3, 12, 40]))}

    caps = [{}, {"brand": 1}, {"genre": 2}, {"brand": 2, "genre": 3}, {"size": 2, "genre": 2}]
    options = {
        "method": rng.choice(["borda", "vote", "zscore", "rrf"]),
        "k": k,
        "depth": rng.choice([None, None, 4]),
        "weights": rng.choice([{}, {"m0": 0}, {"m1": 2.5}]),
        "max_per": rng.choice(caps),
        "min_from": rng.choice([{}, {"m0": min(k, 2)}, {"m2": 1, "m0": k // 2 + 1}]),
    }
    catalog = {
        item: {
            "brand": rng.sample("aaabbcdef", rng.choice([0, 1, 1, 1])),
            "genre": rng.sample("abcde", rng.randint(0, 3)),
            "size": [rng.choice("SL")],
        }
        for item in rng.sample(ITEMS, 35)
    }
    pairs = [(user, item) for user in users for item in catalog]
    fallback_key = rng.choice([None, None, "user", "segment"])
    keys = {None: [None], "user": users, "segment": "xy"}[fallback_key]
    has_users = fallback_key == "segment" or rng.random() < 0.3
    return Case(
        models=generate_models(seed, users=user_count, items=20),
        options=options | overrides,
        catalog=catalog,
        allowed_pairs=set(rng.sample(pairs, len(pairs) // 2)) if rng.random() < 0.2 else None,
        excluded=rng.sample(ITEMS, 3),
        seen=rng.sample(pairs, 4 * user_count),
        users={user: "xyz"[user % 3] for user in users[1:]} if has_users else None,
        fallback_key=fallback_key,
        fallback={key: rng.sample(ITEMS, 36) for key in keys} if rng.random() < 0.8 else {},
        pins=draw_tables(draw_pins),
        boosts=draw_tables(draw_boosts),
    )


def build_arguments(case):
    """Return the keywords of `recblend.ensemble`."""

    def make_table(tables, columns, key="user"):
        rows = [(name, *row) for name, table in tables.items() for row in table.items()]
        frame = pd.DataFrame(rows, columns=[key, *columns])
        return frame.drop(columns=key) if None in tables else frame

    catalog = pd.DataFrame([{"item": item, **values} for item, values in case.catalog.items()])
    catalog = catalog.explode("brand").explode("size")
    if case.allowed_pairs:
        catalog = catalog.merge(make_pairs(sorted(case.allowed_pairs)))
    arguments = case.options | {
        "tables": make_frames(case.models),
        "catalog": catalog.reset_index(drop=True),
        "exclude": pd.DataFrame({"item": case.excluded}),
        "seen": make_pairs(case.seen),
        "allow_disjoint": True,
    }
    if case.users:
        arguments["users"] = pd.DataFrame(case.users.items(), columns=["user", "segment"])
    if case.fallback:
        ranked = {key: dict(enumerate(items)) for key, items in case.fallback.items()}
        arguments["fallback"] = make_table(ranked, ["rank", "item"], case.fallback_key or "user")
    if case.pins:
        arguments["pin"] = make_table(case.pins, ["rank", "item"])
    if case.boosts:
        arguments["boost"] = make_table(case.boosts, ["item", "boost"]).astype({"boost": float})
    return arguments


def apply_rules(case):
    """Return rows of (user, item, rank, score, votes, rule, rank_before_rules), and the counts."""
    options, rows, counts = case.options, [], Counter()
    users = set(case.users or (row[0] for model in case.models.values() for row in model))
    allowed_pairs = case.allowed_pairs or {(u, item) for u in users for item in case.catalog}
    blocked = {(u, i) for u in users for i in ITEMS if i in case.excluded} | set(case.seen)
    blocked |= {(u, i) for u in users for i in ITEMS} - allowed_pairs
    method, weights = options["method"], options["weights"]
    depth = options["depth"] or (2 * options["k"] if method in ("vote", "borda") else 99)
    blended = reference.blend_models(case.models, method, 99, depth, weights, blocked)
    if (options["max_per"] or options["min_from"]) and not options["depth"]:
        depth = None
    names = sorted(case.models, key=lambda name: weights.get(name) == 0)
    lists = {name: reference.rank_items(case.models[name], blocked, depth) for name in names}
    counts["pins.unused"] = sum(len(p) for u, p in case.pins.items() if u not in {None, *users})
    for user in sorted(users):
        scores = {row[1]: row[3:] for row in blended if row[0] == user and row[4]}
        listed = {name: [item for item, _ in lists[name].get(user, [])] for name in names}
        key = {None: None, "user": user, "segment": (case.users or {}).get(user)}[case.fallback_key]
        fallback = [item for item in case.fallback.get(key, []) if (user, item) not in blocked]
        unscored = [item for items in listed.values() for item in items]
        candidates = list(dict.fromkeys([*scores, *unscored, *fallback]))
        pins = {}
        for rank, item in case.pins.get(None, case.pins.get(user, {})).items():
            state = "blocked" if (user, item) in blocked else "placed"
            state = "unused" if rank > options["k"] else state
            counts[f"pins.{state}"] += 1
            pins |= {rank: item} if state == "placed" else {}
        boosts = case.boosts.get(None, case.boosts.get(user, {}))
        picks = select_items(case, candidates, listed, pins, boosts, counts)
        for rank, (item, rule) in enumerate(picks, 1):
            blended_rank = candidates.index(item) + 1 if item in scores else None
            rows.append((user, item, rank, *scores.get(item, (0, 0)), rule, blended_rank))
    return rows, counts


def select_items(case, candidates, listed, pins, boosts, counts):
    """Return one user's (item, rule) pairs in order of rank, and add to `counts`."""
    k, caps, quotas = (case.options[name] for name in ("k", "max_per", "min_from"))
    pinned = list(pins.values())
    boosts = {item: Fraction(boosts.get(item, 1)) for item in candidates if item not in pinned}
    queue = sorted(boosts, key=lambda item: (candidates.index(item) + 1) / boosts[item])

    def has_room(item, items):
        return len(items) < k and all(
            sum(value in case.catalog[other][column] for other in items) < limit
            for column, limit in caps.items()
            for value in case.catalog[item][column]
        )

    def is_unmet(name, items):
        return len(set(items) & set(listed[name])) < quotas[name]

    def fill_list(items):
        items = list(items)
        for item in queue:
            if item not in items and has_room(item, items):
                items.append(item)
        return items

    plain, reserved = fill_list(pinned), list(pinned)
    for name in quotas if any(is_unmet(name, plain) for name in quotas) else ():
        for item in queue:
            is_needed = item in listed[name] and is_unmet(name, reserved)
            if is_needed and item not in reserved and has_room(item, reserved):
                reserved.append(item)
    final = fill_list(reserved)
    added, rejected_counts, picks = set(reserved) - set(plain), [0], []
    for item in (item for item in queue if item in final):
        rule = None
        if item not in reserved:
            rejected_counts.append(len(set(queue[: queue.index(item)]) - set(final)))
            rule = "max-per" if rejected_counts[-1] else None
        picks.append(
            (item, "min-from" if item in added else rule if boosts[item] == 1 else "boost")
        )
        counts["boosts.raised"] += boosts[item] > 1
    counts["removed.max-per"] += max(rejected_counts)
    counts["boosts.lowered"] += sum(boosts.get(item, 1) < 1 for item in candidates[:k])
    for name in quotas if final else ():
        counts[f"quotas.{name}.added"] += len(added & set(listed[name]))
        counts[f"quotas.{name}.unmet"] += is_unmet(name, final)
    for rank in sorted(pins):
        picks.insert(rank - 1, (pins[rank], "pin"))
    return picks
