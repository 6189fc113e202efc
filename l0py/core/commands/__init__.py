"""Command lists, queues and transfers."""

from l0py.core.commands import _launch  # noqa: F401  It gives the lists their `launch` method.
