"""Builds small SPIR-V modules, right and wrong."""

import struct

from l0py import spirv
from l0py.spirv._generated.grammar import Capability, Decoration, Op, StorageClass

SECTIONS = ("capabilities", "imports", "model", "entries", "modes", "debug", "decorations", "types", "code")


def encode(opcode, *operands):
    body = b"".join(
        (each.encode() + b"\0" * (4 - len(each.encode()) % 4))
        if isinstance(each, str)
        else struct.pack("<I", each)
        for each in operands
    )
    return struct.pack("<HH", opcode, 1 + len(body) // 4) + body


def boundaries(code):
    """The byte offset of each instruction."""
    at = 20
    while at < len(code):
        yield at
        at += 4 * int.from_bytes(code[at + 2 : at + 4], "little")


class Builder:
    def __init__(self, version=(1, 2), addressing=2):
        self.version = version
        self.bound = 1
        self.sections = {name: [] for name in SECTIONS}
        for capability in (Capability.Addresses, Capability.Linkage, Capability.Kernel):
            self.add("capabilities", Op.Capability, capability)
        self.add("model", Op.MemoryModel, addressing, 2)
        self.void = self.type(Op.TypeVoid)
        self.bool = self.type(Op.TypeBool)
        self.i8, self.i16, self.i32, self.i64 = (self.type(Op.TypeInt, bits, 0) for bits in (8, 16, 32, 64))
        self.f16, self.f32, self.f64 = (self.type(Op.TypeFloat, bits) for bits in (16, 32, 64))

    def __bytes__(self):
        header = struct.pack(
            "<5I", 0x07230203, self.version[0] << 16 | self.version[1] << 8, 0, self.bound, 0
        )
        return header + b"".join(each for section in self.sections.values() for each in section)

    def reflect(self):
        return spirv.reflect(bytes(self))

    def new_id(self):
        self.bound += 1
        return self.bound - 1

    def add(self, section, opcode, *operands):
        self.sections[section].append(encode(opcode, *operands))

    def type(self, opcode, *operands):
        self.add("types", opcode, result := self.new_id(), *operands)
        return result

    def value(self, opcode, type_, *operands, section="types"):
        self.add(section, opcode, type_, result := self.new_id(), *operands)
        return result

    def decorate(self, target, *operands):
        self.add("decorations", Op.Decorate, target, *operands)
        return target

    def name(self, target, name):
        self.add("debug", Op.Name, target, name)
        return target

    def link(self, target, name, imported=False):
        return self.decorate(target, Decoration.LinkageAttributes, name, int(imported))

    def vector(self, element, count):
        return self.type(Op.TypeVector, element, count)

    def array(self, element, count):
        return self.type(Op.TypeArray, element, self.value(Op.Constant, self.i32, count))

    def struct(self, *members, packed=False):
        result = self.type(Op.TypeStruct, *members)
        return self.decorate(result, Decoration.CPacked) if packed else result

    def pointer(self, element, storage=StorageClass.CrossWorkgroup):
        return self.type(Op.TypePointer, storage, element)

    def variable(self, type_, storage=StorageClass.CrossWorkgroup):
        return self.value(Op.Variable, self.pointer(type_, storage), storage)

    def constant(self, spec_id, type_, *words):
        opcode = Op.SpecConstant if words else Op.SpecConstantFalse
        return self.decorate(self.value(opcode, type_, *words), Decoration.SpecId, spec_id)

    def function(self, *types, calls=(), uses=(), body=True):
        """Add a function that hands its parameters to each of `calls`. They are left in `parameters`."""
        signature = self.type(Op.TypeFunction, self.void, *types)
        function = self.value(Op.Function, self.void, 0, signature, section="code")
        self.parameters = [self.value(Op.FunctionParameter, each, section="code") for each in types]
        if body:
            self.add("code", Op.Label, self.new_id())
            for variable in uses:
                self.value(Op.ConvertPtrToU, self.i64, variable, section="code")
            for callee in calls:
                self.value(Op.FunctionCall, self.void, callee, *self.parameters, section="code")
            self.add("code", Op.Return)
        self.add("code", Op.FunctionEnd)
        return function

    def kernel(self, *types, name="k", source=None, **body):
        function = self.function(*types, **body)
        self.add("entries", Op.EntryPoint, 6, function, name)
        if source is not None:
            self.add("debug", Op.String, self.new_id(), f"kernel_arg_type.{name}.{source},")
        return function


def parameter(make_type, source=None, alignment=None):
    """Reflect the one parameter of a kernel. With an alignment it is passed as clang passes a struct."""
    builder = Builder()
    type_ = make_type(builder)
    builder.kernel(builder.pointer(type_, StorageClass.Function) if alignment else type_, source=source)
    if alignment:
        builder.decorate(builder.parameters[0], Decoration.FuncParamAttr, 2)
        builder.decorate(builder.parameters[0], Decoration.Alignment, alignment)
    return builder.reflect().kernels["k"].parameters[0]
