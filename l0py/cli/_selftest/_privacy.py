"""Removes what could identify a person or a machine from the output of drivers, compilers and exceptions."""

import contextlib
import os
import pwd
import re
import socket

# These are applied in order. They err on the side of removing too much.
_PATTERNS = {
    # A path can contain spaces, so match a whole quoted string, or else up to the line's last slash.
    r"""(?<!\w)(['"`])[^'"`\n]*/[^\s/][^\n]*?\1""": "<path>",
    r"[^\s(]*(?:/[^\s/]|[A-Z]:\\)(?:.*[/\\](?=\S))?\S*": "<path>",
    r"\S+@\S+": "<address>",
    r"\b(?:serial(?:[ _-]?(?:number|no)\b)?|uuid|luid)\W+\S+": "<id>",
    # UUIDs, and network and bus addresses. This matches pointers too, but not a driver's result code, which
    # has only 8 digits.
    r"\b[0-9a-f]{2,}(?:[:-]+[0-9a-f]+){2,}\b|\b(?:0x)?[0-9a-f]{12,}\b|\b\d{1,3}(?:\.\d{1,3}){3}\b": "<id>",
}


def anonymous(text: str) -> str:
    for pattern, replacement in _PATTERNS.items():
        text = re.sub(pattern, replacement, text, flags=re.IGNORECASE)
    names = "|".join(re.escape(name) for name in sorted(_names(), key=len, reverse=True))
    return re.sub(rf"(?<![^\W_])(?:{names})(?![^\W_])", "<name>", text, flags=re.IGNORECASE)


def _names() -> set[str]:
    """The names of the user and of the machine."""
    host = socket.gethostname()
    names = {host, host.partition(".")[0], os.path.basename(os.path.expanduser("~"))}
    names |= {os.environ.get(variable, "") for variable in ("USER", "LOGNAME", "SUDO_USER", "HOSTNAME")}
    with contextlib.suppress(KeyError):  # A container's user may have no entry.
        user = pwd.getpwuid(os.getuid())
        names |= {user.pw_name, *re.findall(r"\w{2,}", user.pw_gecos)}
    return names - {""}
