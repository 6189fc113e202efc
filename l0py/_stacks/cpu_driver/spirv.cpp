#include "spirv.h"

#include <cstring>

namespace cpu_driver {
namespace spv {

constexpr uint32_t MAGIC = 0x07230203, HEADER_WORDS = 5;
enum Op : uint32_t {
    Extension = 10,
    ExtInst = 12,
    EntryPoint = 15,
    ExecutionMode = 16,
    Capability = 17,
    TypeBool = 20,
    TypeInt = 21,
    TypeFloat = 22,
    TypeVector = 23,
    TypeImage = 25,
    TypeSampler = 26,
    TypeArray = 28,
    TypeStruct = 30,
    TypePointer = 32,
    Constant = 43,
    SpecConstantTrue = 48,
    SpecConstantFalse = 49,
    SpecConstant = 50,
    Function = 54,
    FunctionParameter = 55,
    FunctionEnd = 56,
    Decorate = 71,
    GroupDecorate = 74,
};
enum : uint32_t { KernelModel = 6, OpenclPrintf = 184 };
enum Mode : uint32_t { LocalSize = 17, SubgroupSize = 35, MaxWorkgroupSize = 5893, NoGlobalOffset = 5895 };
enum : uint32_t { VectorCompute = 5617, VectorAny = 5619, KernelAttributes = 5892 };  // Intel's capabilities
enum Decoration : uint32_t { SpecId = 1, CPacked = 10, LinkageAttributes = 41 };
enum Storage : uint32_t { Workgroup = 4, FunctionStorage = 7 };
enum : uint32_t { ImportLinkage = 1, ReadOnly = 0 };

struct Instruction {
    uint32_t* words;
    uint32_t op() const { return words[0] & 0xffff; }
    uint32_t length() const { return words[0] >> 16; }

    uint32_t& operator[](uint32_t index) const {
        REQUIRE(index < length(), MODULE_BUILD_FAILURE, MODULE_INPUT,
                "a SPIR-V instruction with opcode %u is too short", op());
        return words[index];
    }

    std::string text(uint32_t index) const {
        auto start = reinterpret_cast<const char*>(&(*this)[index]);
        return {start, strnlen(start, (length() - index) * 4)};
    }
};

struct Type {
    size_t size = 0, alignment = 1;
    Parameter parameter;  // how a kernel takes it
};

// One pass is enough: SPIR-V puts entry points before decorations, those before types, and functions last.
struct Reader {
    Spirv& module;
    std::map<uint32_t, const void*> values;  // by SpecId
    std::set<uint32_t> values_used{}, packed{}, defined{};
    std::map<uint32_t, uint32_t> spec_ids{}, integers{};
    std::map<uint32_t, Type> types{};
    std::map<uint32_t, Signature> functions{};
    std::map<std::string, uint32_t> entry_points{};
    uint32_t open_function = 0;

    void add_value_type(uint32_t id, size_t size, size_t alignment) {
        types[id] = {size, std::max<size_t>(alignment, 1), {Parameter::VALUE, size}};
    }

    void add_struct(Instruction in) {
        size_t size = 0, alignment = 1;
        bool known = true;
        auto align = [&](size_t to) { size = (size + to - 1) / to * to; };
        for (uint32_t i = 2; i < in.length(); ++i) {
            const Type& member = types[in[i]];
            known = known && member.size;
            if (!packed.count(in[1])) {
                align(member.alignment);
                alignment = std::max(alignment, member.alignment);
            }
            size += member.size;
        }
        align(alignment);
        add_value_type(in[1], known ? size : 0, alignment);
    }

    void add_pointer(Instruction in) {
        Parameter parameter{Parameter::GLOBAL, 8};
        if (in[2] == Workgroup) parameter = {Parameter::LOCAL};
        if (in[2] == FunctionStorage) parameter = {Parameter::VALUE, types[in[3]].size};  // a struct by value
        types[in[1]] = {8, 8, parameter};
    }

    void decorate(Instruction in) {
        if (in[2] == SpecId) spec_ids[in[1]] = in[3];
        if (in[2] == CPacked) packed.insert(in[1]);
        if (in[2] == LinkageAttributes)
            (in[in.length() - 1] == ImportLinkage ? module.imports : module.exports).insert(in.text(3));
    }

    void specialize(Instruction in) {
        auto id = spec_ids.find(in[2]);
        if (id == spec_ids.end() || !values.count(id->second)) return;
        values_used.insert(id->second);
        auto value = static_cast<const uint8_t*>(values[id->second]);
        if (in.op() != SpecConstant) {
            in[0] = in.length() << 16 | (*value ? SpecConstantTrue : SpecConstantFalse);
            return;
        }
        in[3] = 0;
        memcpy(&in[3], value, std::min<size_t>(types[in[1]].size, (in.length() - 3) * 4));
    }

