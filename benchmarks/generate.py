"""Seeded benchmark data: model tables with a truth and a seen table, or an interaction log.

python benchmarks/generate.py models DIRECTORY --users 100000 --models 5 --length 50
python benchmarks/generate.py log DIRECTORY --users 100000 --items 50000 --per-user 50
"""

import hashlib
from pathlib import Path

import click
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

USERS_PER_FILE = 25_000
ITEMS = 50_000


def write_part(directory, part, columns, *, text=(), order=None):
    table = pa.table(columns)
    for name in text:
        encoded = table[name].combine_chunks().dictionary_encode()
        digests = [hashlib.sha256(b"%d" % i).hexdigest() for i in encoded.dictionary.to_pylist()]
        index = table.column_names.index(name)
        table = table.set_column(index, name, pa.array(digests).take(encoded.indices))
    directory.mkdir(parents=True, exist_ok=True)
    pq.write_table(table if order is None else table.take(order), directory / f"{part:05}.parquet")


def generate_models(
    directory, users=100_000, models=5, length=50, text=False, shuffled=False, seed=0
):
    """Each model ranks 4 x `length` candidates by the user's preference plus independent noise."""
    rng = np.random.default_rng(seed)
    directory, candidate_count = Path(directory), 4 * length
    ids = rng.permutation(users) if shuffled else np.arange(users)
    for part, start in enumerate(range(0, users, USERS_PER_FILE)):
        user = ids[start : start + USERS_PER_FILE]
        steps = rng.integers(1, ITEMS // candidate_count, (len(user), candidate_count))
        items = (rng.integers(0, ITEMS, (len(user), 1)) + steps.cumsum(axis=1)) % ITEMS
        preference = rng.standard_normal(items.shape, dtype=np.float32)
        model_specs = {f"m{m}": (length, 0.8 + 0.1 * m) for m in range(models)}
        for name, (count, noise) in (model_specs | {"truth": (8, 1.5), "seen": (20, 6.0)}).items():
            score = preference + noise * rng.standard_normal(items.shape, dtype=np.float32)
            top = np.argsort(-score, axis=1)[:, :count]
            columns = {
                "user": user.repeat(count),
                "item": np.take_along_axis(items, top, 1).ravel(),
            }
            if name in model_specs:
                top_scores = np.take_along_axis(score, top, 1).ravel()
                columns["score"] = top_scores.astype(np.float64) * (1 + noise) + noise
            order = rng.permutation(len(user) * count) if shuffled else None
            write_part(directory / name, part, columns, text=["user"] if text else [], order=order)


def generate_log(
    directory, users=100_000, items=50_000, per_user=50, text=False, seed=0, timed=False
):
    """Activity is log-normal and item popularity has a long tail; a few rows repeat."""
    rng = np.random.default_rng(seed)
    for part, start in enumerate(range(0, users, USERS_PER_FILE)):
        user = np.arange(start, min(start + USERS_PER_FILE, users))
        activity = rng.lognormal(np.log(per_user) - 0.32, 0.8, len(user))
        user = user.repeat(np.ceil(activity).astype(int))
        item = (items * rng.random(len(user)) ** 2.5).astype(np.int64)
        columns = {"user": user, "item": item}
        if timed:  # items are released throughout a year, and each event follows its item's release
            release = item * (5**0.5 - 1) / 2 % 1
            elapsed = np.random.default_rng([seed, part, 1]).uniform(release, 1)
            columns["time"] = (1_767_225_600 + elapsed * 365 * 86_400).astype("datetime64[s]")
        write_part(Path(directory), part, columns, text=["user", "item"] if text else [])


def generate_rules(directory, seed=0):
    """A catalog with 200 brands and 1 to 3 of 20 genres for an item, 2 pins and 5,000 boosts."""
    rng, directory = np.random.default_rng(seed), Path(directory)
    genres = [rng.choice(20, count, replace=False) for count in rng.integers(1, 4, ITEMS)]
    brands = (200 * rng.random(ITEMS) ** 2).astype(np.int64)
    boosted = rng.choice(ITEMS, 5_000, replace=False)
    tables = {
        "catalog": {"item": np.arange(ITEMS), "brand": brands, "genre": genres},
        "pins": {"item": [7, 11], "rank": [1, 5]},
        "boosts": {"item": boosted, "boost": rng.choice([0.5, 2, 4], len(boosted))},
    }
    for name, columns in tables.items():
        write_part(directory / name, 0, columns)


GENERATORS = {"models": generate_models, "log": generate_log, "rules": generate_rules}


@click.command(help=__doc__)
@click.argument("dataset", type=click.Choice(list(GENERATORS)))
@click.argument("directory")
@click.option("--users", type=int)
@click.option("--models", type=int)
@click.option("--length", type=int)
@click.option("--items", type=int)
@click.option("--per-user", type=int)
@click.option("--seed", type=int)
@click.option("--text", is_flag=True, help="64-character ids.")
@click.option("--shuffled", is_flag=True, help="Rows in random order.")
def main(dataset, directory, **options):
    GENERATORS[dataset](directory, **{k: v for k, v in options.items() if v})


if __name__ == "__main__":
    main()
