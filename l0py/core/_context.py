"""The public Context class, from which buffers, modules, command lists, queues and events are made."""

from __future__ import annotations

import os
import threading
import weakref
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal, cast, overload

import numpy as np
from numpy.typing import ArrayLike, DTypeLike  # Imported at run time too, for typing.get_type_hints.

from l0py._errors import ArgumentError
from l0py.backends import _process
from l0py.backends._interface import NativeContext
from l0py.core._resource import ContextScope, Resource, adopt, open_native
from l0py.core._state import BufferExports, ContextState
from l0py.core.commands._engines import BlockingCopier, Engine, engine_group, new_immediate_list
from l0py.core.commands._lists import CommandList, ImmediateList, new_list
from l0py.core.commands._mutable import MutableList, new_mutable_list
from l0py.core.commands._queue import Queue, new_queue
from l0py.core.device import _selection
from l0py.core.device._device import Device, native_device, require_feature, share_driver
from l0py.core.memory import _allocation
from l0py.core.memory._allocation import Kind
from l0py.core.memory._buffer import Buffer
from l0py.core.memory._elements import Shape, checked_address
from l0py.core.memory._image import Image, Sampler, new_image, new_sampler
from l0py.core.memory._pool import Pool, new_pool
from l0py.core.program._checked import Checked, check_level, refuse_native_binary
from l0py.core.program._module import Module, new_module
from l0py.core.sync._event import Event, new_event
from l0py.core.sync._housekeeping import collect, collect_in_turn, throttle_abandoned, wait_for_context
from l0py.core.sync._schedule import Schedule

if TYPE_CHECKING:
    from l0py.backends._device import NativeDevice
    from l0py.core.program._checked._checker import Checker
    from l0py.properties import QueueGroup
    from l0py.spirv._source import Source

Priority = Literal["low", "normal", "high"]

_MOST_DEVICES = 64  # A set of a context's devices is stored as a 64-bit mask.
_defaults: weakref.WeakValueDictionary[int, ContextState] = weakref.WeakValueDictionary()
_defaults_lock = threading.RLock()  # Reentrant, because a signal handler may call Context.default too.


