"""Writes the declarations that l0py/raw/capi.pxd includes."""

from collections.abc import Iterator

from . import model

# Types get this before their name in the C that Cython writes, so the real headers can be included as well.
PREFIX = "l0py_"


def _variable(variable: model.Variable) -> str:
    return variable.type.declare(variable.name)


def _parameters(signature: model.Signature) -> str:
    return ", ".join(map(_variable, signature.parameters))


def _types(api: model.Api) -> Iterator[str]:
    for item in api.declarations.values():
        named = f'{item.name} "{PREFIX}{item.name}"'
        match item:
            case model.Handle():
                yield f"cdef struct _{item.name}"
                yield f"ctypedef _{item.name}* {named}"
            case model.Alias():
                yield f"ctypedef {item.type.declare(named)}"
            case model.Callback():
                yield f"ctypedef {item.result.declare()} (*{named})({_parameters(item)}) noexcept nogil"
            case model.Enum():
                yield f"ctypedef enum {named}:"
                yield from (f"    {name} = {value:#x}" for name, value in item.values.items())
            case model.Struct():
                yield f"ctypedef {'union' if item.union else 'struct'} {named}:"
                yield from (f"    {_variable(member)}" for member in item.members)


def _constants(api: model.Api) -> Iterator[str]:
    constants = api.all(model.Constant)
    small = [item for item in constants if isinstance(item.value, int) and item.value < 2**31]
    yield "cdef enum:"
    yield from (f"    {item.name} = {item.value}" for item in small)
    yield "cdef extern from *:"
    for item in constants:
        if isinstance(item.value, str):
            yield f'    const char* {item.name} "L0PY_STRING({item.value})"'
        elif item not in small:
            yield f'    const uint{32 if item.value < 2**32 else 64}_t {item.name} "{item.value:#x}u"'
    for struct in api.all(model.StructConstant):
        values = ", ".join(map(str, struct.values))
        yield f'    const {struct.type} {struct.name} "((const {PREFIX}{struct.type}){{{values}}})"'


def _functions(api: model.Api) -> Iterator[str]:
    results = api.enum("ze_result_t").values
    codes = [results[f"ZE_RESULT_ERROR_{name}"] for name in ("UNSUPPORTED_FEATURE", "UNINITIALIZED")]
    body = "return l0py_open_loader() ? {:#x} : {:#x};".format(*codes)
    yield "cdef extern from * nogil:"
    yield f'    """static inline int l0py_missing_result(void) {{ {body} }}"""'
    for function in api.all(model.Function):
        result = function.result.base
        failure = {"ze_result_t": "result", "uint32_t": "identifier"}.get(result, "handle")
        types = ", ".join(p.type.declare(prefix=PREFIX) for p in function.parameters) or "void"
        pointer = f"{function.result.declare(prefix=PREFIX)} (*)({types})"
        call = f"L0PY_FUNCTION({function.name}, {failure}, {pointer})"
        yield f'    {result} {function.name} "{call}" ({_parameters(function)}) noexcept'


def declarations(api: model.Api) -> Iterator[str]:
    yield from _types(api)
    yield from _constants(api)
    yield from _functions(api)


def result_names(api: model.Api) -> Iterator[str]:
    results = api.enum("ze_result_t")
    yield "RESULT_NAMES = {"
    yield from (f'    {value:#x}: "{name}",' for name, value in results.values.items())
    yield "}"
