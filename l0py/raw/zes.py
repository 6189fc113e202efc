"""The system management API, under its C names. As unsafe as C."""

import typing as _typing

if _typing.TYPE_CHECKING:
    from l0py.raw._generated.zes import *  # noqa: F403
    from l0py.raw._generated.zes import __all__ as __all__
else:
    from l0py.raw._namespace import publish as _publish

    _publish(globals(), "zes")
