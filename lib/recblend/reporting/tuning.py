"""The text summary of `tune`."""

from collections.abc import Iterator, Mapping
from typing import Any

from recblend.config.methods import METHODS
from recblend.errors import format_count
from recblend.reporting.text import format_destination, format_table
from recblend.tuning.summary import BlendBaseline, Gain, SingleModelBaseline, TuneSummary

MAX_FEATURES_SHOWN = 10


def describe_tune(summary: TuneSummary) -> Iterator[str]:
    """Yield the paragraphs and tables of the summary."""
    users = format_count(summary["users"], "user")
    if summary["users"] < summary["truth_users"]:
        users = f"a sample of {users} of {summary['truth_users']:,} (see --max-users)"
    windows = f" in {len(summary['windows'])} windows" if "windows" in summary else ""
    yield f"Tried {format_count(summary['blends_tried'], 'blend')} on {users}{windows}\n"
    if "windows" in summary:
        yield _format_windows(summary)
        yield "The first window is cross-validated by user; the others use only earlier windows.\n"
    yield _format_baselines(summary)
    yield "\n".join(["", *_describe_verdict(summary), ""])
    yield _format_models(summary)
    if METHODS[summary["method"]].reranks:
        yield "The costs of dropping are those of a blend without trees."
    methods = ([name, f"{score:.5f}"] for name, score in summary["methods"].items())
    yield "\n" + format_table(["method, at its best", f"held-out {summary['metric']}"], methods)
    if fractions := select_main_features(summary):
        features = ([name, f"{fraction:.1%}"] for name, fraction in fractions.items())
        yield "\n" + format_table(["feature of the trees", "share of their gain"], features)
    for name, recall in summary["too_good"].items():
        yield (
            f"\n{name} finds {recall:.0%} of what its lists could, which may be too good to be "
            "true. If it was trained on the truth, these scores will not hold."
        )
    yield f"\nWrote {summary['method']} at depth {summary['depth']}{format_destination(summary)}"


def select_main_features(summary: Mapping[str, Any]) -> dict[str, float]:
    """Return the features with the largest fractions of the trees' gain, if trees were fitted."""
    fractions = list(summary.get("feature_importance", {}).items())[:MAX_FEATURES_SHOWN]
    return {name: fraction for name, fraction in fractions if fraction}


def _format_gain(gain: Gain) -> list[str]:
    return [f"{gain['gain']:+.5f}", f"{gain['low']:+.5f} to {gain['high']:+.5f}"]


def _format_windows(summary: TuneSummary) -> str:
    header = ["window", "users", summary["best_single"]["name"], "equal weights", "tuned"]
    rows = (
        [
            window["name"],
            window["users"],
            *(
                f"{s:.5f}"
                for s in (window["best_single"], window["equal_weights"], window["tuned"])
            ),
            *_format_gain(window),
        ]
        for window in summary["windows"]
    )
    return format_table([*header, f"gain over {header[2]}", "95% interval"], rows)


def _format_baselines(summary: TuneSummary) -> str:
    single, equal = summary["best_single"], summary["equal_weights"]
    baselines: dict[str, SingleModelBaseline | BlendBaseline] = {
        f"best single model ({single['name']})": single
    }
    blend_name, equal_name = "tuned", f"equal weights ({equal['method']})"
    if rejected := summary.get("rejected"):
        blend_name, baselines[f"tuned ({rejected['method']})"] = equal_name, rejected
    else:
        baselines[equal_name] = equal
    title = (
        f"window {summary['windows'][-1]['name']}" if "windows" in summary else "cross-validated"
    )
    rows = [[blend_name, f"{summary['cross_validated']:.5f}", "", ""]]
    rows += [[name, f"{b['score']:.5f}", *_format_gain(b)] for name, b in baselines.items()]
    return format_table([title, summary["metric"], "gain over it", "95% interval"], rows)


def _describe_verdict(summary: TuneSummary) -> Iterator[str]:
    name = summary["best_single"]["name"]
    if summary["choice"] == "best_single":
        yield f"No blend beats {name} on held-out data, so that model is the recipe."
    else:
        yield {
            "gain": f"The blend beats the best single model, {name}.",
            "likely": f"The blend is ahead of {name}, but that could be chance.",
            "none": f"The blend and the best single model, {name}, cannot be told apart.",
        }[summary["verdict"]]
    if summary["choice"] == "equal_weights":
        yield "Tuning showed no reliable gain over equal weights, so the recipe has equal weights."
    if "windows" not in summary:
        yield "This estimate holds for the truth's period only. --windows tests on a later one."


def _format_models(summary: TuneSummary) -> str:
    """Trees use a model or leave it out, so they show no weights."""
    is_trees = METHODS[summary["method"]].reranks
    rows = (
        [
            name,
            ("yes" if weight else "no") if is_trees else f"{weight:.3f}",
            f"{summary['singles'][name]:.5f}",
            f"{summary['cost_of_dropping'][name]:+.5f}",
        ]
        for name, weight in summary["weights"].items()
    )
    header = ["model", "used" if is_trees else "weight", f"{summary['metric']} alone"]
    return format_table([*header, "cost of dropping"], rows)
