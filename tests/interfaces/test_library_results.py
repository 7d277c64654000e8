"""The library's summaries, error messages and tuned blends."""

import json
from pathlib import Path

import pytest
from helpers import SAMPLE, SAMPLE_MODELS, collect_rows, embedded, make_scores

import recblend
from recblend.api.keywords import replace_flags
from recblend.config.ensemble import EnsembleOptions

LOG, TRUTH = SAMPLE / "log.csv", SAMPLE / "truth.csv"
STORED = Path(__file__).parents[1] / "stored"


def round_floats(value):
    return json.loads(json.dumps(value), parse_float=lambda text: round(float(text), 9))


@pytest.mark.slow
@embedded
@pytest.mark.parametrize(
    ("function", "name", "inputs", "options"),
    [
        ("ensemble", "ensemble --output out", SAMPLE_MODELS, {"truth": TRUTH}),
        ("evaluate", "evaluate", SAMPLE_MODELS, {"truth": TRUTH}),
        ("evaluate_users", "evaluate", SAMPLE_MODELS, {"truth": TRUTH}),
        ("overlap", "overlap", SAMPLE_MODELS, {}),
        ("tune", "tune --output out.yaml", SAMPLE_MODELS, {"truth": TRUTH, "method": "rrf"}),
        ("candidates", "candidates --output out", SAMPLE_MODELS, {"truth": TRUTH}),
        ("split", "split --output out", [LOG], {}),
        ("sample_negatives", "negatives --output out", [LOG], {}),
    ],
)
def test_on_summary_gets_what_the_command_prints(run_command, function, name, inputs, options):
    summaries = []
    tables = inputs[0] if len(inputs) == 1 else inputs
    getattr(recblend, function)(tables, **options, on_summary=summaries.append)
    flags = [part for key, value in options.items() for part in (f"--{key}", value)]
    expected = run_command(name, *inputs, *flags)
    expected = {key: value for key, value in expected.items() if key not in ("output", "seconds")}
    assert round_floats(summaries) == round_floats([expected])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"max_bad_rows": 2}, "^max_bad_rows: should be"),
        ({"max_per": {"brand": 0}}, "^max_per brand: should be"),
        ({"min_ratio": 0.5}, "^min_ratio= .* truth="),
        ({"explain": True, "layout": "list"}, '^explain=True .* layout="long"'),
        ({"min_full": 0.9}, r"min_full=0\.9"),
    ],
)
def test_errors_name_keywords(options, message):
    with pytest.raises(recblend.RecblendError, match=message):
        recblend.ensemble({"a": make_scores([(1, 1, 1.0)])}, **options)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Use --columns user=NAME,item=NAME.", 'Use columns="user=NAME,item=NAME".'),
        ("(--columns users.segment=NAME).", '(columns="users.segment=NAME").'),
        ("--columns user,item, or --columns.", 'columns="user,item", or columns=.'),
        ("--decimal , or --decimal .", 'decimal="," or decimal="."'),
        ("Use --method min-max-inverted.", 'Use method="min-max-inverted".'),
        ("Pass --lower-is-better knn. Or", 'Pass lower_is_better="knn". Or'),
        ("--max-bad-rows FRACTION.", "max_bad_rows=FRACTION."),
        ("Give a recipe as --config.", "Give a recipe as blend=."),
        ("runs/--seen and --packages x", "runs/--seen and --packages x"),
    ],
)
def test_flags_become_keywords_that_can_be_pasted(text, expected):
    assert replace_flags(text, EnsembleOptions) == expected


@pytest.mark.slow
@pytest.mark.parametrize(
    "method", ["rrf", "stacker", pytest.param("trees", marks=pytest.mark.slow)]
)
def test_a_loaded_blend_equals_the_saved_one(method, tmp_path):
    tables = {"007": SAMPLE_MODELS[0], "ease": SAMPLE_MODELS[1]}
    blend = recblend.tune(tables, TRUTH, seen=LOG, method=method)
    blend.save(tmp_path / "blend.yaml")
    loaded = recblend.TunedBlend.load(tmp_path / "blend.yaml")
    assert loaded.options == blend.options
    assert loaded.to_yaml() == blend.to_yaml()
    assert repr(loaded) == repr(blend)
    assert repr(blend).startswith(f"TunedBlend(method='{blend.method}', ")
    assert len(repr(blend)) < 200


@pytest.mark.slow
@pytest.mark.parametrize("name", ["blend-version-1.yaml", "stacker-version-1.yaml"])
def test_a_stored_blend_gives_the_same_rows_after_load(name):
    blends = STORED / name, recblend.TunedBlend.load(STORED / name)
    expected, actual = (recblend.ensemble(SAMPLE_MODELS, blend, seen=LOG) for blend in blends)
    assert collect_rows(actual) == collect_rows(expected)


def test_load_rejects_a_recipe_that_is_not_tuned(tmp_path):
    (tmp_path / "recipe.yaml").write_text("method: rrf")
    with pytest.raises(recblend.InputError, match="not a tuned blend"):
        recblend.TunedBlend.load(tmp_path / "recipe.yaml")
