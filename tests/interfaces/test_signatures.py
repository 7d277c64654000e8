"""The public functions' signatures, docstrings and static types match the option models."""

import inspect
import re
import sys
from typing import Annotated, Literal, get_args, get_origin, get_type_hints

import pytest
from helpers import ROOT, run_process

import recblend
from recblend.config.ensemble import EnsembleOptions
from recblend.config.evaluation import EvaluateOptions, OverlapOptions
from recblend.config.methods import COMBINERS, METHODS
from recblend.config.metrics import METRICS
from recblend.config.reranking import CandidateOptions
from recblend.config.retrieval import SOURCES, RetrieveOptions
from recblend.config.sampling import NegativeOptions
from recblend.config.splitting import SplitOptions
from recblend.config.tuning import TUNABLE_METHODS, TuneOptions

OPTION_MODELS = {
    "ensemble": EnsembleOptions,
    "evaluate": EvaluateOptions,
    "evaluate_users": EvaluateOptions,
    "overlap": OverlapOptions,
    "tune": TuneOptions,
    "candidates": CandidateOptions,
    "retrieve": RetrieveOptions,
    "split": SplitOptions,
    "sample_negatives": NegativeOptions,
    "NegativeSampler": NegativeOptions,
}
#: Parameters that are no options, and options that a function does not take.
LIBRARY_PARAMETERS = {"self", "tables", "log", "blend", "details", "on_summary"}
OMITTED_OPTIONS = {"NegativeSampler": {"epoch"}}
#: Choices that a validator checks, so that the model's annotation is only `str`.
VALIDATED_CHOICES = {
    (EnsembleOptions, "method"): METHODS,
    (EnsembleOptions, "combine"): COMBINERS,
    (EvaluateOptions, "metrics"): METRICS,
    (TuneOptions, "method"): TUNABLE_METHODS,
    **{
        (model, "retrieve"): ("all", *SOURCES)
        for model in (EnsembleOptions, TuneOptions, CandidateOptions)
    },
}


def collect_leaf_types(annotation):
    """Return the Literal values and the numeric types in an annotation."""
    if get_origin(annotation) is Literal:
        return set(get_args(annotation))
    if annotation in (int, float, bool):
        return {annotation}
    arguments = get_args(annotation)[: 1 if get_origin(annotation) is Annotated else None]
    return {leaf for argument in arguments for leaf in collect_leaf_types(argument)}


@pytest.mark.parametrize(("name", "model"), OPTION_MODELS.items())
def test_a_function_has_a_typed_and_documented_parameter_for_each_option(name, model):
    function = getattr(recblend, name)
    function = function.__init__ if inspect.isclass(function) else function
    parameters, hints = inspect.signature(function).parameters, get_type_hints(function)
    options = {key for key, field in model.model_fields.items() if field.description}
    options -= OMITTED_OPTIONS.get(name, set())
    assert parameters.keys() - LIBRARY_PARAMETERS == options
    for option in options:
        field = model.model_fields[option]
        expected = VALIDATED_CHOICES.get((model, option)) or collect_leaf_types(field.annotation)
        # An option that the model stores as text, such as a window's name, may take integers.
        actual = collect_leaf_types(hints[option]) - (set() if expected else {int})
        assert actual == set(expected), option
        assert parameters[option].default in (None, inspect.Parameter.empty), option
        assert re.search(rf"^    {option}: \w", function.__doc__, re.MULTILINE), option


def test_an_unknown_keyword_gets_a_suggestion():
    with pytest.raises(recblend.InputError, match=r"'rrf_k'\. Did you mean 'rrf_c'"):
        recblend.ensemble({}, rrf_k=1)


@pytest.mark.slow
def test_the_command_imports_neither_the_public_functions_nor_pandas():
    code = "import sys, recblend.cli.parsing, recblend.cli.running; print(*sys.modules)"
    modules = run_process(sys.executable, "-c", code).stdout.split()
    assert [name for name in modules if re.match(r"pandas|recblend\.api\.", name)] == [
        "recblend.api.operations"
    ]


SNIPPET = """\
from typing import Any, assert_type

import polars as pl
from pyspark.sql import DataFrame

import recblend

def check(eager: pl.DataFrame, lazy: pl.LazyFrame, spark: DataFrame) -> None:
    assert_type(recblend.ensemble({"a": eager}, method="borda", k=10), pl.DataFrame)
    assert_type(recblend.ensemble({"a": lazy}, weights={"a": 2}), pl.DataFrame)
    assert_type(recblend.ensemble({"a": spark}), DataFrame)
    assert_type(recblend.ensemble({"a": spark, "b": "b.csv"}), Any)
    assert_type(recblend.ensemble(["a.csv", "b.csv"]), Any)
    assert_type(recblend.candidates(spark, "truth.csv"), DataFrame)
    assert_type(recblend.evaluate_users({"a": eager}, eager, k=[5, 10]), pl.DataFrame)
    assert_type(recblend.sample_negatives(eager, layout="list"), pl.DataFrame)
    assert_type(recblend.split(spark, by="last").train, DataFrame)
    assert_type(recblend.split(lazy).test, pl.DataFrame)
    assert_type(recblend.tune({"a": eager}, eager, method=["rrf"]), recblend.TunedBlend)
    recblend.ensemble({"a": eager}, metod="borda")  # error
    recblend.ensemble({"a": eager}, method="bordaa")  # error
    recblend.ensemble({"a": eager}, k="ten")  # error
    recblend.evaluate({"a": eager}, eager, metrics=["recal"])  # error
    recblend.split("log.csv", by="user")  # error
    recblend.NegativeSampler(eager, n=0.5)  # error
    recblend.ensembel  # error
"""


@pytest.mark.slow
def test_mypy_infers_the_frame_type_and_rejects_wrong_keywords(tmp_path):
    snippet = tmp_path / "snippet.py"
    snippet.write_text(SNIPPET)
    # From the repository, to share the cache of the project's own mypy run.
    output = run_process(sys.executable, "-m", "mypy", snippet, code=1, cwd=ROOT).stdout
    expected = {n for n, line in enumerate(SNIPPET.splitlines(), 1) if line.endswith("# error")}
    assert set(map(int, re.findall(r"snippet\.py:(\d+): error", output))) == expected, output
