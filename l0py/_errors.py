"""Every exception that l0py raises."""

import builtins


class Error(Exception):
    """The base class of every l0py exception."""

    __module__ = "l0py"


class DeviceNotFoundError(Error):
    """No device matches the selector. The message says what was looked for."""

    __module__ = "l0py"


class ArgumentError(Error, ValueError, TypeError):
    """An argument is wrong, or an object is in the wrong state. It is also a ValueError and a TypeError."""

    __module__ = "l0py"


class ClosedError(Error):
    """The object has been closed, or was made before a fork and is being used in the child process."""

    __module__ = "l0py"


class UnsupportedError(Error):
    """The device, its driver or the back end lacks the feature."""

    __module__ = "l0py"


class InvalidModuleError(Error, ValueError):
    """The input is not a valid SPIR-V compute module or native binary. It was not given to a driver."""

    __module__ = "l0py"


class BuildError(Error):
    """A compiler refused a module or a source file. `log` is what it printed."""

    __module__ = "l0py"

    def __init__(self, message: str, log: str = "") -> None:
        super().__init__(message, log)
        self.log = log

    def __str__(self) -> str:
        return f"{self.args[0]}\n{self.log}".rstrip()


class KernelError(Error):
    """A kernel of a checked module made a fault. The next wait raises this, and the context stays usable.

    - `kind`: `bounds`, `alignment`, `read_only`, `barrier`, `assert`, `race` or `uninitialized`.
    - `kernel`: the kernel's name.
    - `parameter`: the name of the parameter whose memory was accessed, or None if there is no such name.
    - `global_id`: the x, y and z of the work-item.
    - `line`: the line in the source, or None if the module has no debug information.
    - `count`: the number of faults of this kind in the launch.
    """

    __module__ = "l0py"

    def __init__(
        self,
        message: str,
        kind: str,
        kernel: str,
        parameter: str | None,
        global_id: tuple[int, int, int],
        line: int | None,
        count: int,
    ) -> None:
        super().__init__(message, kind, kernel, parameter, global_id, line, count)
        self.kind = kind
        self.kernel = kernel
        self.parameter = parameter
        self.global_id = global_id
        self.line = line
        self.count = count

    def __str__(self) -> str:
        return str(self.args[0])


class ResultCode(int):
    """A driver's result code: an integer that prints as its C name. Pickles refer to this class by name."""

    name: str

    def __new__(cls, code: int, name: str = "") -> "ResultCode":
        self = super().__new__(cls, code)
        self.name = name or str(int(code))
        return self

    def __repr__(self) -> str:
        return self.name


class DriverError(Error):
    """A driver call failed.

    `function` is the name of the C function. `result` is its error code, an integer that prints as its C
    name, such as `ZE_RESULT_ERROR_DEVICE_LOST`.
    """

    __module__ = "l0py"

    def __init__(self, function: str, result: int, description: str) -> None:
        super().__init__(function, int(result), description)
        self.function = function
        self.result = result

    def __str__(self) -> str:
        return f"{self.function} failed: {self.args[2]}"


class OutOfMemoryError(DriverError, MemoryError):
    """The device or the host has too little memory left."""

    __module__ = "l0py"


class DeviceLostError(DriverError):
    """The device hung, was reset or was removed. Its contexts are unusable from then on."""

    __module__ = "l0py"


class UnsupportedCallError(DriverError, UnsupportedError):
    """A driver call failed because the driver or the loader lacks the feature."""


class WaitTimeoutError(Error, builtins.TimeoutError):
    """A wait took longer than its `timeout`. The work keeps running. It is also Python's `TimeoutError`."""

    __module__ = "l0py"


class UnsupportedValueError(UnsupportedError, ArgumentError):
    """An argument is beyond what this device supports, but would be valid on another."""


class ExportRefusedError(UnsupportedError, BufferError):
    """The buffer can't be exported through DLPack.

    This must not be a TypeError, which consumers take as a sign to call again with fewer arguments.
    """


class ImportRefusedError(ArgumentError, BufferError):
    """Another library's array can't become a buffer."""


class NoInterfaceError(UnsupportedError, AttributeError):
    """The buffer can't offer an array interface. This is an AttributeError, so that `hasattr` gives False."""
