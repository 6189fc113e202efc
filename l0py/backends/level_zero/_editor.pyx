"""Changes launches through ZE_experimental_mutable_command_list."""

cimport cython
from libc.stdint cimport uint32_t, uint64_t
from libc.string cimport memcmp

from l0py.backends._editor cimport NativeEditor
from l0py.backends._interface cimport (
    BYTES,
    HANDLE,
    LOCAL,
    POINTER,
    Argument,
    Launch,
    NativeContext,
    NativeList,
    NativeMemory,
)
from l0py.backends.level_zero._calls cimport describe, device_handle, means_lost, ok
from l0py.raw cimport capi as ze
from l0py.raw._loader cimport has_function

from typing import TYPE_CHECKING

from l0py._errors import DriverError

if TYPE_CHECKING:
    from l0py.backends._device import NativeDevice

cdef uint32_t ARGUMENTS = ze.ZE_MUTABLE_COMMAND_EXP_FLAG_KERNEL_ARGUMENTS
cdef uint32_t GROUP_COUNT = ze.ZE_MUTABLE_COMMAND_EXP_FLAG_GROUP_COUNT
cdef uint32_t GROUP_SIZE = ze.ZE_MUTABLE_COMMAND_EXP_FLAG_GROUP_SIZE


def editor_for(NativeContext context, device: NativeDevice) -> Editor | None:
    """An editor, or None if the device can change neither the arguments nor the sizes of a launch."""
    cdef ze.ze_device_properties_t properties
    cdef ze.ze_mutable_command_list_exp_properties_t found
    if not (
        device.traits.mutable_lists and "ZE_experimental_mutable_command_list" in device.extensions
        and has_function("zeCommandListUpdateMutableCommandsExp")
    ):
        return None
    describe(properties, ze.ZE_STRUCTURE_TYPE_DEVICE_PROPERTIES)
    describe(found, ze.ZE_STRUCTURE_TYPE_MUTABLE_COMMAND_LIST_EXP_PROPERTIES)
    properties.pNext = &found
    ok(context, ze.zeDeviceGetProperties(device_handle(device), &properties), "zeDeviceGetProperties")
    cdef Editor editor = Editor.__new__(Editor)
    editor.context, editor.flags = context, found.mutableCommandFlags & (ARGUMENTS | GROUP_COUNT | GROUP_SIZE)
    return editor if editor.flags else None


cdef inline ze.ze_command_list_handle_t list_handle(NativeList commands) noexcept:
    return <ze.ze_command_list_handle_t>commands.handle


cdef bint is_plain(const Launch* launch) noexcept:
    """Return whether the launch can be changed in place.

    Intel's driver can't change an indirect launch or an image argument, and a cooperative launch has hidden
    state.
    """
    cdef uint32_t i
    for i in range(launch.count):
        if launch.arguments[i].kind == HANDLE:
            return False
    return not launch.counts and not launch.cooperative


cdef inline bint differ(const Argument* old, const Argument* new) noexcept:
    return old.owner != new.owner or old.word != new.word or old.size != new.size


@cython.final
@cython.no_gc
cdef class Editor(NativeEditor):
    """Updates launches in place, but only in the ways that the device's `flags` allow.

    A successful call proves nothing, as Intel's driver also accepts updates that the product then ignores.
    """

    cdef NativeContext context
    cdef uint32_t flags

    cdef object identify(self, NativeList commands, const Launch* launch):
        cdef ze.ze_mutable_command_id_exp_desc_t desc
        cdef uint64_t identity = 0
        if not is_plain(launch):
            return None
        describe(desc, ze.ZE_STRUCTURE_TYPE_MUTABLE_COMMAND_ID_EXP_DESC)
        desc.flags = self.flags
        ok(
            self.context, ze.zeCommandListGetNextCommandIdExp(list_handle(commands), &desc, &identity),
            "zeCommandListGetNextCommandIdExp",
        )
        return identity

    cdef bint change(
        self, NativeList commands, identity, const Launch* old, const Launch* new
    ) except -1:
        cdef ze.ze_mutable_group_count_exp_desc_t count
        cdef ze.ze_mutable_group_size_exp_desc_t size
        cdef uint32_t i
        if not is_plain(new):
            return False
        for i in range(new.count):
            if differ(old.arguments + i, new.arguments + i):
                if not self.change_argument(commands, identity, i, new.arguments + i):
                    return False
        if memcmp(old.groups, new.groups, sizeof(new.groups)):
            describe(count, ze.ZE_STRUCTURE_TYPE_MUTABLE_GROUP_COUNT_EXP_DESC)
            count.commandId, count.pGroupCount = identity, <const ze.ze_group_count_t*>&new.groups[0]
            if not self.update(commands, GROUP_COUNT, &count):
                return False
        if memcmp(old.group_size, new.group_size, sizeof(new.group_size)):
            describe(size, ze.ZE_STRUCTURE_TYPE_MUTABLE_GROUP_SIZE_EXP_DESC)
            size.commandId, size.groupSizeX = identity, new.group_size[0]
            size.groupSizeY, size.groupSizeZ = new.group_size[1], new.group_size[2]
            if not self.update(commands, GROUP_SIZE, &size):
                return False
        # Until this call, the driver leaves the old sizes in place, and lists the old buffers as resident.
        return self.succeeded(ze.zeCommandListClose(list_handle(commands)), "zeCommandListClose")

    cdef bint change_argument(
        self, NativeList commands, uint64_t identity, uint32_t index, const Argument* argument
    ) except -1:
        cdef ze.ze_mutable_kernel_argument_exp_desc_t desc
        cdef size_t pointer = 0
        describe(desc, ze.ZE_STRUCTURE_TYPE_MUTABLE_KERNEL_ARGUMENT_EXP_DESC)
        desc.commandId, desc.argIndex = identity, index
        desc.argSize, desc.pArgValue = argument.size, &argument.word
        if argument.kind == POINTER:
            if argument.owner:
                pointer = (<NativeMemory>argument.owner).address + argument.word
            desc.argSize, desc.pArgValue = sizeof(void*), &pointer
        elif argument.kind == LOCAL:
            desc.pArgValue = NULL
        elif argument.kind == BYTES:
            desc.pArgValue = <const char*><bytes>argument.owner
        return self.update(commands, ARGUMENTS, &desc)

    cdef bint update(self, NativeList commands, uint32_t flag, const void* change) except -1:
        cdef ze.ze_mutable_commands_exp_desc_t desc
        describe(desc, ze.ZE_STRUCTURE_TYPE_MUTABLE_COMMANDS_EXP_DESC)
        desc.pNext = change
        return self.flags & flag != 0 and self.succeeded(
            ze.zeCommandListUpdateMutableCommandsExp(list_handle(commands), &desc),
            "zeCommandListUpdateMutableCommandsExp",
        )

    cdef bint succeeded(self, ze.ze_result_t result, const char* function) except -1:
        """Return whether a call succeeded. Raises only if the device is lost.

        After any other failure the core records the list again, which either works or reports the error.
        """
        if means_lost(result):
            ok(self.context, result, function)
        return result == ze.ZE_RESULT_SUCCESS

    def needs_plain_list(self, error):
        # Intel's driver returns this for a kernel that needs implicit arguments, even if the launch has no
        # command id.
        return isinstance(error, DriverError) and (
            error.result == ze.ZE_RESULT_ERROR_INVALID_KERNEL_ATTRIBUTE_VALUE
        )
