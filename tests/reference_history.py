"""A plain implementation of the definitions in docs/retrieval.md, and logs to test with."""

from collections import Counter, defaultdict

import numpy as np
import pandas as pd


def generate_log(user_count=30, item_count=25, max_length=9, time_count=400, seed=0):
    """Return a log with repeats. Its times are unique unless `time_count` is too small."""
    rng = np.random.default_rng(seed)
    users = np.arange(user_count).repeat(rng.integers(1, max_length + 1, user_count))
    items = (item_count * rng.random(len(users)) ** 2).astype(int)
    times = rng.choice(time_count, len(users), replace=time_count < len(users))
    return pd.DataFrame({"user": users, "item": items, "time": times})


def compute_ages(log):
    return (log.time.rank(ascending=False) - 0.5) / len(log)


def compute_trends(log, half_life):
    weights = (0.5 ** (compute_ages(log) / half_life)).groupby(log.item).sum()
    return weights / weights.sum()


def compute_decayed_counts(log):
    return (0.5 ** (compute_ages(log) / 0.3)).groupby([log.user, log.item]).sum()


def count_later_visits(log):
    visits = log.groupby("user").time.rank(method="dense", ascending=False) - 1
    return visits.groupby([log.user, log.item]).min()


def compute_affinities(log, weigh=lambda visits, items: 0.6**visits * 0.93**items):
    """Return the affinity by (user, item). No two of a user's items may tie in time."""
    profiles = {
        user: visits[user].sort_values() for user, visits in count_later_visits(log).groupby("user")
    }
    links, outgoing, incoming = defaultdict(Counter), Counter(), Counter()
    for profile in profiles.values():
        for index, later in enumerate(profile.index):
            for distance, earlier in enumerate(profile.index[index + 1 : index + 11], 1):
                for origin, item, factor in (earlier, later, 1), (later, earlier, 0.6):
                    links[origin][item] += factor / distance**0.5
                    outgoing[origin] += factor / distance**0.5
                    incoming[item] += factor / distance**0.5
    affinities = Counter()
    for user, profile in profiles.items():
        for index, (origin, later_visits) in enumerate(profile.items()):
            for item, weight in links[origin].items():
                similarity = weight / outgoing[origin] ** 0.5 / incoming[item] ** 0.3
                affinities[user, item] += weigh(later_visits, index) * similarity
    return dict(affinities)


def compute_source_scores(log):
    """Return each source's score by (user, item)."""
    trends = compute_trends(log, 0.04)
    return {
        "repeat": {pair: n + trends[pair[1]] for pair, n in compute_decayed_counts(log).items()},
        "covisit": compute_affinities(log),
        "trending": {(user, item): v for user in set(log.user) for item, v in trends.items()},
    }
