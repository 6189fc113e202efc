// ZE_experimental_mutable_command_list.
#pragma once

#include "launch.h"

namespace cpu_driver {

// Binds the most recently taken command id to this launch, which is about to be appended.
void identify_launch(Append& append, const Launch& launch, const ze_group_count_t& groups);
// Applies the updates made since the last close to the list's commands.
void commit_updates(const Ref<CommandList>& list);

}  // namespace cpu_driver