    void read(Instruction in) {
        switch (in.op()) {
        case EntryPoint:
            REQUIRE(in[1] == KernelModel, MODULE_BUILD_FAILURE, SPIRV_KERNELS,
                    "the module holds a shader, not a kernel");
            entry_points[in.text(3)] = in[2];
            break;
        case ExecutionMode:
            if (in[2] == LocalSize) functions[in[1]].group_size = {in[3], in[4], in[5]};
            if (in[2] == SubgroupSize) functions[in[1]].sub_group_size = in[3];
            break;
        case Capability: module.esimd |= in[1] == VectorCompute; break;
        case ExtInst: module.prints |= in[4] == OpenclPrintf; break;
        case Decorate: decorate(in); break;
        case GroupDecorate:
            for (uint32_t i = 2; i < in.length() && packed.count(in[1]); ++i) packed.insert(in[i]);
            break;
        case TypeBool: add_value_type(in[1], 1, 1); break;
        case TypeInt:
        case TypeFloat: add_value_type(in[1], in[2] / 8, in[2] / 8); break;
        case TypeVector: {
            size_t size = types[in[2]].size * (in[3] == 3 ? 4 : in[3]);
            add_value_type(in[1], size, size);
            break;
        }
        case TypeArray:
            add_value_type(in[1], types[in[2]].size * integers[in[3]], types[in[2]].alignment);
            break;
        case TypeStruct: add_struct(in); break;
        case TypePointer: add_pointer(in); break;
        case TypeImage: {
            bool writes = in.length() > 9 && in[9] != ReadOnly;
            types[in[1]] = {8, 8, {Parameter::IMAGE, 8, in[3] + 1, in[5] != 0, writes}};
            break;
        }
        case TypeSampler: types[in[1]] = {8, 8, {Parameter::SAMPLER, 8}}; break;
        case Constant: integers[in[2]] = in[3]; break;
        case SpecConstantTrue:
        case SpecConstantFalse:
        case SpecConstant: specialize(in); break;
        case Function: open_function = in[2]; break;
        case FunctionParameter: functions[open_function].parameters.push_back(types[in[1]].parameter); break;
        case FunctionEnd:
            defined.insert(open_function);
            open_function = 0;
            break;
        }
    }
};

// Triton declares these, and Intel's GPU driver accepts them. Intel's CPU runtime refuses the declarations,
// but runs the code correctly without them: the execution modes only restrict launches, and the runtime
// supports vectors of any length anyway.
static bool only_for_gpus(Instruction in, bool esimd) {
    switch (in.op()) {
    case Capability: return in[1] == KernelAttributes || (in[1] == VectorAny && !esimd);
    case Extension: return in.text(1) == "SPV_INTEL_vector_compute" && !esimd;
    case ExecutionMode: return in[2] >= MaxWorkgroupSize && in[2] <= NoGlobalOffset;
    default: return false;
    }
}

}  // namespace spv

Spirv::Spirv(const uint8_t* bytes, size_t size, const ze_module_constants_t* constants) : words(size / 4) {
    REQUIRE(bytes, INVALID_NULL_POINTER, POINTER, "the module's bytes are null");
    REQUIRE(size % 4 == 0 && words.size() > spv::HEADER_WORDS && !memcmp(bytes, &spv::MAGIC, 4),
            MODULE_BUILD_FAILURE, MODULE_INPUT, "the input is not SPIR-V");
    memcpy(words.data(), bytes, size);

    spv::Reader reader{*this, {}};
    for (uint32_t i = 0; constants && i < constants->numConstants; ++i) {
        REQUIRE(constants->pConstantIds && constants->pConstantValues && constants->pConstantValues[i],
                INVALID_NULL_POINTER, POINTER, "a constant's id or value is null");
        reader.values[constants->pConstantIds[i]] = constants->pConstantValues[i];
    }
    for (size_t at = spv::HEADER_WORDS; at < words.size(); at += words[at] >> 16) {
        spv::Instruction instruction{&words[at]};
        REQUIRE(instruction.length() && instruction.length() <= words.size() - at, MODULE_BUILD_FAILURE,
                MODULE_INPUT, "the SPIR-V is truncated");
        reader.read(instruction);
    }
    for (auto& [name, function] : reader.entry_points) {
        REQUIRE(reader.defined.count(function), MODULE_BUILD_FAILURE, MODULE_INPUT,
                "the SPIR-V is truncated");
        kernels[name] = reader.functions[function];
    }
    REQUIRE(!reader.open_function, MODULE_BUILD_FAILURE, MODULE_INPUT, "the SPIR-V is truncated");
    for (auto& [id, value] : reader.values) {
        if (reader.values_used.count(id)) continue;
        // The specification is silent on this, and Intel's driver fails the build.
        snprintf(last_violation, sizeof last_violation, "the module has no constant with SpecId %u", id);
        warn("%s", last_violation);
        FAIL(MODULE_BUILD_FAILURE);
    }
}

Words Spirv::for_opencl() {
    Words kept(words.begin(), words.begin() + spv::HEADER_WORDS);
    for (size_t at = spv::HEADER_WORDS; at < words.size(); at += words[at] >> 16) {
        spv::Instruction in{&words[at]};
        if (!spv::only_for_gpus(in, esimd)) kept.insert(kept.end(), in.words, in.words + in.length());
    }
    return kept;
}

}  // namespace cpu_driver
