"""Modules and kernels."""

cimport cython
from cpython.bytes cimport PyBytes_AS_STRING
from cpython.mem cimport PyMem_Calloc, PyMem_Free
from libc.stdint cimport uint8_t, uint32_t, uint64_t
from libc.string cimport memcmp, memcpy

from l0py.backends._interface cimport (
    BYTES,
    HANDLE,
    LOCAL,
    POINTER,
    WORD,
    Argument,
    Launch,
    Native,
    NativeContext,
    NativeKernel,
    NativeMemory,
    NativeModule,
)
from l0py.backends.level_zero cimport _releases as releases
from l0py.backends.level_zero._calls cimport context_handle, describe, device_handle, ok
from l0py.raw cimport capi as ze

from typing import TYPE_CHECKING

from l0py._errors import ArgumentError, BuildError
from l0py.backends.level_zero._memory import BorrowedMemory
from l0py.properties import KernelProperties

if TYPE_CHECKING:
    from collections.abc import Sequence

    from l0py.backends._device import NativeDevice

REFUSALS: tuple[int, ...] = (
    ze.ZE_RESULT_ERROR_MODULE_BUILD_FAILURE,
    ze.ZE_RESULT_ERROR_MODULE_LINK_FAILURE,
    ze.ZE_RESULT_ERROR_INVALID_NATIVE_BINARY,
)

cdef uint32_t NO_OFFSET[3]


cdef str take_log(ze.ze_module_build_log_handle_t log):
    cdef size_t size = 0
    if not log:
        return ""
    # The build's own result matters more than a failure to read its log.
    ze.zeModuleBuildLogGetString(log, &size, NULL)
    cdef bytearray text = bytearray(size + 1)
    ze.zeModuleBuildLogGetString(log, &size, text)
    ze.zeModuleBuildLogDestroy(log)
    return text.rstrip(b"\0").decode(errors="replace").strip()


@cython.final
@cython.no_gc
cdef class Module(NativeModule):
    cdef NativeContext context
    cdef object device
    cdef str text

    def __init__(
        self, NativeContext context, device: NativeDevice, codes: Sequence[bytes], options: str, bint native
    ) -> None:
        cdef ze.ze_module_desc_t desc
        cdef ze.ze_module_program_exp_desc_t program
        cdef ze.ze_module_handle_t handle = NULL
        cdef ze.ze_module_build_log_handle_t log = NULL
        cdef ze.ze_device_handle_t at = device_handle(device)
        cdef ze.ze_result_t result
        cdef bytes flags = options.encode(), code
        cdef size_t count = len(codes), i
        cdef bytearray table = bytearray(3 * count * sizeof(size_t))
        cdef size_t* sizes = <size_t*><char*>table
        for i in range(count):
            code = codes[i]
            sizes[i] = len(code)
            sizes[count + i] = <size_t><char*>code
            sizes[2 * count + i] = <size_t><char*>flags
        describe(program, ze.ZE_STRUCTURE_TYPE_MODULE_PROGRAM_EXP_DESC)
        program.count = count
        program.inputSizes = sizes
        program.pInputModules = <const uint8_t**>(sizes + count)
        program.pBuildFlags = <const char**>(sizes + 2 * count)
        describe(desc, ze.ZE_STRUCTURE_TYPE_MODULE_DESC)
        desc.pNext = &program if count > 1 else NULL
        desc.format = ze.ZE_MODULE_FORMAT_NATIVE if native else ze.ZE_MODULE_FORMAT_IL_SPIRV
        desc.inputSize = sizes[0]
        desc.pInputModule = program.pInputModules[0]
        desc.pBuildFlags = flags
        with nogil:
            result = ze.zeModuleCreate(context_handle(context), at, &desc, &handle, &log)
        self.text = take_log(log)
        if result in REFUSALS:
            raise BuildError("The driver refused it.", self.text)
        ok(context, result, "zeModuleCreate")
        self.context = context
        self.device = device
        self.handle = <size_t>handle

    def __dealloc__(self):
        releases.release(releases.MODULE, self.handle, self.context)

    def log(self):
        return self.text

    def link_log(self):
        # The build log doesn't name unresolved functions, but the log of linking the module by itself does.
        cdef ze.ze_module_handle_t handle = <ze.ze_module_handle_t>self.handle
        cdef ze.ze_module_build_log_handle_t log = NULL
        cdef ze.ze_result_t result = ze.zeModuleDynamicLink(1, &handle, &log)
        text = take_log(log)
        return text if result == ze.ZE_RESULT_ERROR_MODULE_LINK_FAILURE else ""

    def binary(self):
        cdef ze.ze_module_handle_t handle = <ze.ze_module_handle_t>self.handle
        cdef size_t size = 0
        ok(self.context, ze.zeModuleGetNativeBinary(handle, &size, NULL), "zeModuleGetNativeBinary")
        cdef bytearray binary = bytearray(size)
        ok(self.context, ze.zeModuleGetNativeBinary(handle, &size, binary), "zeModuleGetNativeBinary")
        return bytes(binary)

    def create_kernel(self, name):
        return Kernel(self, name.encode())

    def global_variable(self, name):
        cdef size_t size = 0
        cdef void* address = NULL
        cdef bytes text = name.encode()
        cdef ze.ze_module_handle_t handle = <ze.ze_module_handle_t>self.handle
        cdef ze.ze_result_t result = ze.zeModuleGetGlobalPointer(handle, text, &size, &address)
        if result == ze.ZE_RESULT_ERROR_INVALID_GLOBAL_NAME:
            raise ArgumentError(f"The built module has no global variable named {name!r}.")
        ok(self.context, result, "zeModuleGetGlobalPointer")
        return BorrowedMemory(<size_t>address, "device", size, self), size


