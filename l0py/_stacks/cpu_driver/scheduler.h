// Runs submitted commands on the driver's own threads. To expose missing synchronization, it picks the least
// convenient order that the specification allows.
#pragma once

#include <functional>
#include <unordered_set>

#include "event.h"
#include "fence.h"
#include "memory.h"
#include "printf_buffer.h"
#include "ring.h"

namespace cpu_driver {

struct Command {
    const char* function = current_function;
    bool waits_for_earlier = false, blocks_later = false;
    std::vector<Ref<Event>> waits;
    Ref<Event> signal, reset;
    std::vector<Ref<Object>> uses;  // all that must outlive the command, including its events and memory
    std::vector<Ref<Allocation>> memory;  // what `work` reads or writes
    bool runs_kernel = false, indirect_access = false;
    bool may_reach_any_memory = false;  // a kernel with any indirect-access flag set
    bool starts_list = false;           // waits until the ring's earlier lists are past their waits
    bool on_host = false;               // runs inside the append, so it doesn't pass through the ring
    Ref<PrintfBuffer> output;
    std::function<void(cl_command_queue)> work;  // called without the lock; may leave work on the queue
};

// One submission of a command.
struct Task;

// What queues and command lists have in common.
struct Stream : Object {
    Ref<Device> device;
    uint32_t group = 0, index = 0;
    bool synchronous = false;
    bool in_order = false;
    Ref<Ring> ring;  // of a queue or an immediate list
    bool lost_work = false;
    std::set<Ref<PrintfBuffer>> outputs;  // of the kernels that it was given

    Task* last = nullptr;                 // an in-order list's latest unfinished task
    Task* gate = nullptr;                 // the latest task that blocks later ones
    std::unordered_set<Task*> unbounded;  // tasks that no barrier waits for yet

    void configure(const Context& owner, ze_device_handle_t device, const ze_command_queue_desc_t* desc);
    ze_result_t synchronize(uint64_t timeout);
    void print_outputs();
};

// For an immediate list, `queue` is `list`.
void submit(Ref<Stream> queue, Ref<Stream> list, Ref<const Command> command, Ref<Fence> fence);

void signal_event(Event& event, uint64_t start, uint64_t end);
ze_result_t host_wait(Object& object, uint64_t timeout, const std::function<bool()>& done,
                      bool spins = false);
// These block without a time limit. await_tasks() waits for the tasks in a set that were submitted before the
// call. await_users() waits for every command that may use an allocation.
ze_result_t await_tasks(const std::set<uint64_t>& unfinished);
void await_users(const Allocation& allocation);

void start_engines();
// Stops starting commands. Returns whether the running ones ended within a short wait.
bool stop_engines();
void lose_device();
void recover_device();

}  // namespace cpu_driver