class Context(Resource):
    """A context: it allocates memory, builds modules and makes command lists, on devices of one driver.

    `device` is a `Device` or a list of them, and defaults to `l0py.device()`. Methods use the first device
    unless they are given `device=`. Objects from different contexts can't be used together.

    A context made this way is private. To share device memory with another library, use `Context.default` or
    `Context.from_handle`.
    """

    __module__ = "l0py"
    __slots__ = ("_state",)
    _state: ContextState | None

    def __init__(self, device: Device | Iterable[Device] | None = None) -> None:
        chosen = _checked_devices(_selection.device() if device is None else device)
        collect()
        natives = _natives(chosen)
        self._begin(_new_state(natives[0].create_context(natives), chosen, borrowed=False))

    def _begin(self, state: ContextState) -> Context:
        self._state = state
        adopt(self, state.native, state.scope, 0)
        return self

    def _held(self) -> ContextState:
        state = getattr(self, "_state", None)
        open_native(self)
        return cast(ContextState, state)

    @classmethod
    def default(cls, device: Device | None = None) -> Context:
        """Return the driver's process-wide default context, which is the one that SYCL libraries allocate in.

        The context covers all of the driver's devices. `device` selects the driver and becomes the default
        for `device=`. Raises `UnsupportedError` if the device lacks the feature `default_context`.
        """
        (first,) = _checked_devices([_selection.device() if device is None else device])
        require_feature(first, "default_context", "Use Context(device), or Context.from_handle.")
        others = [other for other in _selection.devices(first.backend) if share_driver(other, first)]
        handle = _natives([first])[0].default_context()
        with _defaults_lock:
            state = _defaults.get(handle)
            if state is None:
                devices = tuple(part for root in others for part in (root, *root.sub_devices))[:_MOST_DEVICES]
                natives = _natives(devices)
                native = natives[0].borrow_context(handle, natives, None)
                state = _defaults[handle] = _new_state(native, devices, borrowed=True)
        context: Context = cls.__new__(cls)
        return context._begin(state.led_by(first))

    @classmethod
    def from_handle(cls, handle: int, devices: Device | Iterable[Device], *, owner: object = None) -> Context:
        """Wrap a context that another library created. l0py never destroys it.

        `handle` is the `ze_context_handle_t` or `cl_context` as an integer, and `devices` are devices of that
        context. l0py keeps a reference to `owner` for as long as it uses the context.

        No driver can tell whether a handle is valid, so a wrong one crashes the process, as it does in C.
        """
        chosen = _checked_devices(devices)
        natives = _natives(chosen)
        native = natives[0].borrow_context(checked_address(handle, "handle"), natives, owner)
        context: Context = cls.__new__(cls)
        return context._begin(_new_state(native, chosen, borrowed=True))

    @property
    def devices(self) -> tuple[Device, ...]:
        """The context's devices."""
        return self._held().devices

    @property
    def device(self) -> Device:
        """The device that is used where `device=` is left out."""
        return self._held().first

    def alloc(
        self,
        shape: Shape,
        dtype: DTypeLike,
        kind: Kind = "device",
        *,
        device: Device | None = None,
        alignment: int = 0,
    ) -> Buffer:
        """Allocate a buffer of the given NumPy `shape` and `dtype`. Its contents are undefined.

        `kind` is `"device"` for the device's own memory, `"host"` for host memory that kernels can access, or
        `"shared"` for memory that migrates between the two. `alignment` is a power of two in bytes, or 0 for
        the driver's default.

        Raises `OutOfMemoryError` if too little memory is left, and `UnsupportedError` if the device lacks
        that kind of memory.
        """
        state = self._held()
        return _allocation.allocate(state, state.choose(device), shape, dtype, kind, alignment)

    def zeros(
        self,
        shape: Shape,
        dtype: DTypeLike,
        kind: Kind = "device",
        *,
        device: Device | None = None,
        alignment: int = 0,
    ) -> Buffer:
        """Allocate a buffer as `alloc` does, and fill it with zeros. Blocks until the fill has finished."""
        state = self._held()
        return _allocation.allocate_zeros(state, state.choose(device), shape, dtype, kind, alignment)

    def pool(self) -> Pool:
        """Make an empty memory pool. `Pool.alloc` reuses the memory of the pool's released buffers."""
        return new_pool(self._held())

    def from_numpy(self, array: ArrayLike, kind: Kind = "device", *, device: Device | None = None) -> Buffer:
        """Allocate a buffer with the array's shape and dtype, and copy the array into it.

        Blocks until the copy has finished. `kind` and `device` are as for `alloc`.
        """
        state = self._held()
        return _allocation.upload(state, state.choose(device), array, kind)

    def from_address(
        self, address: int, shape: Shape, dtype: DTypeLike, *, owner: object = None, readonly: bool = False
    ) -> Buffer:
        """Wrap memory that another library allocated in this context as a buffer, without a copy.

        l0py never frees the memory. It keeps a reference to `owner` for as long as the buffer, or unfinished
        work that uses it, exists. With `readonly`, l0py refuses copies and fills into the buffer.

        Raises `ArgumentError` if the driver doesn't know `address` as memory of this context.
        """
        return _allocation.borrow(self._held(), address, shape, dtype, owner, readonly)

    def from_dlpack(self, source: object, /) -> Buffer:
        """Wrap another library's C-contiguous array as a buffer, without a copy.

        `source` is a DLPack capsule, or has `__dlpack__` or `__sycl_usm_array_interface__`. Its memory is
        kept alive for as long as the buffer, or unfinished work that uses it, exists.

        Raises `ArgumentError`, which here is also a `BufferError`, if the array is strided or the device
        can't access its memory. `from_numpy` copies such an array instead.
        """
        from l0py.core.interop import _exchange

        return _exchange.borrow(self._held(), source)

    def image(
        self,
        shape: Shape,
        dtype: DTypeLike = np.uint8,
        channels: int = 4,
        normalized: bool = False,
        *,
        layers: int | None = None,
        device: Device | None = None,
    ) -> Image:
        """Make a 1D, 2D or 3D image. Its contents are undefined.

        `shape` is in pixels and in NumPy's order, such as `(height, width)`. Each pixel has 1, 2 or 4
        `channels` of type `dtype`. With `normalized`, kernels read and write the integer channels as
        fractions, through `read_imagef` and `write_imagef`. With `layers`, the result is an array of that
        many 1D or 2D images.

        Raises `UnsupportedError` if the format or the size is beyond `Device.image_properties`.
        """
        state = self._held()
        collect(True)
        return new_image(state, state.choose(device), shape, dtype, channels, normalized, layers)

    def sampler(
        self,
        addressing: Literal["none", "edge", "border", "repeat", "mirror"] = "edge",
        filter: Literal["nearest", "linear"] = "nearest",
        normalized: bool = False,
        *,
        device: Device | None = None,
    ) -> Sampler:
        """Make a sampler, which tells a kernel how to read an image.

        `addressing` says what a coordinate outside the image gives: the nearest `"edge"` pixel, the
        `"border"` colour, the image tiled (`"repeat"`, `"mirror"`), or an undefined value (`"none"`).
        `filter` takes the `"nearest"` pixel, or interpolates (`"linear"`). With `normalized`, coordinates run
        from 0 to 1 instead of counting pixels; `"repeat"` and `"mirror"` require that.
        """
        state = self._held()
        return new_sampler(state, state.choose(device), addressing, filter, normalized)

    def load_module(
        self,
        path_or_bytes: Source,
        *,
        constants: Mapping[Any, object] | None = None,
        sub_group_size: int | Mapping[str, int] | None = None,
        options: str = "",
        check_options: bool = True,
        checked: Checked = None,
        link: Sequence[Source] = (),
        cache: bool = True,
        isolated: bool = False,
        timeout: float | None = 300,
        device: Device | None = None,
    ) -> Module:
        """Build a module for a device, and return it. `Module.kernel` then gives its kernels.

        `path_or_bytes` is SPIR-V or an archive from `l0py.build`, as a path or as bytes, or the path of a
        `.cl` file. An archive that has machine code for this device and these settings needs no build.

        - `constants`: values of specialization constants, by name or by SpecId.
        - `sub_group_size`: one size for all kernels, or a dict of sizes by kernel name.
        - `options`: flags for the driver's compiler. Drivers ignore flags that they don't know, so l0py
          refuses an unknown one unless `check_options` is False.
        - `checked`: with True, a fault inside a kernel, such as an access out of bounds, makes the next wait
          raise `KernelError`. `"all"` also finds data races and uninitialized reads. The default comes from
          the environment variable `L0PY_CHECKED`.
        - `link`: further modules, which define what this one imports.
        - `cache`: with False, the on-disk cache of native binaries is neither read nor written.
        - `isolated`: build in a child process first, so that a crash of the compiler, or a build that takes
          more than `timeout` seconds, raises `BuildError`.

        Raises `InvalidModuleError` if the input is not a valid SPIR-V compute module, `UnsupportedError` if
        it needs something that the device lacks, and `BuildError` if the compiler refuses it. Raises
        `ArgumentError` for an unknown constant or option, and `OSError` if a file can't be read.
        """
        from l0py.core.program import _built_module, _preparation

        state = self._held()
        chosen = state.choose(device)
        require_feature(chosen, "spirv")
        links = [link] if isinstance(link, str | bytes | os.PathLike) else link
        if links:
            require_feature(chosen, "linking")
        level = check_level(checked)
        units = _preparation.read_units(chosen, (path_or_bytes, *links), cache, debug=bool(level))
        codes, sizes, options = _preparation.prepare(
            chosen, units, constants, sub_group_size, options, check_options
        )
        checkers: dict[str, Checker] = {}
        if level:
            from l0py.core.program._checked._checker import instrumented

            codes, checkers = instrumented(state, chosen, units, codes, level == "all")
        return new_module(
            _built_module.BuiltModule(
                state, chosen, units, codes, sizes, options, cache, isolated, timeout, checkers=checkers
            )
        )

    def load_native_module(
        self,
        binary: Source,
        source: Source,
        *,
        options: str = "",
        checked: Checked = None,
        isolated: bool = True,
        timeout: float | None = 300,
        device: Device | None = None,
    ) -> Module:
        """Load a module from machine code, as `Module.native_binary` or ocloc produces it.

        `binary` is the machine code, and `source` is the SPIR-V that it was built from, each as a path or as
        bytes. l0py needs the SPIR-V to check the arguments of launches. A damaged binary can crash a driver,
        so a child process loads it first, within `timeout` seconds, unless `isolated` is False.

        Raises `BuildError` if the driver refuses the binary, or if it was built from other SPIR-V. Raises
        `UnsupportedError` if `checked` or `L0PY_CHECKED` asks for checks, which can't be added to machine
        code.
        """
        from l0py.core.program import _built_module, _preparation

        state = self._held()
        chosen = state.choose(device)
        require_feature(chosen, "native_binaries")
        refuse_native_binary(checked)
        units = [_preparation.SpirvUnit.read(source, chosen)]
        _preparation.check_given_options(options, True)
        options = _preparation.full_options(chosen, units, options)
        code = _preparation.read_binary(binary)
        return new_module(
            _built_module.BuiltModule(state, chosen, units, [], {}, options, False, isolated, timeout, code)
        )

    @overload
    def command_list(
        self,
        *,
        in_order: bool = True,
        engine: Engine = "compute",
        device: Device | None = None,
        mutable: Literal[True],
    ) -> MutableList: ...

    @overload
    def command_list(
        self,
        *,
        in_order: bool = True,
        engine: Engine = "compute",
        device: Device | None = None,
        mutable: bool = False,
    ) -> CommandList: ...

    def command_list(
        self,
        *,
        in_order: bool = True,
        engine: Engine = "compute",
        device: Device | None = None,
        mutable: bool = False,
    ) -> CommandList:
        """Make a command list that records commands, for `Queue.execute` to run any number of times.

        The queue must be on the same device and `engine`; see `queue`. With `in_order=False`, commands may
        overlap unless barriers or events order them. With `mutable`, the result is a `MutableList`, whose
        launches can be updated between executions.
        """
        state = self._held()
        chosen = state.choose(device)
        group = engine_group(chosen, engine)
        if mutable:
            return new_mutable_list(state.scope, state.bit(chosen), chosen, group, in_order, engine == "copy")
        native = state.native.create_list(native_device(chosen), group, bool(in_order))
        return new_list(
            CommandList, native, state.scope, state.bit(chosen), chosen, group, in_order, "", engine == "copy"
        )

    def immediate_list(
        self,
        *,
        in_order: bool = True,
        engine: Engine = "compute",
        index: int = 0,
        priority: Priority = "normal",
        device: Device | None = None,
    ) -> ImmediateList:
        """Make a command list that submits each command to the device as soon as it is appended.

        With `in_order=False`, commands may overlap unless barriers or events order them. `engine`, `index`
        and `priority` are as for `queue`.
        """
        state = self._held()
        chosen = state.choose(device)
        group = _placement(chosen, engine, index, priority)
        name = state.scope.schedule.next_name("immediate list")
        return new_immediate_list(state, chosen, group, index, priority, in_order, name, engine == "copy")

    def queue(
        self,
        *,
        engine: Engine = "compute",
        index: int = 0,
        priority: Priority = "normal",
        device: Device | None = None,
    ) -> Queue:
        """Make a queue, which executes recorded command lists.

        `engine` is `"compute"`, `"copy"` or one of `Device.queue_groups`, and `index` selects one of that
        group's engines. On a device without a copy engine, `"copy"` uses the compute engine. A `priority` of
        `"low"` or `"high"` needs the feature `priorities`.
        """
        state = self._held()
        chosen = state.choose(device)
        group = _placement(chosen, engine, index, priority)
        native = state.native.create_queue(native_device(chosen), group, index, priority)
        return new_queue(native, state.scope, state.bit(chosen), chosen, group)

    def event(self, timestamp: bool = False) -> Event:
        """Make an unsignalled event.

        With `timestamp`, `Event.duration` gives the device time of the command that signals the event.
        """
        state = self._held()
        return new_event(state.scope, timestamp)

    def synchronize(self, timeout: float | None = None) -> None:
        """Block until every command given to the context's queues and immediate lists so far has finished.

        That includes the commands of closed queues and lists, and commands that wait for an event which has
        yet to be signalled. Raises `WaitTimeoutError` after `timeout` seconds.
        """
        wait_for_context(self._held().scope, timeout)

    def close(self) -> None:
        """Release the context. Returns at once, and the objects that were made from it stay usable."""
        super().close()
        self._state = None
        collect(True)

    def _describe(self) -> str:
        return f"on {', '.join(device.name for device in self._state.devices)}" if self._state else ""


