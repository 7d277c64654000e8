"""How many negatives to draw: split a log, sweep the sampler's options, then blend the models.

Each result is saved in the output directory, so a second run resumes.
"""

import argparse
import contextlib
import io
import json
import time
from itertools import product
from pathlib import Path
from typing import NamedTuple

import pandas as pd
import torch
from findings import write_findings
from loader import create_epoch_loader
from pyspark.ml.recommendation import ALS
from pyspark.sql import SparkSession
from training import MODELS, Data, train_model

from recblend import cli
from recblend.tables import columns

SWEPT_MODELS, DEFAULT_N = ("mlp", "mf-bpr"), 4


class Run(NamedTuple):
    model: str
    n: int = DEFAULT_N
    per: str = "positive"
    draws: str = "uniform"  # or popularity, hard, or fresh: uniform and new in each epoch
    seed: int = 0

    def __str__(self):
        return "_".join(map(str, self))


def run_command(*arguments):
    """Run a recblend command in this process, and return its summary."""
    with contextlib.redirect_stdout(io.StringIO()) as stdout:
        if code := cli.run([*map(str, arguments), "--json", "--overwrite"]):
            raise SystemExit(code)
    return json.loads(stdout.getvalue())


def prepare_data(log, column_names, directory):
    """Split the log, and number its users and items from 0 for the embeddings."""
    if not (directory / "split").exists():
        flags = ["--columns", column_names] if column_names else []
        run_command(
            "split", log, *flags, "--valid", 0.1, "--test", 0.2, "--output", directory / "split"
        )
    parts = {
        name: pd.read_parquet(directory / "split" / name) for name in ("train", "valid", "test")
    }
    rows = pd.concat(parts, names=["part"]).reset_index(0)
    overrides = dict(pair.split("=") for pair in column_names.split(",") if "=" in pair)
    roles = "user", "item", "rating"
    names = {role: columns.find_column(log, list(rows), role, overrides) for role in roles}
    by_role = {role: rows[name] for role, name in names.items() if name}
    rows = pd.DataFrame({"part": rows.part} | by_role)
    for role in ("user", "item"):
        rows[role] = pd.factorize(rows[role], sort=True)[0]
    rows = rows.drop_duplicates(["user", "item"]).sort_values(["user", "item"])
    parts = {name: rows[rows.part == name].drop(columns="part") for name in parts}
    for name, part in parts.items():
        (directory / name).mkdir(exist_ok=True)
        part.to_parquet(directory / name / "part-0.parquet", index=False)
    return Data(rows.user.max() + 1, rows.item.max() + 1, parts["train"], parts["valid"])


