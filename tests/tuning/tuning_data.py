"""Synthetic models and logs for the tests of `tune`."""

import numpy as np
import pandas as pd


def select_top_items(scores, count):
    """Return each row's best columns as a table of user, item and score."""
    items = np.argsort(-scores, axis=1)[:, :count]
    rows = {"user": np.arange(len(scores)).repeat(count), "item": items.ravel()}
    return pd.DataFrame(rows | {"score": np.take_along_axis(scores, items, 1).ravel()})


def generate_noisy_models(noise_levels, user_count=1500, seed=0):
    """Return models that observe the users' preferences with noise, and two truths."""
    rng = np.random.default_rng(seed)
    preferences = rng.normal(size=(user_count, 80))

    def draw_lists(noise, count):
        return select_top_items(preferences + noise * rng.normal(size=preferences.shape), count)

    models = {f"m{index}": draw_lists(noise, 20) for index, noise in enumerate(noise_levels)}
    return models, draw_lists(1, 5), draw_lists(1, 5)


def generate_log(user_count=300, day_count=50, seed=0):
    """Return a log in which users repeat their favorites, and the bestsellers change slowly."""
    rng = np.random.default_rng(seed)
    users = np.arange(user_count).repeat(40)
    days = rng.uniform(0, day_count, len(users))
    favorites = rng.integers(0, 200, (user_count, 6))[users, rng.integers(0, 6, len(users))]
    bestsellers = (days + rng.integers(0, 15, len(users))).astype(int)
    items = np.where(rng.random(len(users)) < 0.5, favorites, bestsellers)
    times = pd.Timestamp("2027-01-01") + pd.to_timedelta((days * 86_400).astype(int), "s")
    return pd.DataFrame({"user": users, "item": items, "timestamp": times})