cdef inline ze.ze_kernel_handle_t kernel_handle(Kernel kernel) noexcept:
    return <ze.ze_kernel_handle_t>kernel.handle


@cython.final
@cython.no_gc
cdef class Kernel(NativeKernel):
    def __init__(self, Module module, bytes name) -> None:
        cdef ze.ze_kernel_desc_t desc
        cdef ze.ze_kernel_handle_t handle = NULL
        cdef ze.ze_kernel_properties_t found
        self.module = module
        self.context = module.context
        self.device = module.device
        describe(desc, ze.ZE_STRUCTURE_TYPE_KERNEL_DESC)
        desc.pKernelName = name
        ok(
            self.context, ze.zeKernelCreate(<ze.ze_module_handle_t>module.handle, &desc, &handle),
            "zeKernelCreate",
        )
        self.handle = <size_t>handle
        # Without all three, memory that is reached through a stored address can be stale.
        ok(
            self.context,
            ze.zeKernelSetIndirectAccess(
                handle,
                ze.ZE_KERNEL_INDIRECT_ACCESS_FLAG_HOST
                | ze.ZE_KERNEL_INDIRECT_ACCESS_FLAG_DEVICE
                | ze.ZE_KERNEL_INDIRECT_ACCESS_FLAG_SHARED,
            ),
            "zeKernelSetIndirectAccess",
        )
        describe(found, ze.ZE_STRUCTURE_TYPE_KERNEL_PROPERTIES)
        ok(self.context, ze.zeKernelGetProperties(handle, &found), "zeKernelGetProperties")
        self.count = found.numKernelArgs
        self.settings = <Setting*>PyMem_Calloc(self.count, sizeof(Setting))
        if not self.settings:
            raise MemoryError

    def __dealloc__(self):
        PyMem_Free(self.settings)
        releases.release(releases.KERNEL, self.handle, self.module)

    def properties(self):
        cdef ze.ze_kernel_properties_t found
        describe(found, ze.ZE_STRUCTURE_TYPE_KERNEL_PROPERTIES)
        ok(self.context, ze.zeKernelGetProperties(kernel_handle(self), &found), "zeKernelGetProperties")
        most = self.device.compute().max_group_size
        return KernelProperties(
            # This is the size that was compiled. requiredSubgroupSize only repeats what was asked for.
            sub_group_size=found.maxSubgroupSize or None,
            max_group_size=min(most, found.maxSubgroupSize * found.maxNumSubgroups or most),
            local_memory_size=found.localMemSize,
            private_memory_size=found.privateMemSize,
            spill_memory_size=found.spillMemSize,
        )

    def module_binary(self):
        return self.module.binary()

    def argument_count(self):
        return self.count

    def suggest_group_size(self, uint32_t x, uint32_t y, uint32_t z):
        cdef uint32_t size[3]
        ok(
            self.context,
            ze.zeKernelSuggestGroupSize(kernel_handle(self), x, y, z, size, size + 1, size + 2),
            "zeKernelSuggestGroupSize",
        )
        return size[0], size[1], size[2]

    def share(self):
        self.shared = True
        return True

    cdef uint32_t max_cooperative_groups(self, const Launch* launch) except? 0:
        cdef uint32_t count = 0
        self.apply(launch)
        ok(
            self.context,
            ze.zeKernelSuggestMaxCooperativeGroupCount(kernel_handle(self), &count),
            "zeKernelSuggestMaxCooperativeGroupCount",
        )
        return count

    cdef int apply(self, const Launch* launch) except -1:
        """Set the arguments and the group size that differ from those of the kernel's last launch."""
        cdef ze.ze_kernel_handle_t handle = kernel_handle(self)
        cdef const uint32_t* group_size = &launch.group_size[0]
        cdef const Argument* argument = launch.arguments
        cdef Setting* setting = self.settings
        cdef const void* value
        cdef uint64_t word, owner, pointer
        cdef size_t size
        cdef uint32_t i
        self.applied = 0
        for i in range(launch.count):
            word, owner, size = argument.word, 0, argument.size
            value = &argument.word
            if argument.kind == WORD:
                pass
            elif argument.kind == POINTER:
                size, value = sizeof(void*), NULL
                if argument.owner:
                    owner = (<Native>argument.owner).serial
                    pointer = (<NativeMemory>argument.owner).address + word
                    value = &pointer
            elif argument.kind == LOCAL:
                word, value = size, NULL
            elif argument.kind == HANDLE:
                owner = (<Native>argument.owner).serial
                pointer = (<Native>argument.owner).handle
                size, value = sizeof(void*), &pointer
            else:
                setting.known = False
                value = PyBytes_AS_STRING(<object>argument.owner)
            if setting.word != word or setting.owner != owner or not setting.known or self.shared:
                setting[0] = Setting(argument.kind != BYTES, word, owner)
                result = ze.zeKernelSetArgumentValue(handle, i, size, value)
                if result != ze.ZE_RESULT_SUCCESS:
                    setting.known = False
                    ok(self.context, result, "zeKernelSetArgumentValue")
            argument += 1
            setting += 1
        if self.shared or memcmp(self.group_size, group_size, sizeof(self.group_size)):
            self.group_size[0] = 0
            if self.offset_remains:
                self.set_offset(NO_OFFSET)
            ok(
                self.context,
                ze.zeKernelSetGroupSize(handle, group_size[0], group_size[1], group_size[2]),
                "zeKernelSetGroupSize",
            )
            memcpy(self.group_size, group_size, sizeof(self.group_size))
        self.applied = launch.identity
        return 0

    cdef int set_offset(self, const uint32_t* offset) except -1:
        result = ze.zeKernelSetGlobalOffsetExp(kernel_handle(self), offset[0], offset[1], offset[2])
        ok(self.context, result, "zeKernelSetGlobalOffsetExp")
        self.offset_remains = False
        return 0

    cdef void clear_offset(self) noexcept:
        """Clear the global offset after a launch.

        If that fails, the next `apply` tries again and can raise.
        """
        if ze.zeKernelSetGlobalOffsetExp(kernel_handle(self), 0, 0, 0) != ze.ZE_RESULT_SUCCESS:
            self.offset_remains, self.group_size[0], self.applied = True, 0, 0
