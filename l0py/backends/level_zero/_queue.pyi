from typing import final

from l0py.backends._device import NativeDevice
from l0py.backends._interface import NativeContext, NativeFence, NativeQueue
from l0py.properties import QueueGroup

PRIORITIES: dict[str, int]

@final
class Fence(NativeFence): ...

@final
class Queue(NativeQueue):
    def __init__(
        self, context: NativeContext, device: NativeDevice, group: QueueGroup, index: int, priority: str
    ) -> None: ...
