"""A LambdaRank reranker as a team would write it: ranks, scores, z-scores, popularity, activity.

python benchmarks/reranker.py MODELS_DIRECTORY SPLIT_DIRECTORY K

It reads each model's NAME.parquet, and train, valid and test.parquet. It learns from valid, and
prints its recall@K on test with the valid items left out of the lists.
"""

import json
import sys
import time
from pathlib import Path

import lightgbm
import polars as pl

DEPTH, PAIR = 50, ["user", "item"]
PARAMETERS = {"objective": "lambdarank", "learning_rate": 0.05, "min_data_in_leaf": 200}


def read_top_items(path):
    score, rank = pl.col("score"), f"{path.stem}_rank"
    rows = pl.read_parquet(path).select(
        pl.col(PAIR).cast(pl.Int32),
        score.rank("ordinal", descending=True).over("user").alias(rank),
        score.alias(f"{path.stem}_score"),
        ((score - score.mean()) / score.std()).over("user").alias(f"{path.stem}_z"),
    )
    return rows.filter(pl.col(rank) <= DEPTH)


def build_candidates(models, train, valid):
    joined, *others = map(read_top_items, sorted(models.glob("*.parquet")))
    for other in others:
        joined = joined.join(other, PAIR, "full", coalesce=True)
    return (
        joined.join(train.group_by("item").len("popularity"), "item", "left")
        .join(train.group_by("user").len("activity"), "user", "left")
        .join(valid.with_columns(label=1), PAIR, "left")
        .with_columns(pl.col("label", "popularity", "activity").fill_null(0))
        .sort(PAIR)
    )


def build_matrix(rows):
    return rows.drop(*PAIR, "label").cast(pl.Float32).to_numpy()


def train_ranker(rows):
    rows = rows.filter(pl.col("label").max().over("user") > 0)
    sizes = rows.group_by("user", maintain_order=True).len()["len"].to_numpy()
    data = lightgbm.Dataset(build_matrix(rows), rows["label"].to_numpy(), group=sizes)
    return lightgbm.train(PARAMETERS | {"verbose": -1}, data, num_boost_round=100)


def compute_recall(ranker, rows, test, k):
    score = pl.col("score")
    top = rows.select(*PAIR, score=ranker.predict(build_matrix(rows)))
    top = top.filter(score.rank("ordinal", descending=True).over("user") <= k)
    by_user = test.join(top, PAIR, "left").group_by("user").agg(score.is_not_null().mean())
    return by_user["score"].mean()


def main(models, split, k):
    start = time.perf_counter()
    train, valid, test = (
        pl.read_parquet(Path(split) / f"{part}.parquet", columns=PAIR).cast(pl.Int32)
        for part in ("train", "valid", "test")
    )
    rows = build_candidates(Path(models), train, valid)
    ranker = train_ranker(rows)
    training_seconds = time.perf_counter() - start
    recall = compute_recall(ranker, rows.filter(pl.col("label") == 0), test, int(k))
    seconds = {"seconds": time.perf_counter() - start, "seconds_to_train": training_seconds}
    print(json.dumps({"recall": round(recall, 5)} | {n: round(s, 1) for n, s in seconds.items()}))


if __name__ == "__main__":
    main(*sys.argv[1:])
