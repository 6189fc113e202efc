"""Keeps stored pickles loadable, however the core's modules are rearranged.

A pickle refers to a class or function by the name of its module. Pickles from earlier releases name modules
that no longer exist, such as `l0py.core._device`, so `register` puts a stand-in for each into `sys.modules`.
That is early enough, because importing such a name imports `l0py` first.
"""

import copyreg
import sys
from types import ModuleType
from typing import Any

from l0py.core._resource import set_module
from l0py.core.commands._lists import CommandList, Commands, ImmediateList
from l0py.core.commands._mutable import LaunchNode, MutableList
from l0py.core.commands._queue import Queue
from l0py.core.device._device import Device, sub_device_path
from l0py.core.device._selection import device, devices
from l0py.core.memory._buffer import Buffer
from l0py.core.memory._image import Image, Sampler
from l0py.core.memory._pool import Pool
from l0py.core.program._arguments import Local
from l0py.core.program._kernel import BoundKernel, Kernel
from l0py.core.program._module import Module
from l0py.core.sync._event import Event
from l0py.core.sync._fence import Fence


def _find(selector: str, path: tuple[int, ...]) -> Device:
    """Find a pickled Device again, from its selector and its indices into `sub_devices`."""
    found = device(selector)
    for index in path:
        found = found.sub_devices[index]
    return found


_FORMER_MODULES: dict[str, list[Any]] = {
    "l0py.core._arguments": [Local],
    "l0py.core._buffer": [Buffer],
    "l0py.core._commands": [Commands, CommandList, ImmediateList],
    "l0py.core._device": [Device, _find],
    "l0py.core._event": [Event],
    "l0py.core._image": [Image, Sampler],
    "l0py.core._kernel": [BoundKernel, Kernel],
    "l0py.core._module": [Module],
    "l0py.core._queue": [Fence, Queue],
    "l0py.core._selection": [device, devices],
}
_COMPILED = (BoundKernel, Buffer, CommandList, Commands, Event, Fence, ImmediateList, Kernel, Local, Queue)


def register() -> None:
    for name, members in _FORMER_MODULES.items():
        sys.modules[name] = ModuleType(name)
        vars(sys.modules[name]).update({member.__name__: member for member in members})
    for compiled in (*_COMPILED, LaunchNode, MutableList, Pool):
        set_module(compiled, "l0py")
    device.__module__ = devices.__module__ = "l0py"
    # Pickles of a Device name _find, which isn't public. Keep its first module name, which every release can
    # load.
    _find.__module__ = "l0py.core._device"
    copyreg.pickle(Device, lambda each: (_find, (each.selector, sub_device_path(each))))
