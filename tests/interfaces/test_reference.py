"""docs/reference.md matches the source."""

import runpy

from helpers import ROOT

import recblend
from recblend.config.base import to_flag_name
from recblend.config.commands import COMMANDS


def test_the_reference_is_current_and_complete():
    expected = runpy.run_path(str(ROOT / "docs" / "generate_reference.py"))["render_reference"]()
    page = (ROOT / "docs" / "reference.md").read_text("utf-8")
    assert page == expected, "Run `python docs/generate_reference.py`."
    fields = [field for model in COMMANDS.values() for field in model.model_fields.items()]
    flags = {f"-{to_flag_name(name)}" for name, field in fields if field.description}
    assert [name for name in [*flags, *recblend.__all__] if name not in page] == []
