// The ways to launch a kernel.
#include "launch.h"

#include "mutable_list.h"

namespace cpu_driver {

Launch::Launch(Ref<Kernel> from)
    : kernel(from),
      arguments(from->arguments),
      group_size(from->group_size),
      global_offset(from->global_offset) {}

void Launch::join(Append& append) {
    append.hold(kernel);
    const char* name = kernel->name.c_str();
    REQUIRE(append.list->group == COMPUTE_GROUP, INVALID_COMMAND_LIST_TYPE, COMPUTE_LIST,
            "a copy-only list can't run %s", name);
    Device* built_for = kernel->module().device.get();
    REQUIRE_IF_STRICT(built_for == append.list->device.get() || built_for == append.list->device->root,
                      INVALID_ARGUMENT, MODULE_DEVICE, "%s was built for another device than the list's",
                      name);
    size_t local_memory = kernel->local_memory;
    for (size_t i = 0; i < arguments.size(); ++i) {
        auto& [set, size, bytes, object] = arguments[i];
        auto kind = kernel->signature.parameters[i].kind;
        bool is_plain = kind == Parameter::GLOBAL || kind == Parameter::VALUE;
        REQUIRE(set || is_plain, INVALID_ARGUMENT, ARGUMENTS, "argument %zu of %s is not set", i, name);
        REQUIRE_IF_STRICT(set, INVALID_ARGUMENT, ARGUMENTS, "argument %zu of %s is not set", i, name);
        if (!set) bytes.resize(size = kernel->signature.parameters[i].size);
        if (kind == Parameter::LOCAL) local_memory += std::min<size_t>(size, UINT32_MAX);
        if (!object) continue;
        REQUIRE_IF_STRICT(object->alive, INVALID_ARGUMENT, RELEASED,
                          "the %s in argument %zu of %s was released, by %s", object->kind, i, name,
                          object->released_by.text().c_str());
        if (!object->alive) continue;
        if (kind == Parameter::GLOBAL)
            append.touch(std::static_pointer_cast<Allocation>(object));
        else
            append.hold(object);
    }
    REQUIRE(local_memory <= limits().local_memory, OUT_OF_DEVICE_MEMORY, LOCAL_MEMORY,
            "%s needs %zu bytes of local memory, and the device has %u", name, local_memory,
            limits().local_memory);
    for (auto& library : kernel->module().libraries) {
        REQUIRE_IF_STRICT(library->alive, INVALID_MODULE_UNLINKED, RELEASED,
                          "a module that %s imports from was destroyed, by %s", name,
                          library->released_by.text().c_str());
        append.hold(library);
    }
    append.command->runs_kernel = true;
    append.command->output = kernel->output;
    append.command->indirect_access = kernel->indirect_access & ZE_KERNEL_INDIRECT_ACCESS_FLAG_DEVICE;
    append.command->may_reach_any_memory = kernel->indirect_access;
}

void Launch::enqueue(cl_command_queue queue, const ze_group_count_t& groups) const {
    size_t offset[3], local[3], global[3] = {groups.groupCountX, groups.groupCountY, groups.groupCountZ};
    for (int axis = 0; axis < 3; ++axis) {
        if (!global[axis]) return;
        offset[axis] = global_offset[axis];
        global[axis] *= local[axis] = group_size[axis];
    }
    std::lock_guard guard(kernel->enqueuing);
    for (size_t i = 0; i < arguments.size(); ++i) check_opencl(set_argument(i), "set an argument");
    // A Level Zero launch has no number of dimensions. On Intel's GPU driver, get_work_dim() returns the
    // highest dimension that is in use.
    cl_uint dimensions = global[2] > 1 || offset[2] ? 3 : global[1] > 1 || offset[1] ? 2 : 1;
    check_opencl(cl->clEnqueueNDRangeKernel(queue, kernel->opencl, dimensions, offset, global, local, 0,
                                            nullptr, nullptr),
                 "launch the kernel");
}

cl_int Launch::set_argument(size_t index) const {
    auto& [set, size, bytes, object] = arguments[index];
    if (kernel->signature.parameters[index].kind != Parameter::GLOBAL)
        return cl->clSetKernelArg(kernel->opencl, index, size, bytes.empty() ? nullptr : bytes.data());
    void* pointer;
    memcpy(&pointer, bytes.data(), sizeof pointer);
    return cl->clSetKernelArgSVMPointer(kernel->opencl, index, pointer);
}

static void finish_launch(Append& append, ze_kernel_handle_t kernel, const ze_group_count_t& groups) {
    WARN_UNLESS(groups.groupCountX && groups.groupCountY && groups.groupCountZ, "a group count is 0");
    Launch launch(get<Kernel>(kernel));
    launch.join(append);
    if (append.list->awaits_launch) identify_launch(append, launch, groups);
    append.finish([launch, groups](cl_command_queue queue) { launch.enqueue(queue, groups); });
}

static void check_cooperative(const ze_group_count_t& groups) {
    auto [x, y, z] = groups;
    REQUIRE(double(x) * y * z <= limits().cores, INVALID_ARGUMENT, COOPERATIVE,
            "at most %u groups can run together, not %u x %u x %u", limits().cores, x, y, z);
}

static void check_launch_parameters(const void* next, const ze_group_count_t& groups) {
    check_extensions(LAUNCH_PARAMETERS, next, true);
    auto desc = extension<ze_command_list_append_launch_kernel_param_cooperative_desc_t>(
        next, ZE_STRUCTURE_TYPE_COMMAND_LIST_APPEND_PARAM_COOPERATIVE_DESC);
    if (desc && desc->isCooperative) check_cooperative(groups);
}

namespace api {

void zeCommandListAppendLaunchKernel(ze_command_list_handle_t list, ze_kernel_handle_t kernel,
                                     const ze_group_count_t* groups, ze_event_handle_t signal,
                                     uint32_t wait_count, ze_event_handle_t* waits) {
    Append append(list, signal, wait_count, waits);
    finish_launch(append, kernel, DEREF(groups));
}

void zeCommandListAppendLaunchCooperativeKernel(ze_command_list_handle_t list, ze_kernel_handle_t kernel,
                                                const ze_group_count_t* groups, ze_event_handle_t signal,
                                                uint32_t wait_count, ze_event_handle_t* waits) {
    Append append(list, signal, wait_count, waits);
    check_cooperative(DEREF(groups));
    finish_launch(append, kernel, *groups);
}

void zeCommandListAppendLaunchKernelIndirect(ze_command_list_handle_t list, ze_kernel_handle_t kernel,
                                             const ze_group_count_t* groups, ze_event_handle_t signal,
                                             uint32_t wait_count, ze_event_handle_t* waits) {
    Append append(list, signal, wait_count, waits);
    append.touch(locate_accessible(groups, sizeof *groups));
    WARN_UNLESS(reinterpret_cast<uintptr_t>(groups) % 4 == 0, "the counts are not aligned to 4 bytes");
    Launch launch(get<Kernel>(kernel));
    launch.join(append);
    append.finish([launch, groups](cl_command_queue queue) { launch.enqueue(queue, *groups); });
}

void zeCommandListAppendLaunchKernelWithParameters(ze_command_list_handle_t list, ze_kernel_handle_t kernel,
                                                   const ze_group_count_t* groups, const void* next,
                                                   ze_event_handle_t signal, uint32_t wait_count,
                                                   ze_event_handle_t* waits) {
    Append append(list, signal, wait_count, waits);
    check_launch_parameters(next, DEREF(groups));
    finish_launch(append, kernel, *groups);
}

// Each entry of `values` points to an argument's value or, for local memory, to its size.
void zeCommandListAppendLaunchKernelWithArguments(ze_command_list_handle_t list, ze_kernel_handle_t handle,
                                                  const ze_group_count_t groups, const ze_group_size_t size,
                                                  void** values, const void* next, ze_event_handle_t signal,
                                                  uint32_t wait_count, ze_event_handle_t* waits) {
    Append append(list, signal, wait_count, waits);
    check_launch_parameters(next, groups);
    auto kernel = get<Kernel>(handle);
    auto& parameters = kernel->signature.parameters;
    kernel->set_group_size(size.groupSizeX, size.groupSizeY, size.groupSizeZ);
    for (uint32_t i = 0; i < parameters.size(); ++i) {
        void* value = (&DEREF(values))[i];
        if (parameters[i].kind == Parameter::LOCAL)
            kernel->set_argument(i, DEREF(static_cast<size_t*>(value)), nullptr);
        else
            kernel->set_argument(i, parameters[i].size, value);
    }
    finish_launch(append, handle, groups);
}

}  // namespace api
}  // namespace cpu_driver
