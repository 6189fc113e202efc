#include "kernel.h"

#include "image.h"
#include "intel.h"
#include "sampler.h"
#include "settings.h"

namespace cpu_driver {

Kernel::~Kernel() {
    if (opencl) cl->clReleaseKernel(opencl);
}

static cl_ulong work_group_info(const Kernel& kernel, cl_kernel_work_group_info name) {
    cl_ulong value = 0;
    cl->clGetKernelWorkGroupInfo(kernel.opencl, opencl_device, name, sizeof value, &value, nullptr);
    return value;
}

static uint32_t built_sub_group_size(const Kernel& kernel) {
    // PoCL honours a required size, but answers the query with the size of the group.
    if (kernel.signature.sub_group_size) return kernel.signature.sub_group_size;
    size_t group[3] = {limits().group_size, 1, 1}, size = 0;
    if (kernel.signature.group_size[0]) std::copy_n(kernel.signature.group_size.begin(), 3, group);
    cl->clGetKernelSubGroupInfo(kernel.opencl, opencl_device, CL_KERNEL_MAX_SUB_GROUP_SIZE_FOR_NDRANGE,
                                sizeof group, group, sizeof size, &size, nullptr);
    return std::max<size_t>(size, 1);
}

template <class T>
static std::string bytes_of(T value) {
    return {reinterpret_cast<const char*>(&value), sizeof value};
}

// The size of the whole allocation decides, since a kernel's offsets are relative to its base.
static bool needs_wide_offsets(const Allocation& allocation) {
    constexpr uint64_t LARGEST_ON_INTEL = 4'294'959'104;
    if (!pose.product) return allocation.size > MAX_ALLOCATION;
    return pose.product->cuts_offsets && allocation.size > LARGEST_ON_INTEL;
}

static Argument make_argument(const Kernel& kernel, uint32_t index, size_t size, const void* value) {
    const Parameter& parameter = kernel.signature.parameters[index];
    const char* name = kernel.name.c_str();
    if (parameter.kind == Parameter::LOCAL) {
        REQUIRE(!value, INVALID_ARGUMENT, ARGUMENTS,
                "argument %u of %s is local memory, so its value must be null", index, name);
        REQUIRE_IF_STRICT(size, INVALID_KERNEL_ARGUMENT_SIZE, ARGUMENT_SIZE,
                          "argument %u of %s asks for no local memory", index, name);
        return {true, std::max<size_t>(size, 1), "", nullptr};
    }
    REQUIRE_IF_STRICT(parameter.size ? size == parameter.size : size > 0, INVALID_KERNEL_ARGUMENT_SIZE,
                      ARGUMENT_SIZE, "argument %u of %s has %zu bytes, not %zu", index, name, parameter.size,
                      size);
    size_t given = size;
    if (parameter.size) size = parameter.size;
    Argument argument{true, size, std::string(size, '\0'), nullptr};
    if (value) memcpy(argument.bytes.data(), value, std::min(given, size));
    if (parameter.kind == Parameter::VALUE) return argument;

    void* pointer;
    memcpy(&pointer, argument.bytes.data(), sizeof pointer);
    if (parameter.kind == Parameter::IMAGE) {
        auto image = get<Image>(pointer);
        REQUIRE(image->dimensions == parameter.image_dimensions, INVALID_ARGUMENT, ARGUMENTS,
                "argument %u of %s is a %uD image, not %uD", index, name, parameter.image_dimensions,
                image->dimensions);
        REQUIRE(image->arrayed == parameter.image_array, INVALID_ARGUMENT, ARGUMENTS,
                "argument %u of %s is %s image array, unlike the image passed", index, name,
                parameter.image_array ? "an" : "not an");
        REQUIRE_IF_STRICT(image->writable || !parameter.writes_image, INVALID_ARGUMENT, IMAGE_WRITE,
                          "argument %u of %s is written, but the image lacks ZE_IMAGE_FLAG_KERNEL_WRITE",
                          index, name);
        return {true, size, bytes_of(image->opencl), image};
    }
    if (parameter.kind == Parameter::SAMPLER) {
        auto sampler = get<Sampler>(pointer);
        return {true, size, bytes_of(sampler->opencl), sampler};
    }
    if (!pointer) return argument;
    // Intel's driver accepts any address, and the kernel may never dereference it.
    auto allocation = settings.lenient ? live_allocation_at(pointer) : locate_accessible(pointer, 0);
    WARN_UNLESS(allocation, "argument %u of %s is not host, device or shared memory of this driver", index,
                name);
    if (allocation) {
        WARN_UNLESS(!needs_wide_offsets(*allocation) ||
                        kernel.module().program.has_flag("greater-than-4GB-buffer-required"),
                    "argument %u of %s is over 4 GB, which needs -ze-opt-greater-than-4GB-buffer-required",
                    index, name);
        argument.object = allocation;
    }
    return argument;
}

Argument Kernel::checked_argument(uint32_t index, size_t size, const void* value) const {
    REQUIRE(index < arguments.size(), INVALID_KERNEL_ARGUMENT_INDEX, ARGUMENTS, "%s has no argument %u",
            name.c_str(), index);
    Argument argument = make_argument(*this, index, size, value);
    if (argument.object) check_same_context(*this, *argument.object);
    return argument;
}

void Kernel::set_argument(uint32_t index, size_t size, const void* value) {
    Argument argument = checked_argument(index, size, value);
    arguments[index] = std::move(argument);
}

Size3 Kernel::checked_group_size(uint32_t x, uint32_t y, uint32_t z) const {
    Size3 size{x, y, z}, required = signature.group_size;
    REQUIRE(x && y && z && double(x) * y * z <= limits().group_size, INVALID_GROUP_SIZE_DIMENSION, GROUP_SIZE,
            "a group of %u x %u x %u is not within 1 to %u items", x, y, z, limits().group_size);
    REQUIRE(!required[0] || size == required, INVALID_GROUP_SIZE_DIMENSION, GROUP_SIZE,
            "%s requires a group of %u x %u x %u", name.c_str(), required[0], required[1], required[2]);
    return size;
}

void Kernel::set_group_size(uint32_t x, uint32_t y, uint32_t z) { group_size = checked_group_size(x, y, z); }

namespace api {

void zeKernelCreate(ze_module_handle_t handle, const ze_kernel_desc_t* desc, ze_kernel_handle_t* out) {
    auto module = get<Module>(handle);
    check_flags(TYPED(desc, ZE_STRUCTURE_TYPE_KERNEL_DESC).flags, 0x3);
    auto kernel = std::make_shared<Kernel>();
    kernel->name = &DEREF(desc->pKernelName);
    const Signature* signature = module->program.signature(kernel->name);
    if (!signature) FAIL(INVALID_KERNEL_NAME);
    cl_int status;
    kernel->opencl = cl->clCreateKernel(module->linked(), desc->pKernelName, &status);
    check_opencl(status, "create the kernel");
    kernel->signature = *signature;
    kernel->local_memory = work_group_info(*kernel, CL_KERNEL_LOCAL_MEM_SIZE);
    kernel->arguments.resize(signature->parameters.size());
    if (signature->group_size[0]) kernel->group_size = signature->group_size;
    auto& parts = module->program.parts;
    if (pose.product && std::any_of(parts.begin(), parts.end(), [](auto& part) { return part.prints; }))
        kernel->output = std::make_shared<PrintfBuffer>();
    publish(kernel, module, out);
}

void zeKernelDestroy(ze_kernel_handle_t handle) {
    auto kernel = get<Kernel>(handle);
    destroy(*kernel);
    if (kernel->output) kernel->output->print();
}

void zeKernelSetArgumentValue(ze_kernel_handle_t kernel, uint32_t index, size_t size, const void* value) {
    get<Kernel>(kernel)->set_argument(index, size, value);
}

void zeKernelSetGroupSize(ze_kernel_handle_t kernel, uint32_t x, uint32_t y, uint32_t z) {
    get<Kernel>(kernel)->set_group_size(x, y, z);
}

// Like Intel's GPU driver, this ignores a group size that the kernel requires.
void zeKernelSuggestGroupSize(ze_kernel_handle_t kernel, uint32_t global_x, uint32_t global_y,
                              uint32_t global_z, uint32_t* x, uint32_t* y, uint32_t* z) {
    get<Kernel>(kernel);
    REQUIRE(global_x && global_y && global_z, INVALID_GLOBAL_WIDTH_DIMENSION, GLOBAL_SIZE,
            "the global size is 0");
    uint32_t room = std::min(limits().group_size, 256u);
    for (auto [global, out] : {std::pair{global_x, x}, {global_y, y}, {global_z, z}}) {
        uint32_t size = std::min(global, room);
        while (global % size) --size;
        room /= DEREF(out) = size;
    }
}

void zeKernelSuggestMaxCooperativeGroupCount(ze_kernel_handle_t kernel, uint32_t* count) {
    get<Kernel>(kernel);
    DEREF(count) = limits().cores;
}

void zeKernelSetGlobalOffsetExp(ze_kernel_handle_t kernel, uint32_t x, uint32_t y, uint32_t z) {
    get<Kernel>(kernel)->global_offset = {x, y, z};
}

void zeKernelSetIndirectAccess(ze_kernel_handle_t kernel, ze_kernel_indirect_access_flags_t flags) {
    check_flags(flags, 0x7);
    get<Kernel>(kernel)->indirect_access = flags;
}

void zeKernelGetIndirectAccess(ze_kernel_handle_t kernel, ze_kernel_indirect_access_flags_t* flags) {
    DEREF(flags) = get<Kernel>(kernel)->indirect_access;
}

// Like a prefetch, this is a preference that has no effect on a CPU.
void zeKernelSetCacheConfig(ze_kernel_handle_t kernel, ze_cache_config_flags_t flags) {
    get<Kernel>(kernel);
    check_flags(flags, 0x3);
}

// Only the attributes that SPIR-V keeps as execution modes can be reported.
void zeKernelGetSourceAttributes(ze_kernel_handle_t kernel, uint32_t* size, char** out) {
    Signature signature = get<Kernel>(kernel)->signature;
    std::string text;
    if (auto [x, y, z] = signature.group_size; x)
        text = "reqd_work_group_size(" + std::to_string(x) + "," + std::to_string(y) + "," +
               std::to_string(z) + ")";
    if (uint32_t lanes = signature.sub_group_size)
        text += (text.empty() ? "" : " ") + ("intel_reqd_sub_group_size(" + std::to_string(lanes) + ")");
    write_text(text, size, out ? *out : nullptr);
}

void zeKernelGetName(ze_kernel_handle_t kernel, size_t* size, char* out) {
    write_text(get<Kernel>(kernel)->name, size, out);
}

void zeKernelGetProperties(ze_kernel_handle_t handle, ze_kernel_properties_t* out) {
    auto kernel = get<Kernel>(handle);
    BLANK(out, ZE_STRUCTURE_TYPE_KERNEL_PROPERTIES);
    out->numKernelArgs = kernel->arguments.size();
    out->requiredGroupSizeX = kernel->signature.group_size[0];
    out->requiredGroupSizeY = kernel->signature.group_size[1];
    out->requiredGroupSizeZ = kernel->signature.group_size[2];
    out->requiredSubgroupSize = kernel->signature.sub_group_size;
    out->maxSubgroupSize = built_sub_group_size(*kernel);
    out->maxNumSubgroups = std::max(limits().group_size / out->maxSubgroupSize, 1u);
    out->localMemSize = kernel->local_memory;
    out->privateMemSize = work_group_info(*kernel, CL_KERNEL_PRIVATE_MEM_SIZE);
    if (auto preferred = extension<ze_kernel_preferred_group_size_properties_t>(
            out->pNext, ZE_STRUCTURE_TYPE_KERNEL_PREFERRED_GROUP_SIZE_PROPERTIES))
        preferred->preferredMultiple = out->maxSubgroupSize;
    auto largest = extension<ze_kernel_max_group_size_properties_ext_t>(
        out->pNext, ZE_STRUCTURE_TYPE_KERNEL_MAX_GROUP_SIZE_EXT_PROPERTIES);
    if (largest && settings.minor_version >= 7) largest->maxGroupSize = limits().group_size;
}

}  // namespace api
}  // namespace cpu_driver
