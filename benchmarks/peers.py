"""The same work by single-machine tools, with no input validation.

python benchmarks/peers.py TOOL OUTPUT INPUT...
"""

import json
import sys
import time
from collections import defaultdict
from functools import partial
from pathlib import Path

K = 10


def run_duckdb(output, inputs, method="zscore"):
    import duckdb

    model_query = """select user, item, (score - avg(score) over w) / stddev(score) over w points
        from read_parquet(?) window w as (partition by user)"""
    if method == "borda":
        model_query = f"""select user, item, 1 - (rank - 1) / count(*) over (partition by user)
            points
            from (select *, row_number() over (partition by user order by score desc) rank
            from read_parquet(?) qualify rank <= {2 * K})"""
    union = " union all ".join([model_query] * len(inputs))
    duckdb.sql(
        f"""select user, item, sum(points) score from ({union})
        group by user, item
        qualify row_number() over (partition by user order by sum(points) desc) <= {K}""",
        params=[f"{path}/*.parquet" for path in inputs],
    ).write_parquet(output)


def run_polars(output, inputs, method="zscore"):
    import polars as pl

    score, rank = pl.col("score"), pl.col("rank")
    order = score.rank("ordinal", descending=True).over("user")

    def compute_points(table):
        if method == "zscore":
            return table.with_columns(((score - score.mean()) / score.std()).over("user"))
        top = table.with_columns(rank=order).filter(rank <= 2 * K)
        return top.select("user", "item", score=1 - (rank - 1) / pl.len().over("user"))

    rows = pl.concat([compute_points(pl.scan_parquet(path)) for path in inputs])
    rows.group_by("user", "item").agg(score.sum()).filter(order <= K).sink_parquet(output)


run_duckdb_borda = partial(run_duckdb, method="borda")
run_polars_borda = partial(run_polars, method="borda")


def _read_nested_dict(path, value=None):
    import pyarrow.parquet as pq

    table, values_by_user = pq.read_table(path), defaultdict(dict)
    ids = (table[name].cast("string").to_pylist() for name in ("user", "item"))
    values = table[value].to_pylist() if value else [1] * len(table)
    for user, item, pair_value in zip(*ids, values, strict=True):
        values_by_user[user][item] = pair_value
    return values_by_user


def run_pytrec_eval(output, inputs):
    """The truth comes first. Its MRR is not cut at K."""
    import pytrec_eval

    metrics = {f"{name}_{K}" for name in ("recall", "P", "ndcg_cut", "map_cut", "success")}
    evaluator = pytrec_eval.RelevanceEvaluator(
        _read_nested_dict(inputs[0]), metrics | {"recip_rank"}
    )
    for path in inputs[1:]:
        users = evaluator.evaluate(_read_nested_dict(path, "score")).values()
        print({name: sum(user[name] for user in users) / len(users) for name in metrics})


def run_ranx(output, inputs):
    """The truth comes first."""
    from ranx import Qrels, Run, evaluate

    truth = Qrels(_read_nested_dict(inputs[0]))
    names = [f"{name}@{K}" for name in ("recall", "precision", "ndcg", "map", "mrr", "hit_rate")]
    for path in inputs[1:]:
        print(evaluate(truth, Run(_read_nested_dict(path, "score")), names))


def _read_ranx_arguments(path, users=None):
    import pandas as pd

    table = pd.read_parquet(path, filters=users and [("user", "<", users)])
    return table.astype({"user": str, "item": str}), "user", "item", "score"


def run_ranx_tuning(output, inputs, users=300):
    """The optimizer's time on a sample of users, without compiling, scaled to all users."""
    import pandas as pd
    from ranx import Qrels, Run, optimize_fusion

    truth, *names = _read_ranx_arguments(inputs[0], users)
    qrels = Qrels.from_df(truth.assign(score=1), *names)
    runs = [Run.from_df(*_read_ranx_arguments(path, users)) for path in inputs[1:]]
    options = {"norm": "rank", "method": "wsum", "metric": "recall@10", "show_progress": False}
    optimize_fusion(qrels, runs, step=1.0, **options)
    start_time = time.perf_counter()
    optimize_fusion(qrels, runs, step=0.1, **options)
    user_count = pd.read_parquet(inputs[0]).user.nunique()
    print(json.dumps({"scaled_seconds": (time.perf_counter() - start_time) * user_count / users}))


def run_lenskit(output, inputs):
    """It checks against positives, but lets a positive's negatives repeat."""
    import pandas as pd
    from lenskit.data import from_interactions_df

    log = pd.read_parquet(inputs[0]).drop_duplicates()
    data = from_interactions_df(log, user_col="user", item_col="item")
    negatives = data.interactions().matrix().sample_negatives(data.users.numbers(log.user), n=8)
    rows = {"user": log.user.to_numpy().repeat(8), "positive": log.item.to_numpy().repeat(8)}
    pd.DataFrame(rows | {"negative": data.items.ids(negatives.ravel())}).to_parquet(output)


if __name__ == "__main__":
    Path(sys.argv[2]).parent.mkdir(parents=True, exist_ok=True)
    globals()[f"run_{sys.argv[1]}"](sys.argv[2], sys.argv[3:])
