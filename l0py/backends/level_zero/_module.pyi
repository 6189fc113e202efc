from collections.abc import Sequence
from typing import final

from l0py.backends._device import NativeDevice
from l0py.backends._interface import NativeContext, NativeKernel, NativeModule

REFUSALS: tuple[int, ...]

@final
class Module(NativeModule):
    def __init__(
        self, context: NativeContext, device: NativeDevice, codes: Sequence[bytes], options: str, native: bool
    ) -> None: ...

@final
class Kernel(NativeKernel):
    def __init__(self, module: Module, name: bytes) -> None: ...
