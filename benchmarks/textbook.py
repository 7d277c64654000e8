"""Hand-written Spark jobs with no input validation, as baselines.

python benchmarks/textbook.py JOB OUTPUT INPUT... [--seen PATH]
"""

import argparse
from functools import reduce

from pyspark.sql import DataFrame, SparkSession, Window
from pyspark.sql import functions as F

K, N = 10, 8


def blend_tables(tables, method, seen=None):
    """A window for each model, a union, a group by (user, item), and a top-K window."""
    point_tables = []
    for table in tables:
        if seen is not None:
            table = table.join(seen, ["user", "item"], "left_anti")
        user = Window.partitionBy("user")
        if method == "zscore":
            z = F.try_divide(
                F.col("score") - F.avg("score").over(user), F.stddev("score").over(user)
            )
            points = F.coalesce(z, F.lit(0.0))
        else:
            list_rank = F.row_number().over(user.orderBy(F.desc("score"), "item"))
            table = table.withColumn("list_rank", list_rank).where(F.col("list_rank") <= 2 * K)
            n = F.count("*").over(user)
            points = (n - F.col("list_rank") + 1) / n
        point_tables.append(table.select("user", "item", points.alias("points")))
    items = reduce(DataFrame.union, point_tables).groupBy("user", "item")
    items = items.agg(F.sum("points").alias("score"), F.count("*").alias("votes"))
    rank = F.row_number().over(Window.partitionBy("user").orderBy(F.desc("score"), "item"))
    return items.withColumn("rank", rank).where(F.col("rank") <= K)


def sample_negatives(log):
    """Exact counts: oversample, anti-join, drop duplicates and trim."""
    positives = log.select("user", "item").distinct()
    item_count = positives.agg(F.max("item")).head()[0] + 1
    slots = F.explode(F.sequence(F.lit(1), F.lit(2 * N))).alias("slot")
    samples = positives.select("user", F.col("item").alias("positive"), slots)
    samples = samples.withColumn("negative", (F.rand(0) * item_count).cast("long"))
    samples = samples.join(positives.toDF("user", "negative"), ["user", "negative"], "left_anti")
    samples = samples.groupBy("user", "positive", "negative").agg(F.min("slot").alias("slot"))
    order = Window.partitionBy("user", "positive").orderBy("slot")
    samples = samples.withColumn("slot", F.row_number().over(order)).where(F.col("slot") <= N)
    return samples.select("user", "positive", "negative")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("job", choices=["zscore", "borda", "negatives"])
    parser.add_argument("output")
    parser.add_argument("inputs", nargs="+")
    parser.add_argument("--seen")
    arguments = parser.parse_args()
    spark = SparkSession.builder.getOrCreate()
    tables = [spark.read.parquet(path) for path in arguments.inputs]
    if arguments.job == "negatives":
        rows = sample_negatives(tables[0])
    else:
        rows = blend_tables(
            tables, arguments.job, arguments.seen and spark.read.parquet(arguments.seen)
        )
    rows.write.parquet(arguments.output)


if __name__ == "__main__":
    main()
