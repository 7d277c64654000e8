"""Tuning on several windows, given or cut from a log."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import embedded, on_spark, write_table
from tuning_data import generate_log, generate_noisy_models, select_top_items

import recblend
from recblend.config.tables import Input
from recblend.config.windows import substitute_window
from recblend.tuning.folds import Folds


def write_windows(directory, models, truths):
    """Write the same lists for every window, and return their paths with the placeholder."""
    for window, truth in enumerate(truths):
        write_table(directory / f"truth-{window}.parquet", truth[["user", "item"]])
        for name, rows in models.items():
            write_table(directory / name / f"{window}.parquet", rows)
    paths = [f"{directory}/{name}/{{window}}.parquet" for name in models]
    return paths, f"{directory}/truth-{{window}}.parquet"


def test_no_fold_learns_from_itself_or_from_a_later_window():
    folds = Folds(3)
    training_sets = [folds.get_training_folds(fold) for fold in folds.all]
    assert training_sets == [(1, 2), (0, 2), (0, 1), (0, 1, 2), (0, 1, 2, 3)]


@pytest.mark.slow
def test_a_gain_from_changing_bestsellers_leads_to_a_safer_blend(tmp_path):
    """An item feature lets trees memorize one window's bestsellers, which the next one avoids."""
    rng = np.random.default_rng(0)
    preferences = rng.normal(size=(200, 40))

    def draw_lists(count, bias=0):
        return select_top_items(preferences + bias + rng.normal(size=preferences.shape), count)

    models = {"a": draw_lists(30), "b": draw_lists(30)}
    truths = [draw_lists(5, 3 * (np.arange(40) // 10 == window)) for window in range(4)]
    features = pd.DataFrame({"item": range(40), "price": range(40)})
    paths, truth = write_windows(tmp_path, models, truths)
    options = {"features": features, "method": "trees,borda", "depth": 30}
    one = recblend.tune(paths, truth, windows=[2], **options)
    assert (one.method, one.summary["verdict"]) == ("trees", "gain")
    assert "windows" not in one.summary
    for windows in ([1, 2], [0, 1, 2]):
        several = recblend.tune(paths, truth, windows=windows, **options)
        gains = [window["gain"] for window in several.summary["windows"]]
        assert gains[0] > 0.2 > 0 > gains[1]
        assert several.method == "borda"
        lists = {
            name: recblend.ensemble(models, blend, features=features)
            for name, blend in (("one", one), ("several", several))
        }
        recalls = recblend.evaluate(lists, truths[3])["recall@10"]
        assert recalls["several"] > 1.3 * recalls["one"]


@pytest.mark.slow
@embedded
def test_the_verdict_is_the_score_in_the_last_window_of_a_fit_to_the_earlier_ones(run_command):
    models, *truths = generate_noisy_models([0.8, 1.2, 4], user_count=600)
    paths, truth = write_windows(Path("data"), models, truths)
    tune = "tune", *paths, "--truth", truth, "--method posfuse"
    run_command(*tune, "--windows 0 --output first.yaml")
    summary = run_command(*tune, "--windows 0,1 --output both.yaml --report r.html")
    lists = {"tuned": recblend.ensemble(models, "first.yaml"), "best_single": models["m0"]}
    expected = recblend.evaluate(lists, truths[1])["recall@10"]
    assert [(w["name"], w["users"]) for w in summary["windows"]] == [("0", 600), ("1", 600)]
    assert summary["cross_validated"] == pytest.approx(expected["tuned"])
    assert summary["windows"][1]["gain"] == pytest.approx(
        expected["tuned"] - expected["best_single"]
    )
    hit_rates = [
        models["m0"][::20].merge(pairs, on=["user", "item"]).user.size / 600 for pairs in truths
    ]
    learned = recblend.TunedBlend.load("both.yaml").options["learned"]
    assert learned["m0"][0] == pytest.approx(np.mean(hit_rates))
    report = Path("r.html").read_text()
    assert "<h2>Gain by window" in report
    assert "period only" not in report
    assert "Window 1: --seen holds" in run_command(
        *tune,
        "--windows 0,1 --output x.yaml --seen",
        write_table("seen.csv", truths[1][:2000]),
        code=2,
    )


def test_frames_are_cut_into_windows_by_a_partition():
    models, *truths = generate_noisy_models([1.2] * 2, user_count=100)

    def stack_weeks(frames):
        return pd.concat([frame.assign(week=week) for week, frame in enumerate(frames, 1)])

    tuned = recblend.tune(
        {name: stack_weeks([rows, rows]) for name, rows in models.items()},
        {"table": stack_weeks([truths[0], truths[1][:250]]), "partition": {"week": "{window}"}},
        input_partition={"week": "{window}"},
        windows=[1, 2],
        method="rrf",
    )
    assert [window["users"] for window in tuned.summary["windows"]] == [100, 50]


@pytest.mark.slow
@embedded
@pytest.mark.parametrize(("log_flag", "size"), [("--history", "7d"), ("--seen", "1")])
def test_two_commands_turn_a_log_into_lists(run_command, log_flag, size):
    log = generate_log()
    is_later = log.timestamp >= "2027-02-13"
    history = log_flag, write_table("log.csv", log[~is_later])
    summary = run_command(
        "tune",
        *history,
        f"--backtest {size} --windows 2 --retrieve all --output b.yaml --report r.html",
    )
    assert [window["name"] for window in summary["windows"]] == ["1", "2"]
    assert ("<h2>Weights" in Path("r.html").read_text()) == (summary["method"] != "trees")
    run_command("ensemble --config b.yaml", *history, "--output top")
    top = pd.read_parquet("top")
    assert top.groupby("user").size().tolist() == [10] * 300
    assert top.merge(log[~is_later]).empty == (log_flag == "--seen")
    if log_flag == "--history":
        sources = {s: recblend.retrieve(history[1], source=s) for s in ("repeat", "trending")}
        recalls = recblend.evaluate({"top": top, **sources}, log[is_later])["recall@10"]
        assert recalls["top"] > max(recalls["repeat"], recalls["trending"])


@embedded
def test_a_backtest_recipe_remembers_the_columns_of_its_log(run_command):
    log = generate_log(user_count=60).set_axis(["shopper", "goods", "bought"], axis=1)
    write_table("log.csv", log.assign(goods="g" + log.goods.astype(str)))
    run_command(
        "tune --history log.csv --columns user=shopper,item=goods,time=bought --backtest 7d",
        "--windows 1 --retrieve repeat,trending --method rrf --output b.yaml",
    )
    run_command("ensemble --config b.yaml --history log.csv --output top")
    assert list(pd.read_parquet("top"))[:2] == ["shopper", "goods"]
    assert recblend.TunedBlend.load("b.yaml").options["columns"]["time"] == "bought"


@pytest.mark.slow
def test_a_backtest_equals_the_same_windows_given_as_files(tmp_path):
    log = generate_log(user_count=150)
    ages = (log.timestamp.max() - log.timestamp) // pd.Timedelta(days=7)
    for window, age in ((1, 1), (2, 0)):
        write_table(tmp_path / f"{window}/history.parquet", log[ages > age])
        write_table(tmp_path / f"{window}/truth.parquet", log[ages == age])
    options = {"retrieve": "all", "method": "trees"}
    paths = {name: f"{tmp_path}/{{window}}/{name}.parquet" for name in ("history", "truth")}
    explicit = recblend.tune(windows="1,2", **paths, **options)
    cut = recblend.tune(history=log, backtest="7d", windows=2, **options)
    assert cut.summary["windows"] == explicit.summary["windows"]
    assert cut.options == explicit.options
    with pytest.raises(recblend.InputError, match="from the oldest to the newest"):
        recblend.tune(windows="2,1", **paths, **options)


@on_spark
def test_spark_tunes_a_backtest_as_the_embedded_engine_does(lib):
    options = {
        "history": generate_log(user_count=100),
        "backtest": "7d",
        "windows": 2,
        "retrieve": "repeat,trending",
        "method": "trees,stacker,min-max",
        "exclude": pd.DataFrame({"item": [40]}),
        "fallback": pd.DataFrame({"item": range(20), "rank": range(1, 21)}),
    }
    actual, expected = lib.tune(**options), recblend.tune(**options, engine="duckdb")
    assert actual.summary["engine"] == "spark"
    for key in ("singles", "methods", "cross_validated", "weights", "feature_importance"):
        assert actual.summary[key] == pytest.approx(expected.summary[key])


@pytest.mark.parametrize(
    ("path", "window", "expected"),
    [
        ("log/dt={window+1}..{window+7}", "2027-01-28", "log/dt=2027-01-29..2027-02-04"),
        ("week-{window-1}/{window}", "09", "week-08/09"),
        ("{window}/{other}", r"a\1", r"a\1/{other}"),
    ],
)
def test_placeholders(path, window, expected):
    assert substitute_window(Input(path=path), window).path == expected


@embedded
@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("a b", "Give --truth"),
        ("a b --truth t{window}", "--windows must list"),
        ("a{window} b --truth t --windows 1,2", "its own truth"),
        ("a b --truth t{window} --windows 1,1", "twice"),
        ("a b --truth t{window+1} --windows x,y", "integers or dates"),
        ("a b --history h --backtest 7d --retrieve all", "takes no models"),
        ("--history h --backtest 7d", "needs --retrieve"),
        ("--history h --seen h --backtest 7d --retrieve all", "needs one log"),
        ("--history h --backtest 7d --retrieve all --windows a,b", "is a number"),
    ],
)
def test_inconsistent_options_are_refused(run_command, flags, message):
    assert message in run_command("tune --output b.yaml", flags, code=2)
