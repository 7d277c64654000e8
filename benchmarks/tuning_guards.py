"""What `tune` gains or loses against an untuned `min-max` sum when the truth has few users.

python benchmarks/tuning_guards.py MODELS_DIRECTORY SPLIT_DIRECTORY [USER_COUNT] [REPEATS]

It reads each model's NAME.parquet, and valid and test.parquet. Each repeat tunes on a sample of the
users of valid, and measures recall@10 on all users of test.
"""

import sys
from pathlib import Path

import pandas as pd

import recblend


def main(models_directory, split_directory, user_count=200, repeat_count=10):
    paths = sorted(Path(models_directory).glob("*.parquet"))
    valid, test = (pd.read_parquet(f"{split_directory}/{n}.parquet") for n in ("valid", "test"))

    def measure_recall(blend=None, **options):
        lists = recblend.ensemble(paths, blend, **options)
        return recblend.evaluate({"lists": lists}, test).loc["lists", "recall@10"]

    baseline, rows = measure_recall(method="min-max"), []
    for seed in range(int(repeat_count)):
        users = valid.user.drop_duplicates().sample(int(user_count), random_state=seed)
        blend = recblend.tune(paths, valid[valid.user.isin(users)])
        gain = measure_recall(blend) / baseline - 1
        rows.append({"choice": blend.summary["choice"], "method": blend.method, "gain": gain})
    results = pd.DataFrame(rows)
    print(results.groupby(["choice", "method"]).gain.agg(["size", "mean"]).round(4))
    print(f"min-max: {baseline:.4f}; tune: {results.gain.mean():+.2%}")


if __name__ == "__main__":
    main(*sys.argv[1:])
