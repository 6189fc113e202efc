// A ring models a GPU's ring buffer: all that a queue or an immediate list submits passes through one. By
// default each has its own ring. With serial engines, all queues and immediate lists of one engine share a
// ring, even across contexts.
//
// Invariant: a task neither runs nor checks its own wait events until the wait events of every earlier task
// in its ring have been signalled. The ring orders nothing else, so tasks whose waits are over can overlap
// and run in any order. There is one exception, in the strict mode and on a ring that isn't shared: a task
// may overtake a waiting task of its own list.
#pragma once

#include <set>
#include <tuple>

#include "device.h"

namespace cpu_driver {

struct Task;
struct Command;

// A device, a queue group and an index.
using Engine = std::tuple<const Device*, uint32_t, uint32_t>;

struct Ring : Object {
    Engine engine;
    bool shared = false;
    Task* waiting = nullptr;        // the latest task that blocks later ones until its waits are over
    std::set<Task*> overtakable;    // the latest list's tasks that are still waiting for events
    std::set<uint64_t> unfinished;  // the numbers of its unfinished tasks
    uint64_t latest = 0;            // the number of the last task that was submitted
    uint64_t resumed = 0;           // when it last got past a wait or a barrier, in the host's nanoseconds
};

Ref<Ring> ring_for(const Device& device, const ze_command_queue_desc_t& desc);

// These block, without a time limit, until every task that is in the ring or rings now has finished.
void drain(Ring& ring);
void drain_shared_rings();

// Intel's driver tracks the use of an object per submission, not per command. So releasing an object can wait
// for later commands of the same submission, and for everything ahead of it in the ring.
void note_submission(const Ref<Ring>& ring, const Command& command);
void await_last_submissions(Object& object);

}  // namespace cpu_driver
