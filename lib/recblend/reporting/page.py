"""One self-contained HTML page about a run."""

import json
from collections.abc import Mapping
from importlib.resources import files
from typing import Any

import jinja2

from recblend import __version__
from recblend.reporting import charts


def render_page(
    command: str, summary: Mapping[str, Any], text: str, options: Mapping[str, Any]
) -> str:
    """Render the summary's gate, charts and lists, its `text`, and the options as HTML."""
    template = jinja2.Template(
        (files(__package__) / "page.html").read_text("utf-8"), autoescape=True
    )
    option_texts = {
        name: value
        if isinstance(value, str)
        else json.dumps(_drop_unset_keys(value), ensure_ascii=False)
        for name, value in options.items()
        if value not in ([], {})
    }
    return template.render(
        command=command,
        version=__version__,
        gate=summary.get("gate"),
        sample_lists=summary.get("sample_lists"),
        charts=charts.draw_charts(summary),
        text=text,
        options=option_texts,
    )


def _drop_unset_keys(value: Any) -> Any:
    """Remove the unset keys from the description of an input."""
    if isinstance(value, dict) and "path" in value:
        return {key: element for key, element in value.items() if element or key == "version"}
    return [_drop_unset_keys(element) for element in value] if isinstance(value, list) else value
