"""Escaping of characters that a terminal would interpret."""

import re

#: C0 and C1 controls, Unicode's line separators, and its bidirectional overrides and isolates.
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")


def escape_control_characters(text: str) -> str:
    """Replace each control character with its Python escape sequence."""
    return _CONTROL.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def escape_lines(text: str) -> str:
    """As `escape_control_characters`, but line feeds are kept."""
    return "\n".join(map(escape_control_characters, text.split("\n")))
