// Imitates how Intel's driver copies to and from system memory, such as memory from malloc.
#pragma once

#include "memory.h"

namespace cpu_driver {

// The source of a copy. Intel's driver can't pin system memory that is mapped read-only, so it reads such a
// source when the copy is appended.
class Source {
public:
    Source(const void* pointer, size_t size, const Ref<Allocation>& allocation);
    const char* bytes() const { return snapshot ? snapshot->data() : pointer; }

private:
    const char* pointer;
    Ref<const std::string> snapshot;
};

// Whether an immediate list performs this copy inside the append. `to` or `from` is null for system memory.
bool copies_inline(const Ref<Allocation>& to, const Ref<Allocation>& from, size_t size);

}  // namespace cpu_driver
