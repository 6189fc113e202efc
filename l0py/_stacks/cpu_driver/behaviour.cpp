#include "behaviour.h"

#include <sstream>

#include "object.h"

namespace cpu_driver {

constexpr const char* QUIRK_NAMES[QUIRKS] = {
    "dropped_waits",   "dropped_barriers", "dead_lists",       "blocking_releases", "blocking_exit",
    "spinning_fences", "inline_copies",    "unpinned_sources", "migration",
};

// Splits an environment variable at its commas. It also makes the next report() name that variable.
static std::vector<std::string> words_of(const char* variable) {
    current_function = variable;
    const char* text = getenv(variable);
    std::istringstream stream(text ? text : "");
    std::vector<std::string> words;
    for (std::string word; std::getline(stream, word, ',');) words.push_back(word);
    return words;
}

Behaviour::Behaviour() {
    for (auto& word : words_of("L0PY_CPU_DRIVER_MODE"))
        if (word != "gpu" && word != "strict") report("'%s' is neither 'gpu' nor 'strict'", word.c_str());
    for (auto& word : words_of("L0PY_CPU_DRIVER_ENGINES")) {
        serial_engines = word == "serial";
        if (!serial_engines) report("'%s' is not 'serial'", word.c_str());
    }
    for (auto& word : words_of("L0PY_CPU_DRIVER_QUIRKS")) {
        uint32_t quirk = std::find(QUIRK_NAMES, QUIRK_NAMES + QUIRKS, word) - QUIRK_NAMES;
        if (word == "all")
            quirks = ~0u;
        else if (quirk < QUIRKS)
            quirks |= 1 << quirk;
        else
            report("there is no quirk '%s'", word.c_str());
    }
    constexpr uint32_t ALL_BUT_GRAPHS = 127;
    mutable_flags =
        number_from("L0PY_CPU_DRIVER_MUTABLE", pose.product ? pose.product->mutable_flags : ALL_BUT_GRAPHS);
    if (auto words = words_of("L0PY_CPU_DRIVER_COPY_LIMITS"); words.size() == 4)
        for (int i = 0; i < 4; ++i) copy_limits[i / 2][i % 2] = strtoull(words[i].c_str(), nullptr, 10);
    else if (!words.empty())
        report("there must be four sizes, not %zu", words.size());
}

CPU_DRIVER_EXPORT void l0pyCpuDriverReadBehaviour() {
    std::lock_guard guard(driver_lock);
    behaviour = Behaviour();
}

}  // namespace cpu_driver
