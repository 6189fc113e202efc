from typing_extensions import disjoint_base

from l0py.raw._struct import Handle, Record, Type

@disjoint_base
class Integer(Type):
    def __init__(self, size: int, is_signed: bool = False) -> None: ...

@disjoint_base
class Enumeration(Integer):
    def __init__(self, size: int, cls: type[int]) -> None: ...

class Real(Type):
    def __init__(self, size: int) -> None: ...

@disjoint_base
class HandleType(Integer):
    def __init__(self, cls: type[Handle]) -> None: ...

@disjoint_base
class Array(Type):
    def __init__(self, element: Type, count: int) -> None: ...

@disjoint_base
class Characters(Type):
    def __init__(self, size: int, text: bool) -> None: ...

@disjoint_base
class Argument(Type):
    def __init__(self, target: Type) -> None: ...

class Pointer(Type): ...

@disjoint_base
class Address(Pointer):
    def __init__(self, writable: bool) -> None: ...

class Value(Address): ...
class Text(Pointer): ...

@disjoint_base
class Reference(Pointer):
    def __init__(self, record: Record | None) -> None: ...

@disjoint_base
class Sequence(Pointer):
    def __init__(self, element: Type) -> None: ...

@disjoint_base
class Callback(Pointer):
    def __init__(self, parameters: tuple[Type, ...]) -> None: ...

__pyx_capi__: dict[str, object]
__test__: dict[str, str]