def chosen_device(context: Context, device: Device | None) -> Device:
    """Resolve a `device=` argument as the context's methods do: None gives the context's default device."""
    return context._held().choose(device)  # noqa: SLF001


def _new_state(native: NativeContext, devices: tuple[Device, ...], *, borrowed: bool) -> ContextState:
    scope = ContextScope(native, Schedule(native))
    return ContextState(native, devices, scope, BlockingCopier(), _exports, borrowed)


def _exports() -> BufferExports:
    from l0py.core.interop import _exchange  # At first use, so that `import l0py` doesn't pay for it.

    return _exchange


def _natives(devices: Iterable[Device]) -> list[NativeDevice]:
    _process.start()  # This raises ClosedError in a forked child.
    return [native_device(device) for device in devices]


def _checked_devices(devices: Device | Iterable[Device]) -> tuple[Device, ...]:
    chosen = tuple(devices) if isinstance(devices, Iterable) and not isinstance(devices, str) else (devices,)
    if not chosen or not all(isinstance(device, Device) for device in chosen):
        raise ArgumentError(
            f"A context takes a device from l0py.device(), or a list of them, but got {devices!r}."
        )
    if len(set(chosen)) < len(chosen) or len(chosen) > _MOST_DEVICES:
        raise ArgumentError(
            f"A context takes at most {_MOST_DEVICES} devices and each device once, but got {list(chosen)}."
        )
    for device in chosen:
        if not share_driver(device, chosen[0]):
            raise ArgumentError(
                f"{chosen[0]!r} and {device!r} have different drivers. Make a context for each."
            )
    return chosen


def _placement(device: Device, engine: Engine, index: int, priority: str) -> QueueGroup:
    """Check where a new queue or immediate list is to run, and return its queue group."""
    group = engine_group(device, engine)
    if not isinstance(index, int | np.integer) or not 0 <= index < group.count:
        raise ArgumentError(f"index is from 0 to {group.count - 1} on this engine, but got {index!r}.")
    if priority not in ("low", "normal", "high"):
        raise ArgumentError(f'priority is "low", "normal" or "high", but got {priority!r}.')
    if priority != "normal":
        require_feature(device, "priorities")
    if collect_in_turn():
        throttle_abandoned()
    return group
