#include "module.h"

#include "process.h"
#include "ring.h"

namespace cpu_driver {

struct BuildLog : Object {
    static constexpr const char* KIND = "build log";
    std::string text;
};

cl_program Module::linked() const {
    if (!program.built) FAIL(INVALID_MODULE_UNLINKED);
    return program.built.get();
}

static void publish_log(const std::string& text, ze_module_build_log_handle_t* out) {
    if (!out) return;
    auto log = std::make_shared<BuildLog>();
    log->text = text;
    publish(log, nullptr, out);
}

static Program read_program(const ze_module_desc_t& desc) {
    REQUIRE(desc.format <= ZE_MODULE_FORMAT_NATIVE, INVALID_ENUMERATION, ENUMERATION, "unknown format %u",
            desc.format);
    if (desc.format == ZE_MODULE_FORMAT_NATIVE)
        return Program::from_native_binary(desc.pInputModule, desc.inputSize);
    Program program;
    auto add = [&](const uint8_t* bytes, size_t size, const char* flags,
                   const ze_module_constants_t* constants) {
        program.parts.emplace_back(bytes, size, constants);
        if (flags) program.flags.append(flags).append(" ");
    };
    if (auto many =
            extension<ze_module_program_exp_desc_t>(desc.pNext, ZE_STRUCTURE_TYPE_MODULE_PROGRAM_EXP_DESC)) {
        REQUIRE(many->count && many->inputSizes && many->pInputModules, INVALID_ARGUMENT, MODULE_INPUT,
                "the program has no modules");
        for (uint32_t i = 0; i < many->count; ++i)
            add(many->pInputModules[i], many->inputSizes[i],
                many->pBuildFlags ? many->pBuildFlags[i] : nullptr,
                many->pConstants ? many->pConstants[i] : nullptr);
    } else {
        add(desc.pInputModule, desc.inputSize, desc.pBuildFlags, desc.pConstants);
    }
    return program;
}

static Program compile(const ze_module_desc_t& desc, std::string& log) {
    Unlocked unlocked;
    Program program = read_program(desc);
    if (desc.format == ZE_MODULE_FORMAT_NATIVE) return program;
    // Unresolved imports are no error yet: the module waits for zeModuleDynamicLink.
    if (!program.build(log) && program.unresolved().empty()) FAIL(MODULE_BUILD_FAILURE);
    // The OpenCL compiler registers its exit destructors on first use, and our handler must run before them.
    static std::once_flag once;
    std::call_once(once, guard_exit);
    return program;
}

// OpenCL links only statically, so the importing module is rebuilt with its own copy of what it imports.
static bool link(Module& module, const std::vector<Ref<Module>>& candidates, std::string& log) {
    Program whole{module.program.parts, "", nullptr};
    std::vector<Ref<Module>> libraries;
    for (std::set<std::string> missing; !(missing = whole.unresolved()).empty();) {
        const std::string& name = *missing.begin();
        std::set<Ref<Module>> suppliers;
        for (auto& candidate : candidates)
            for (auto& part : candidate->program.parts)
                if (part.exports.count(name)) suppliers.insert(candidate);
        if (suppliers.size() != 1) {
            log += "error: " + std::to_string(suppliers.size()) + " modules export " + name + "\n";
            return false;
        }
        auto& parts = libraries.emplace_back(*suppliers.begin())->program.parts;
        whole.parts.insert(whole.parts.end(), parts.begin(), parts.end());
    }
    whole.flags = module.program.flags;
    {
        Unlocked unlocked;
        if (!whole.build(log)) return false;
    }
    module.program.built = whole.built;
    module.libraries = libraries;
    return true;
}

namespace api {

void zeModuleCreate(ze_context_handle_t handle, ze_device_handle_t device, const ze_module_desc_t* desc,
                    ze_module_handle_t* out, ze_module_build_log_handle_t* log_out) {
    auto module = std::make_shared<Module>();
    module->device = get<Context>(handle)->member(device);
    get_unless_npu(device);
    TYPED(desc, ZE_STRUCTURE_TYPE_MODULE_DESC);
    DEREF(out) = nullptr;
    std::string log;
    try {
        last_violation[0] = '\0';
        module->program = compile(*desc, log);
    } catch (const Failure&) {
        publish_log(log + last_violation, log_out);
        throw;
    }
    publish(module, get<Context>(handle), out);
    publish_log(log, log_out);
}

void zeModuleDestroy(ze_module_handle_t handle) {
    auto module = get<Module>(handle);
    for (auto& global : module->globals)
        REQUIRE(!global->in_flight || device_lost, HANDLE_OBJECT_IN_USE, IN_USE,
                "a global variable of the module is in use by work in flight");
    destroy(*module);
    for (auto& global : module->globals) drop_global(*global);
    module->globals.clear();
    module->libraries.clear();
    await_last_submissions(*module);
}

void zeModuleDynamicLink(uint32_t count, ze_module_handle_t* handles, ze_module_build_log_handle_t* log_out) {
    DEREF(handles);
    std::vector<Ref<Module>> modules;
    for (uint32_t i = 0; i < count; ++i) {
        modules.push_back(get<Module>(handles[i]));
        check_same_context(*modules[0], *modules[i]);
    }
    std::string log;
    bool linked = std::all_of(modules.begin(), modules.end(), [&](auto& module) {
        return module->program.built || link(*module, modules, log);
    });
    publish_log(log, log_out);
    if (!linked) FAIL(MODULE_LINK_FAILURE);
}

void zeModuleBuildLogDestroy(ze_module_build_log_handle_t log) { destroy(*get<BuildLog>(log)); }

void zeModuleBuildLogGetString(ze_module_build_log_handle_t log, size_t* size, char* out) {
    write_text(get<BuildLog>(log)->text, size, out);
}

void zeModuleGetNativeBinary(ze_module_handle_t handle, size_t* size, uint8_t* out) {
    auto module = get<Module>(handle);
    std::string& binary = module->native_binary;
    if (binary.empty()) binary = module->program.native_binary();
    if (out) {
        REQUIRE(DEREF(size) >= binary.size(), INVALID_SIZE, BINARY_SIZE,
                "the binary needs %zu bytes, not %zu", binary.size(), *size);
        memcpy(out, binary.data(), binary.size());
    }
    DEREF(size) = binary.size();
}

void zeModuleGetGlobalPointer(ze_module_handle_t handle, const char* name, size_t* size_out,
                              void** pointer_out) {
    using Query = cl_int (*)(cl_device_id, cl_program, const char*, size_t*, void**);
    static auto query = reinterpret_cast<Query>(cl->clGetExtensionFunctionAddressForPlatform(
        opencl_platform, "clGetDeviceGlobalVariablePointerINTEL"));
    auto module = get<Module>(handle);
    DEREF(name);
    if (!query) FAIL(UNSUPPORTED_FEATURE);
    size_t size = 0;
    void* pointer = nullptr;
    if (query(opencl_device, module->linked(), name, &size, &pointer) || !pointer) FAIL(INVALID_GLOBAL_NAME);
    module->globals.insert(adopt_global(pointer, size, module, module->device));
    if (size_out) *size_out = size;
    if (pointer_out) *pointer_out = pointer;
}

void zeModuleGetKernelNames(ze_module_handle_t handle, uint32_t* count, const char** out) {
    std::vector<const char*> names;
    auto module = get<Module>(handle);
    for (auto& part : module->program.parts)
        for (auto& [name, signature] : part.kernels) names.push_back(name.c_str());
    std::copy_n(names.begin(), to_write(count, out, names.size()), out);
}

void zeModuleGetProperties(ze_module_handle_t handle, ze_module_properties_t* out) {
    auto module = get<Module>(handle);
    bool imports = !module->program.built || !module->libraries.empty();
    BLANK(out, ZE_STRUCTURE_TYPE_MODULE_PROPERTIES).flags = imports ? ZE_MODULE_PROPERTY_FLAG_IMPORTS : 0;
}

}  // namespace api
}  // namespace cpu_driver
