"""Calls each function with a different value in every argument and every output."""

import ctypes
import inspect
import os
import random
import struct
from pathlib import Path

import pytest
from raw.recording_driver import read_integer, write

from l0py.raw import ze, zer, zes, zet
from tools.bindgen import model, overrides, plan
from tools.bindgen.parse import parse

API = parse(Path(os.environ["L0PY_ZE_INCLUDE"]))
MODULES = {"ze": ze, "zes": zes, "zet": zet, "zer": zer}
FUNCTIONS = [function for function in API.all(model.Function) if function.name in dir(MODULES[function.api])]
ITEMS, RESULTS = 3, 5
TEXT = ctypes.create_string_buffer(b"from the driver")


def struct_class(name):
    declaration = API.declarations.get(API.resolve(name))
    return (
        getattr(MODULES[declaration.api], declaration.name) if isinstance(declaration, model.Struct) else None
    )


def as_c(value, size):
    if isinstance(value, float):
        return struct.pack("d", value)
    return value.to_bytes(size, "little") if isinstance(value, int) else bytes(value)


class Exchange:
    """What one call should carry in each direction."""

    def __init__(self, function):
        self.random = random.Random(function.name)
        self.parameters = plan.parameters(API, function)
        self.c_types = {p.name: p.type for p in function.parameters}
        self.byte_counts = {p.link for p in self.parameters if p.role == "input" and p.link}
        self.given = {p.name: self.choose(p) for p in self.parameters if p.role in ("input", "items")}
        self.given |= {p.name: RESULTS for p in self.parameters if p.role == "results" and not p.optional}
        self.written = {}

    def sample(self, name):
        if cls := struct_class(name):
            value = cls()
            memoryview(value)[:] = self.random.randbytes(len(bytes(value)))
            return value
        if name in ("double", "ze_bool_t"):
            return self.random.random() if name == "double" else True
        declaration = API.declarations.get(API.resolve(name))
        wide = name in ("size_t", "uint64_t") or "address" in name
        wide |= isinstance(declaration, model.Handle | model.Callback)
        return self.random.getrandbits(64 if wide else 31)

    def choose(self, parameter):
        if parameter.name in self.byte_counts:
            return 24
        if parameter.role == "items":
            if parameter.type == "uint8_t":
                return self.random.randbytes(ITEMS)
            return [self.sample(parameter.type) for _ in range(ITEMS)]
        match parameter.type:
            case "text":
                return f"{parameter.name} é"
            case "value":
                return self.random.randbytes(24)
            case "chain":
                return self.sample("ze_base_desc_t")
            case ("sequence", "value"):
                return [self.random.randbytes(8), self.random.randbytes(3)]
            case ("reference", name):
                return self.sample(name)
        return self.sample(parameter.type)

    def check_input(self, parameter, argument):
        value = self.given[parameter.name]
        if isinstance(value, str):
            assert ctypes.string_at(argument.value) == value.encode()
        elif isinstance(value, list):
            pointers = [read_integer(argument.value + 8 * i) for i in range(len(value))]
            assert [
                ctypes.string_at(at, len(item)) for at, item in zip(pointers, value, strict=True)
            ] == value
        elif isinstance(value, int | float) or not self.c_types[parameter.name].pointers:
            assert argument.raw == as_c(value, argument.size)
        else:
            assert ctypes.string_at(argument.value, len(bytes(value))) == bytes(value)
            assert argument.target_size in (1, len(bytes(value)))

    def answer(self, parameter, argument, count):
        """Writes `count` elements, and notes their bytes."""
        address, size = argument.value, argument.target_size
        if parameter.role == "pointed results":
            address, size = (
                argument.target,
                1 if parameter.type == "char" else len(bytes(self.sample(parameter.type))),
            )
        if cls := struct_class(parameter.type):
            assert (
                parameter.role == "items" or ctypes.string_at(address, count * size) == bytes(cls()) * count
            )
        if parameter.type == "text":
            write(address, struct.pack("P", ctypes.addressof(TEXT)) * count)
            self.written[parameter.name] = TEXT.value * count
            return
        if parameter.type == "char":
            data = b"text\0"
        elif parameter.type == "uint8_t":
            data = self.random.randbytes(count)
        else:
            data = b"".join(as_c(self.sample(parameter.type), size) for _ in range(count))
        write(address, data)
        self.written[parameter.name] = data.removesuffix(b"\0") if parameter.type == "char" else data

    def __call__(self, *arguments):
        named = {p.name: argument for p, argument in zip(self.parameters, arguments, strict=True)}
        roles = {p.name: p.role for p in self.parameters}
        asking = any(role == "count" and not named[name].target for name, role in roles.items())
        for parameter in self.parameters:
            argument = named[parameter.name]
            match parameter.role:
                case "input":
                    self.check_input(parameter, argument)
                case "length":
                    assert argument.value == ITEMS
                case "pointed length":
                    assert argument.target == ITEMS
                    if parameter.returned:
                        self.answer(parameter, argument, 1)
                case "items":
                    items = self.given[parameter.name]
                    assert argument.read(ITEMS) == b"".join(
                        as_c(item, argument.target_size) for item in items
                    )
                    if parameter.returned and not asking:
                        self.answer(parameter, argument, ITEMS)
                case "output" | "record":
                    self.answer(parameter, argument, 1)
                case _ if parameter.role.endswith("results") and not asking:
                    counted = roles.get(parameter.link) == "count"
                    assert not counted or named[parameter.link].target == (parameter.capacity or RESULTS)
                    self.answer(parameter, argument, RESULTS if counted else ITEMS)
                case _ if parameter.role.endswith("results"):
                    assert named[parameter.link].target == 0
                    assert bool(argument.value) == (parameter.role == "nonnull results")
        for name in (name for name, role in roles.items() if role == "count"):
            named[name].target = RESULTS

    def check_outputs(self, values):
        for parameter, value in zip((p for p in self.parameters if p.returned), values, strict=True):
            assert isinstance(value, list | str | bytes) or parameter.role in (
                "output",
                "record",
                "pointed length",
            )
            items = value if isinstance(value, list) else [value]
            size = len(self.written[parameter.name]) // len(items)
            got = b"".join(item.encode() if isinstance(item, str) else as_c(item, size) for item in items)
            assert got == self.written[parameter.name], parameter.name


