"""The report's charts. Each is an SVG image, in which no name can act as markup."""

import base64
import io
import warnings
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from recblend.config.methods import METHODS
from recblend.errors import format_count
from recblend.reporting.tuning import select_main_features

_BLUE, _GREY = "#2b6cb0", "#8793a3"
# Text stays text, so that the browser's fonts draw any script, and $ starts no formula.
_STYLE: Any = {
    "svg.fonttype": "none",
    "svg.hashsalt": "recblend",
    "text.parse_math": False,
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "figure.constrained_layout.use": True,
}


class Chart(NamedTuple):
    """An SVG image, in base64, with its heading."""

    title: str
    note: str
    image: str


def draw_charts(summary: Mapping[str, Any]) -> list[Chart]:
    """Draw a chart for each statistic in `summary`."""
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        return [
            Chart(title, note, _encode_svg(figure))
            for title, note, figure in _generate_figures(summary)
        ]


def _generate_figures(summary: Mapping[str, Any]) -> Iterator[tuple[str, str, Figure]]:
    if "metrics" in summary:
        yield (
            "Metrics",
            "Means over users, with 95% intervals.",
            _plot_intervals(_collect_intervals(summary)),
        )
    for name, segment in summary.get("segments", {}).items():
        note = f"Means over {format_count(segment['users'], 'user')}, with 95% intervals."
        yield f"Segment {name}", note, _plot_intervals(_collect_intervals(segment))
    if "best_single" in summary:
        yield from _generate_tuning_figures(summary)
    if fractions := select_main_features(summary):
        yield "Features", "The largest fractions of the trees' gain.", _plot_bars(fractions, ".1%")
    if "overlap" in summary:
        note = (
            f"The fraction of their first {summary['depth']} items that two models have in common."
        )
        yield "Overlap", note, _plot_heat_map(summary["overlap"])
    for key, title, note, number_format in (
        ("picks_by_votes", "Picks by votes", "How many models list each pick.", ",.0f"),
        ("share_of_picks", "Share of picks", "The picks that each model lists.", ".1%"),
        ("items_by_models", "Items by votes", "How many models list each item.", ",.0f"),
        ("unique_hits", "Unique hits", "Relevant items that only this model finds.", ",.0f"),
        ("weights", "Weights", "0 drops a model.", ".3f"),
        ("cost_of_dropping", "Cost of dropping", "The loss without this model.", "+.4f"),
    ):
        if key in summary and not (key == "weights" and METHODS[summary["method"]].reranks):
            yield title, note, _plot_bars(summary[key], number_format)


def _generate_tuning_figures(summary: Mapping[str, Any]) -> Iterator[tuple[str, str, Figure]]:
    metric, single = summary["metric"], summary["best_single"]
    baselines = {f"over {single['name']}": single}
    if "rejected" in summary:
        baselines[f"over tuned {summary['rejected']['method']}"] = summary["rejected"]
    else:
        baselines["over equal weights"] = summary["equal_weights"]
    windows = {window["name"]: window for window in summary.get("windows", ())}
    note = "In the last window" if windows else "Cross-validated"
    yield "Gain", f"{note}, with 95% intervals.", _plot_gains(metric, baselines)
    if windows:
        note = f"The tuned blend over {single['name']}, oldest first."
        yield "Gain by window", note, _plot_gains(metric, windows)
    note = f"Each method's held-out {metric}, at its best depth."
    yield "Methods", note, _plot_bars(summary["methods"], ".4f")


def _plot_gains(metric: str, gains: Mapping[str, Mapping[str, Any]]) -> Figure:
    intervals = {name: (gain["gain"], gain["low"], gain["high"]) for name, gain in gains.items()}
    figure = _plot_intervals({metric: intervals})
    figure.axes[0].axvline(0, color=_GREY, linewidth=1)
    return figure


def _collect_intervals(summary: Mapping[str, Any]) -> dict[str, dict[str, Sequence[float]]]:
    """Return the mean and the bounds of its interval, by metric and table."""
    return {
        label: {
            name: (means[label], *summary["intervals"][name].get(label, [means[label]] * 2))
            for name, means in summary["metrics"].items()
        }
        for label in next(iter(summary["metrics"].values()))
    }


def _label_rows(axes: Axes, names: Sequence[str]) -> None:
    axes.set_yticks(range(len(names)), _shorten_labels(names))
    axes.set_ylim(len(names) - 0.5, -0.5)


def _shorten_labels(names: Sequence[str]) -> list[str]:
    names = ["".join(char if char.isprintable() else " " for char in name) for name in names]
    return [name if len(name) <= 28 else f"{name[:13]}…{name[-14:]}" for name in names]


def _plot_intervals(panels: Mapping[str, Mapping[str, Sequence[float]]]) -> Figure:
    column_count, line_count = min(len(panels), 3), len(next(iter(panels.values())))
    row_count = -(-len(panels) // column_count)
    figure = Figure((1.2 + 3.1 * column_count, row_count * (0.8 + 0.27 * line_count)))
    for index, (label, rows) in enumerate(panels.items()):
        axes = figure.add_subplot(row_count, column_count, index + 1, title=label)
        for row, (mean, low, high) in enumerate(rows.values()):
            axes.plot([low, high], [row, row], color=_GREY if row else _BLUE)
            axes.plot(mean, row, "o", color=_GREY if row else _BLUE)
        _label_rows(axes, list(rows))
        axes.tick_params(labelleft=index % column_count == 0)
        axes.locator_params(axis="x", nbins=4)
        axes.grid(axis="x", color="#e5e9ef")
    return figure


def _plot_bars(values: Mapping[str, float], number_format: str) -> Figure:
    figure = Figure((4.3, 0.5 + 0.3 * len(values)))
    axes = figure.add_subplot()
    bars = axes.barh(range(len(values)), list(values.values()), color=_BLUE)
    axes.bar_label(bars, [format(value, number_format) for value in values.values()], padding=3)
    _label_rows(axes, list(values))
    axes.margins(x=0.25)
    axes.set_xticks([])
    axes.spines["bottom"].set_visible(False)
    return figure


def _plot_heat_map(cells: Mapping[str, Mapping[str, float]]) -> Figure:
    names, fractions = list(cells), [list(row.values()) for row in cells.values()]
    figure = Figure((2.0 + 0.55 * len(names), 1.0 + 0.36 * len(names)))
    axes = figure.add_subplot()
    axes.pcolormesh(range(len(names)), range(len(names)), fractions, cmap="Blues", vmin=0, vmax=1)
    for y, row in enumerate(fractions):
        for x, fraction in enumerate(row):
            color = "white" if fraction > 0.6 else "black"
            axes.text(x, y, f"{fraction:.0%}", ha="center", va="center", color=color)
    _label_rows(axes, names)
    axes.set_xticks(range(len(names)), _shorten_labels(names), rotation=30, ha="right")
    return figure


def _encode_svg(figure: Figure) -> str:
    buffer = io.BytesIO()
    figure.savefig(buffer, format="svg", metadata={"Date": None})
    return base64.b64encode(buffer.getvalue()).decode()
