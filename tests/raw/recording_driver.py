"""A driver, generated from the headers, that shows every call to a Python function and lets it answer."""

import ctypes
import re
import subprocess

from tools.bindgen import model

PRELUDE = """
#include <level_zero/ze_ddi.h>
#include <level_zero/zer_ddi.h>
#include <level_zero/zes_ddi.h>
#include <level_zero/zet_ddi.h>

struct argument { const void *address; size_t size, target_size; };
uint64_t (*recorder)(const char *function, size_t count, struct argument *arguments);
"""


def build(api, include, library):
    lines = [PRELUDE]
    for function in api.all(model.Function):
        declared = ", ".join(p.type.declare(p.name) for p in function.parameters) or "void"
        rows = "".join(
            f"{{&{p.name}, sizeof {p.name}, sizeof {'*' * bool(p.type.pointers)}{p.name}}}, "
            for p in function.parameters
        )
        call = f'recorder("{function.name}", {len(function.parameters)}, (struct argument[]){{{rows}{{0}}}})'
        result = function.result.base
        lines.append(f"static {result} record_{function.name}({declared}) {{ return ({result}){call}; }}")
    for name in model.APIS:
        header = (include / f"level_zero/{name}_ddi.h").read_text()
        for export, table in re.findall(r"^(\w+ProcAddrTable)\(\n.*\n +(\w+)\*", header, re.M):
            slots = re.findall(r"_pfn(\w+)_t +(\w+);", re.search(rf"struct _{table}\n{{[^}}]*", header)[0])
            lines.append(f"ze_result_t {export}(ze_api_version_t version, {table} *table) {{")
            lines += [f"table->{slot} = record_{name}{function};" for function, slot in slots]
            lines.append("return ZE_RESULT_SUCCESS; }")
    command = ["cc", "-shared", "-fPIC", "-Werror=incompatible-pointer-types", f"-I{include}", "-xc", "-"]
    subprocess.run([*command, "-o", library], input="\n".join(lines), text=True, check=True)


def read_integer(address, size=8):
    return int.from_bytes(ctypes.string_at(address, size), "little")


def write(address, data):
    ctypes.memmove(address, data, len(data))


class Argument(ctypes.Structure):
    """One argument as the driver got it. The sizes are the C compiler's."""

    _fields_ = (("address", ctypes.c_void_p), ("size", ctypes.c_size_t), ("target_size", ctypes.c_size_t))

    @property
    def raw(self):
        return ctypes.string_at(self.address, self.size)

    @property
    def value(self):
        return read_integer(self.address, self.size)

    @property
    def target(self):
        return read_integer(self.value, self.target_size)

    @target.setter
    def target(self, number):
        write(self.value, number.to_bytes(self.target_size, "little"))

    def read(self, count=1):
        return ctypes.string_at(self.value, count * self.target_size)

    def write(self, data):
        write(self.value, data)


def _one_driver(count, handles, *_):
    count.target = 1
    if handles.value:
        handles.target = ctypes.addressof(_DRIVER)


# The loader looks behind a driver's handle.
_DRIVER = ctypes.create_string_buffer(64)
_START_UP = {"zeDriverGet": _one_driver, "zeInitDrivers": _one_driver, "zesDriverGet": _one_driver}


class Driver:
    """`handlers` maps a function's name to a callable that takes its Arguments and may return a result."""

    def __init__(self, library):
        prototype = ctypes.CFUNCTYPE(
            ctypes.c_uint64, ctypes.c_char_p, ctypes.c_size_t, ctypes.POINTER(Argument)
        )
        self._recorder = prototype(self._record)
        self._slot = ctypes.c_void_p.in_dll(ctypes.CDLL(library), "recorder")
        self.reset()

    def reset(self):
        self.handlers, self.calls, self.failures = {}, [], []
        self.point_at(self._recorder)

    def point_at(self, c_function):
        self._slot.value = ctypes.cast(c_function, ctypes.c_void_p).value

    def _record(self, function, count, arguments):
        name = function.decode()
        self.calls.append(name)
        try:
            handler = self.handlers.get(name) or _START_UP.get(name)
            return (handler and handler(*arguments[:count])) or 0
        except BaseException as failure:
            self.failures.append(failure)
            return 0

    def handles(self, handler):
        """A decorator for a handler that has the C function's name."""
        self.handlers[handler.__name__] = handler