class Study:
    def __init__(self, spark, data, directory):
        self.data, self.directory = data, directory
        self.log = spark.read.parquet(str(directory / "train")).cache()  # for MLlib's ALS

    def get_lists_path(self, run):
        return self.directory / "lists" / f"{run}.parquet"

    def train_run(self, run):
        """Train a run and save its top-N table, unless it is already saved."""
        record = self.get_lists_path(run).with_suffix(".json")
        if not record.exists():
            print(run, flush=True)
            start_time = time.perf_counter()
            baseline = {"popularity": self.fit_popularity, "als": self.fit_als}
            if run.model in baseline:
                score = baseline[run.model](run.seed)
                cost = {"epochs": 0, "seconds": time.perf_counter() - start_time}
            else:
                score, cost = train_model(run.model, self.data, self.create_loader(run), run.seed)
            record.parent.mkdir(exist_ok=True)
            self.data.build_table(score).to_parquet(self.get_lists_path(run), index=False)
            record.with_suffix(".tmp").write_text(json.dumps(run._asdict() | cost))
            record.with_suffix(".tmp").rename(record)
        return json.loads(record.read_text())

    def create_loader(self, run):
        """Return the function that loads each epoch's training rows."""
        layout, log = MODELS[run.model][2], self.data.train
        if layout == "ratings":
            return lambda epoch: [log[name].to_numpy() for name in ("user", "item", "rating")]
        return create_epoch_loader(
            log[["user", "item"]],
            fresh=run.draws == "fresh",
            catalog=pd.DataFrame({"item": range(self.data.items)}),
            strategy="uniform" if run.draws == "fresh" else run.draws,
            hard=self.get_lists_path(Run("als")) if run.draws == "hard" else None,
            layout=layout,
            n=run.n,
            per=run.per,
            seed=run.seed,
        )

    def fit_popularity(self, seed):
        counts = torch.bincount(
            torch.tensor(self.data.train.item.values), minlength=self.data.items
        )
        return lambda user, item: counts[item].float().expand(len(user), -1)

    def fit_als(self, seed):
        als = ALS(
            rank=16, regParam=0.1, implicitPrefs=True, numUserBlocks=1, numItemBlocks=1, seed=seed
        )
        model = als.fit(self.log.selectExpr("user", "item", "1.0 as rating"))
        users, items = torch.zeros(self.data.users, 16), torch.zeros(self.data.items, 16)
        for factors, frame in ((users, model.userFactors), (items, model.itemFactors)):
            for row in frame.collect():
                factors[row.id] = torch.tensor(row.features)
        return lambda user, item: (users[user] * items[item]).sum(-1)

    def evaluate_tables(self, tables):
        """ndcg@10 and recall@10 on test, by name. Held-out pairs of valid are not recommended."""
        flags = "--truth", self.directory / "test", "--seen", self.directory / "valid"
        metrics, inputs = {}, [f"{name}={path}" for name, path in tables.items()]
        for start in range(0, len(inputs), 25):
            summary = run_command(
                "evaluate", *inputs[start : start + 25], *flags, "--metrics=ndcg,recall"
            )
            metrics |= summary["metrics"]
        return metrics

    def blend_models(self, names):
        """Tune on valid, and score the tuned and the equal-weight blend on test."""
        directory, tables = self.directory, {name: self.get_lists_path(Run(name)) for name in names}
        inputs = [f"{name}={path}" for name, path in tables.items()]
        flags = (
            "--truth",
            directory / "valid",
            "--metric=ndcg@10",
            "--output",
            directory / "blend.yaml",
        )
        tuned = run_command("tune", *inputs, *flags, "--method=borda,vote,rrf,rbc,zscore,stacker")
        for name, blend_flags in (("tuned", ["--config", directory / "blend.yaml"]), ("equal", [])):
            run_command(
                "ensemble",
                *inputs,
                *blend_flags,
                "--seen",
                directory / "valid",
                "--output",
                directory / name,
            )
        blends = {f"{name} blend": directory / name for name in ("tuned", "equal")}
        return {"weights": tuned["weights"], "test": self.evaluate_tables(blends | tables)}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("log", help="Any interaction log that recblend reads.")
    parser.add_argument("--columns", default="", help="As in recblend.")
    parser.add_argument("--output", type=Path, default=Path("out/study"))
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("-n", type=int, nargs="+", default=[1, 2, 4, 8, 16, 32])
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    spark = SparkSession.builder.config(
        map={
            "spark.sql.shuffle.partitions": 1,
            "spark.sql.adaptive.enabled": False,
            "spark.driver.memory": "3g",
            "spark.ui.enabled": False,
            "spark.ui.showConsoleProgress": False,
            "spark.log.level": "ERROR",
        }
    ).getOrCreate()
    directory = arguments.output.resolve()
    study = Study(spark, prepare_data(arguments.log, arguments.columns, directory), directory)
    has_ratings = "rating" in study.data.train
    names = ["als", *(name for name in MODELS if has_ratings or "svd" not in name), "popularity"]
    seeds, per_values = range(arguments.seeds), ("positive", "user")
    runs = [Run(name, seed=seed) for name, seed in product(names, seeds)]
    runs += [
        Run(m, n, per, seed=s)
        for s, m, n, per in product(seeds, SWEPT_MODELS, arguments.n, per_values)
    ]
    others = product(seeds, SWEPT_MODELS, ("fresh", "popularity", "hard"))
    runs += [Run(model, draws=draws, seed=seed) for seed, model, draws in others]
    costs = {run: study.train_run(run) for run in dict.fromkeys(runs)}
    scores = study.evaluate_tables({str(run): study.get_lists_path(run) for run in costs})
    results = pd.DataFrame([cost | scores[str(run)] for run, cost in costs.items()])
    write_findings(results, study.blend_models(names), directory)


if __name__ == "__main__":
    main()
