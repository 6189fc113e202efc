#include "program.h"

#include <sstream>
#include <string_view>

#include "device.h"

namespace cpu_driver {

static bool starts_with(const std::string& text, const char* prefix) { return text.rfind(prefix, 0) == 0; }

static OpenclProgram own(cl_program program) {
    return program ? OpenclProgram(program, cl->clReleaseProgram) : nullptr;
}

static std::string opencl_options(const std::string& flags) {
    std::istringstream stream(flags);
    std::string options;
    for (std::string flag; stream >> flag;) {
        bool gpu_only = starts_with(flag, "-ze-") || starts_with(flag, "-cl-intel-") ||
                        flag == "-library-compilation" || flag == "-cl-take-global-address";
        // Intel's driver ignores unknown options, whereas OpenCL fails the build.
        bool unknown = settings.lenient && !starts_with(flag, "-cl-") && flag != "-g";
        // Without optimization, OpenCL's CPU runtimes ignore a kernel's sub-group size, which no GPU does.
        if (!gpu_only && !unknown && flag != "-cl-opt-disable") options += flag + " ";
    }
    return options;
}

// Adds a step's log to `log`, and returns whether the step worked.
static bool log_step(const OpenclProgram& program, cl_int status, std::string& log) {
    if (status == CL_SUCCESS) return true;
    size_t size = 0;
    if (program)
        cl->clGetProgramBuildInfo(program.get(), opencl_device, CL_PROGRAM_BUILD_LOG, 0, nullptr, &size);
    std::string text(size, '\0');
    if (size)
        cl->clGetProgramBuildInfo(program.get(), opencl_device, CL_PROGRAM_BUILD_LOG, size, text.data(),
                                  nullptr);
    log += text.c_str() + ("\nOpenCL error " + std::to_string(status) + "\n");
    return false;
}

bool Program::has_flag(const std::string& flag) const { return flags.find(flag) != flags.npos; }

const Signature* Program::signature(const std::string& kernel) const {
    for (auto& part : parts)
        if (auto found = part.kernels.find(kernel); found != part.kernels.end()) return &found->second;
    return nullptr;
}

std::set<std::string> Program::unresolved() const {
    std::set<std::string> names;
    for (auto& part : parts)
        for (auto& name : part.imports)
            if (name.find("__spirv_") == name.npos && !starts_with(name, "llvm.")) names.insert(name);
    for (auto& part : parts)
        for (auto& name : part.exports) names.erase(name);
    return names;
}

static bool sub_group_sizes_exist(const Spirv& part, std::string& log) {
    auto& sizes = limits().sub_group_sizes;
    for (auto& [name, signature] : part.kernels) {
        if (uint32_t size = signature.sub_group_size; size && !std::count(sizes.begin(), sizes.end(), size)) {
            log += "error: kernel " + name + " requires the unsupported sub-group size " +
                   std::to_string(size) + "\n";
            return false;
        }
    }
    return true;
}

bool Program::build(std::string& log) {
    std::string options = opencl_options(flags);
    std::vector<OpenclProgram> inputs;
    cl_int status;
    for (auto& part : parts) {
        if (!sub_group_sizes_exist(part, log)) return false;
        Words code = part.for_opencl();
        inputs.push_back(
            own(cl->clCreateProgramWithIL(opencl_context, code.data(), code.size() * 4, &status)));
        if (!log_step(inputs.back(), status, log)) return false;
    }
    OpenclProgram result = inputs[0];
    if (inputs.size() == 1) {
        status = cl->clBuildProgram(result.get(), 1, &opencl_device, options.c_str(), nullptr, nullptr);
    } else {
        std::vector<cl_program> compiled;
        for (auto& input : inputs) {
            status = cl->clCompileProgram(input.get(), 1, &opencl_device, options.c_str(), 0, nullptr,
                                          nullptr, nullptr, nullptr);
            if (!log_step(input, status, log)) return false;
            compiled.push_back(input.get());
        }
        result = own(cl->clLinkProgram(opencl_context, 1, &opencl_device, "", compiled.size(),
                                       compiled.data(), nullptr, nullptr, &status));
    }
    if (log_step(result, status, log)) built = result;
    return bool(built);
}

// A native binary is this magic string, a hash of the rest, and then length-prefixed fields: the build flags,
// OpenCL's binary, and each part's SPIR-V.
constexpr std::string_view NATIVE_MAGIC = "\177l0pyCPU";

static std::string encode(size_t number) { return {reinterpret_cast<char*>(&number), sizeof number}; }

static std::string hash_of(std::string_view bytes) { return encode(std::hash<std::string_view>()(bytes)); }

std::string Program::native_binary() const {
    std::string binary, body;
    if (built) {
        size_t size = 0;
        check_opencl(cl->clGetProgramInfo(built.get(), CL_PROGRAM_BINARY_SIZES, sizeof size, &size, nullptr),
                     "size a binary");
        binary.resize(size);
        char* target = binary.data();
        check_opencl(cl->clGetProgramInfo(built.get(), CL_PROGRAM_BINARIES, sizeof target, &target, nullptr),
                     "give a binary");
    }
    auto add = [&](std::string_view field) { body.append(encode(field.size())).append(field); };
    add(flags);
    add(binary);
    for (auto& part : parts) add({reinterpret_cast<const char*>(part.words.data()), part.words.size() * 4});
    return std::string(NATIVE_MAGIC) + hash_of(body) + body;
}

Program Program::from_native_binary(const uint8_t* bytes, size_t size) {
    REQUIRE(bytes, INVALID_NULL_POINTER, POINTER, "the module's bytes are null");
    std::string_view rest(reinterpret_cast<const char*>(bytes), size);
    auto take = [&](size_t count) {
        REQUIRE(count <= rest.size(), INVALID_NATIVE_BINARY, MODULE_INPUT, "the native binary is truncated");
        auto taken = rest.substr(0, count);
        rest.remove_prefix(count);
        return taken;
    };
    auto field = [&] {
        size_t length;
        memcpy(&length, take(sizeof length).data(), sizeof length);
        return take(length);
    };
    // This is no violation: a correct program gets here if its cache holds another driver's binary.
    if (take(NATIVE_MAGIC.size()) != NATIVE_MAGIC) {
        warn("the input is not a native binary of this driver");
        FAIL(INVALID_NATIVE_BINARY);
    }
    auto hash = take(sizeof(size_t));
    REQUIRE(hash == hash_of(rest), INVALID_NATIVE_BINARY, MODULE_INPUT, "the native binary is damaged");

    Program program;
    program.flags = field();
    std::string binary(field());
    while (!rest.empty()) {
        auto spirv = field();
        program.parts.emplace_back(reinterpret_cast<const uint8_t*>(spirv.data()), spirv.size(), nullptr);
    }
    if (size_t length = binary.size()) {
        auto start = reinterpret_cast<const unsigned char*>(binary.data());
        program.built = own(cl->clCreateProgramWithBinary(opencl_context, 1, &opencl_device, &length, &start,
                                                          nullptr, nullptr));
        // This can fail if the binary comes from another OpenCL runtime or processor.
        if (!program.built ||
            cl->clBuildProgram(program.built.get(), 1, &opencl_device, "", nullptr, nullptr))
            FAIL(INVALID_NATIVE_BINARY);
    }
    return program;
}

}  // namespace cpu_driver
