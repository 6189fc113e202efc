"""Write the user's macros as a header, because a front end's option string can't escape a quote.

Each definition becomes exactly one line, with no open comment and no backslash at its end. So nothing in a
value can affect the next definition or the source.
"""

import re
from collections.abc import Iterable

from l0py._errors import ArgumentError

_MACRO = re.compile(r"[A-Za-z_]\w*(\([\w\s,.]*\))?")
_LINE_BREAK = re.compile(r"\r\n?")
_CONTINUATION = re.compile(r"\\[ \t]*\n")
# Literals are matched so that what looks like a comment inside them is left alone.
_PIECE = re.compile(
    r"""(?P<literal> "(?:\\.|[^"\\\n])*" | '(?:\\.|[^'\\\n])*' )
      | (?P<space> /\*(?s:.*?)\*/ | //.* | \n )
      | (?P<comment> /\* )
      | (?P<quote> ["'](?=.*\n.) )""",
    re.VERBOSE,
)


def split_definition(text: str) -> tuple[str, str | None]:
    """Split `NAME=VALUE` or `NAME`, as `-D` takes them, into the name and the value or None."""
    name, given, value = text.partition("=")
    return name, value if given else None


def macro_text(value: object) -> str:
    """Return the text that a macro with this Python value expands to."""
    return "1" if value is None else str(int(value) if isinstance(value, bool) else value)


def as_header(macros: Iterable[tuple[str, object]]) -> bytes:
    lines = ['#line 1 "<defines>"']
    for macro, value in macros:
        if not isinstance(macro, str) or not _MACRO.fullmatch(macro):
            raise ArgumentError(f"{macro!r} is not a macro name. Expected a C identifier, such as TILE.")
        lines.append(f"#define {' '.join(macro.split())} {_as_one_line(macro, macro_text(value))}")
    return "\n".join([*lines, ""]).encode(errors="surrogateescape")


def _as_one_line(macro: str, text: str) -> str:
    def replace(piece: re.Match[str]) -> str:
        if piece["comment"]:
            raise ArgumentError(f"The value of {macro}, {text!r}, opens a comment with /*. Close it with */.")
        if piece["quote"]:
            raise ArgumentError(
                f"The value of {macro}, {text!r}, has a line break after an open quote. "
                "Close the quote, and write a line break inside it as \\n."
            )
        return piece["literal"] or " "

    if "\0" in text:
        raise ArgumentError(f"The value of {macro}, {text!r}, holds a NUL. Inside quotes, write it as \\0.")
    line = _PIECE.sub(replace, _CONTINUATION.sub("", _LINE_BREAK.sub("\n", text)))
    # A final backslash would join the next line to this one, even with spaces after it. ??/ is the trigraph
    # for a backslash.
    return f"{line} /**/" if line.rstrip().endswith(("\\", "??/")) else line