def test_no_function_is_left_out():
    assert len(FUNCTIONS) == 478


def test_flags_of_the_first_zeInit_arrive(recorder):
    # The loader passes no later zeInit on, so this is the call that started the driver.
    assert set(recorder.init_flags) == {ze.ZE_INIT_FLAG_GPU_ONLY | ze.ZE_INIT_FLAG_VPU_ONLY}


@pytest.mark.parametrize("function", [f for f in FUNCTIONS if f.name != "zeInit"], ids=lambda f: f.name)
def test_each_argument_arrives_and_each_output_returns(function, recorder):
    exchange = Exchange(function)
    result = 0 if function.result.base == "ze_result_t" else exchange.sample(function.result.base)
    recorder.handlers[function.name] = lambda *arguments: exchange(*arguments) or result
    call = getattr(MODULES[function.api], function.name)
    order = list(inspect.signature(call).parameters)
    returned = call(*[exchange.given.get(name) for name in order])

    assert function.name in recorder.calls
    values = list(returned) if isinstance(returned, tuple) else [] if returned is None else [returned]
    if result or overrides.listed(overrides.ANSWERING, function.name):
        assert values.pop(0) == result
    exchange.check_outputs(values)


@pytest.mark.parametrize("function", FUNCTIONS, ids=lambda function: function.name)
def test_each_parameter_goes_the_way_that_the_header_says(function):
    call = getattr(MODULES[function.api], function.name)
    given = set(inspect.signature(call).parameters)
    returned = set(call.__doc__.rpartition("Returns ")[2].rstrip(".").split(", "))
    lengths = {p.link for p in plan.parameters(API, function) if p.role != "input"}
    for parameter in function.parameters:
        if parameter.name in lengths:
            assert any(word in parameter.name.lower() for word in ("count", "size", "num"))
        elif "in" not in parameter.tags:
            assert parameter.name in returned
        elif "out" not in parameter.tags:
            assert parameter.name in given
        else:
            assert parameter.name in given | returned
