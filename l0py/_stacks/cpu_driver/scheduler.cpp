#include "scheduler.h"

#include <pthread.h>
#include <signal.h>

#include <condition_variable>
#include <map>
#include <thread>

#include "migration.h"

namespace cpu_driver {

using namespace std::chrono_literals;

// An idle device delays its first command this long, unless the host is already waiting. So a program that
// forgets to wait reads stale data, and commands that are appended one by one can overtake each other.
constexpr auto START_DELAY = 1ms;
// Once a command has run this long, a second thread runs the other ready ones, in case it is waiting for one.
constexpr auto STALL = 20ms;
// How long exit and device loss wait for a running command.
constexpr auto PATIENCE = 1s;
// Intel's driver checks for a hang only after each period of this length within a single wait call.
constexpr auto HANG_CHECK = 500ms;
// The newest ready task runs first, except that once in this many turns the oldest does, so that none
// starves.
constexpr uint64_t FAIR_TURN = 64;

struct Task {
    uint64_t number;
    Ref<const Command> command;
    Ref<Stream> queue, list;
    Ref<Fence> fence;
    // The command's events. A counter-based one is replaced by its `point` at the time of submission.
    std::vector<Ref<Event>> waits = {};
    Ref<Event> signal = nullptr;
    uint64_t submitted = host_nanoseconds();
    size_t predecessors = 0;
    size_t events_seen = 0;
    std::vector<Task*> successors = {};
    std::vector<Task*> behind_its_waits = {};  // later tasks of its ring, blocked until its waits are over
};

static auto& ready = immortal<std::map<uint64_t, Task*>>();
static auto& parked = immortal<std::multimap<Event*, Task*>>();
static auto& work_arrived = immortal<std::condition_variable>();
static auto& device_woke = immortal<std::condition_variable>();
static auto& progress = immortal<std::condition_variable>();
static auto& unfinished_indirect = immortal<std::set<uint64_t>>();  // kernels with indirect access
static auto& any_task = immortal<Object>();  // a host that waits on this wakes whenever a task is retired
static uint64_t tasks_submitted = 0, tasks_started = 0, turn = 0;
static size_t running = 0, blocked_hosts = 0;
static bool stopping = false;

static bool has_work() { return !ready.empty() && !stopping && !device_hung; }

// Wraps the driver_lock that the caller already holds, so that it can wait on a condition variable.
struct HeldLock : std::unique_lock<std::mutex> {
    HeldLock() : unique_lock(driver_lock, std::adopt_lock) {}
    ~HeldLock() { release(); }
};

// Parks the task on the first of its events that isn't signalled. Returns false if there is none.
static bool park(Task* task) {
    auto& waits = task->waits;
    for (; task->events_seen < waits.size() && !device_lost; ++task->events_seen) {
        if (Event* event = waits[task->events_seen].get(); !event->signalled) {
            parked.emplace(event, task);
            return true;
        }
    }
    return false;
}

// Called when a task's predecessors have finished. Parks it on an event, or makes it ready. In the second
// case, it does the same for the later tasks of its ring that were blocked behind its waits.
static void advance(Task* first) {
    for (std::vector<Task*> movable{first}; !movable.empty();) {
        Task* task = movable.back();
        movable.pop_back();
        if (park(task)) continue;
        ready.emplace(task->number, task);
        if (ready.size() == 1) work_arrived.notify_one();
        Ring& ring = *task->queue->ring;
        if (ring.waiting == task) ring.waiting = nullptr;
        ring.overtakable.erase(task);
        if (!task->waits.empty()) ring.resumed = host_nanoseconds();
        for (Task* later : task->behind_its_waits)
            if (!--later->predecessors) movable.push_back(later);
    }
}

static void join_ring(Ring& ring, Task* task) {
    ring.unfinished.insert(ring.latest = task->number);
    auto follow = [task](Task* earlier) {
        earlier->behind_its_waits.push_back(task);
        ++task->predecessors;
    };
    if (ring.waiting) follow(ring.waiting);
    bool waits = !task->waits.empty();
    if (task->command->starts_list) {
        for (Task* earlier : ring.overtakable) follow(earlier);
        ring.overtakable.clear();
        ring.waiting = task;
    } else if (waits && (ring.shared || settings.lenient)) {
        ring.waiting = task;
    } else if (waits) {
        ring.overtakable.insert(task);
    }
}

static void count_references(Task& task, int change) {
    task.queue->in_flight += change;
    task.list->in_flight += change;
    if (task.fence) task.fence->in_flight += change;
    for (auto& object : task.command->uses) object->in_flight += change;
}

// Queues with the same group and index share an engine, and the specification allows a wait on one of them to
// block the others.
static void warn_of_shared_engine(const Task& signaller) {
    const Stream& queue = *signaller.queue;
    for (auto [at, end] = parked.equal_range(signaller.signal.get()); at != end; ++at) {
        const Ring& other = *at->second->queue->ring;
        if (&other == queue.ring.get() || other.engine != queue.ring->engine || signaller.command->on_host)
            continue;
        return warn(
            "an earlier command with the same queue group and index waits for this signal, which a GPU "
            "would hold back behind that wait");
    }
}

void submit(Ref<Stream> queue, Ref<Stream> list, Ref<const Command> command, Ref<Fence> fence) {
    auto task = new Task{++tasks_submitted, command, queue, list, std::move(fence)};
    count_references(*task, 1);
    for (auto& event : command->waits) task->waits.push_back(event->current());
    if (command->signal) {
        task->signal = command->signal->next();
        // If an earlier signal is already pending, the existing waits are for that one, and can't deadlock.
        if (!task->signal->coming_signals++) warn_of_shared_engine(*task);
    }
    if (command->may_reach_any_memory) unfinished_indirect.insert(task->number);
    auto follow = [task](Task* earlier) {
        if (!earlier) return;
        earlier->successors.push_back(task);
        ++task->predecessors;
    };
    follow(queue->gate);
    follow(list->last);
    if (command->waits_for_earlier) {
        for (Task* earlier : queue->unbounded) follow(earlier);
        queue->unbounded = std::unordered_set<Task*>();
    }
    queue->unbounded.insert(task);
    if (command->blocks_later) queue->gate = task;
    if (list->in_order) list->last = task;
    if (command->output) {
        queue->outputs.insert(command->output);
        if (task->signal) task->signal->output = command->output;
    }
    queue->device->root->unfinished.insert(task->number);
    if (!command->on_host) join_ring(*queue->ring, task);
    if (!task->predecessors) advance(task);
}

void signal_event(Event& event, uint64_t start, uint64_t end) {
    event.signalled = true;
    event.timestamp = {start, end};
    while (auto waiter = parked.extract(&event)) advance(waiter.mapped());
    if (event.host_waiters) progress.notify_all();
}

// Finishes a task without releasing the lock, so whoever sees its signal also sees its resources as unused.
static void retire(Task* task, uint64_t start, uint64_t end) {
    const Command& command = *task->command;
    count_references(*task, -1);
    task->queue->unbounded.erase(task);
    if (task->queue->gate == task) task->queue->gate = nullptr;
    if (task->list->last == task) task->list->last = nullptr;
    Ring& ring = *task->queue->ring;
    ring.unfinished.erase(task->number);
    task->queue->device->root->unfinished.erase(task->number);
    if (command.blocks_later) ring.resumed = host_nanoseconds();
    unfinished_indirect.erase(task->number);
    if (ring.host_waiters || any_task.host_waiters) progress.notify_all();
    task->queue->lost_work |= device_lost;
    if (task->signal) --task->signal->coming_signals;
    if (!device_lost) {
        if (command.reset) command.reset->signalled = false;
        if (task->signal) {
            if (task->signal->signalled)
                warn("the event that it signals was not reset since its last signal");
            signal_event(*task->signal, start, end);
        }
        if (task->fence && !task->fence->in_flight) task->fence->signalled = true;
    }
    for (Task* successor : task->successors)
        if (!--successor->predecessors) advance(successor);
    if (!task->queue->in_flight || (task->fence && task->fence->signalled) || device_lost || stopping)
        progress.notify_all();
    delete task;
}

// A task's start time. A barrier starts when its ring reaches it, so it includes the wait for earlier
// commands.
static uint64_t start_of(const Task& task) {
    if (!task.command->waits_for_earlier || task.list->in_order) return host_nanoseconds();
    return std::max(task.submitted, task.queue->ring->resumed);
}

static void run_work(const Command& command, cl_command_queue queue) {
    auto run = [&] {
        command.work(queue);
        check_opencl(cl->clFinish(queue), "finish the command");
    };
    command.output ? command.output->collect(run) : run();
}

static void run_next(cl_command_queue queue) {
    bool newest = ++turn % FAIR_TURN && !settings.lenient;
    Task* task = ready.extract(newest ? std::prev(ready.end()) : ready.begin()).mapped();
    const Command& command = *task->command;
    current_function = command.function;
    ++tasks_started;
    bool has_effect = command.work && !device_lost;
    if (has_effect) {
        for (auto& allocation : command.memory) {
            expose(allocation);
            migrate_to_device(*allocation);
        }
        if (command.runs_kernel) expose_unnamed(command.indirect_access);
    }
    uint64_t start = device_ticks(KERNEL_TIMESTAMP_BITS, start_of(*task)), end = start;
    if (has_effect) {
        ++running;
        try {
            Unlocked unlocked;
            run_work(command, queue);
            end = device_ticks(KERNEL_TIMESTAMP_BITS);
            if (command.runs_kernel) fflush(stdout);
        } catch (const Failure&) {
            // The failure was already reported, and there is no API call to return it from.
        }
        --running;
    }
    while (end == start) end = device_ticks(KERNEL_TIMESTAMP_BITS);  // Every command takes at least a tick.
    retire(task, start, end);
    if (!ready.empty() || running) return;
    conceal_device_memory();
    conceal_migrated_memory();
}

static void main_engine(cl_command_queue queue) {
    std::unique_lock lock(driver_lock);
    for (;;) {
        work_arrived.wait(lock, has_work);
        work_arrived.wait_for(lock, START_DELAY, [] { return blocked_hosts > 0 || settings.lenient; });
        device_woke.notify_one();
        for (turn = 0; has_work();) run_next(queue);
    }
}

static void second_engine(cl_command_queue queue) {
    std::unique_lock lock(driver_lock);
    for (uint64_t seen = 0;;) {
        device_woke.wait(lock, [&] { return running || tasks_started != seen; });
        seen = tasks_started;
        {
            Unlocked unlocked;
            std::this_thread::sleep_for(STALL);
        }
        if (tasks_started == seen)
            while (running && has_work()) run_next(queue);
    }
}

void start_engines() {
    cl_command_queue first = new_opencl_queue(), second = new_opencl_queue();
    // Ctrl-C and timers are for the program's own threads.
    sigset_t blocked, previous;
    sigemptyset(&blocked);
    for (int number : {SIGINT, SIGTERM, SIGALRM}) sigaddset(&blocked, number);
    pthread_sigmask(SIG_BLOCK, &blocked, &previous);
    std::thread(main_engine, first).detach();
    std::thread(second_engine, second).detach();
    pthread_sigmask(SIG_SETMASK, &previous, nullptr);
}

bool stop_engines() {
    std::unique_lock lock(driver_lock);
    stopping = true;
    return progress.wait_for(lock, PATIENCE, [] { return !running; });
}

void lose_device() {
    HeldLock lock;
    device_lost = true;
    // The caller may free a copy's system memory as soon as it hears of the loss.
    progress.wait_for(lock, PATIENCE, [] { return !running; });
    for (auto& [event, task] : parked) advance(task);
    parked.clear();
    while (!ready.empty()) retire(ready.extract(ready.begin()).mapped(), 0, 0);
    progress.notify_all();
}

void recover_device() {
    device_lost = device_hung = false;
    work_arrived.notify_one();
}

static bool sleep_until(const std::function<bool()>& over, std::chrono::nanoseconds limit) {
    HeldLock lock;
    return progress.wait_for(lock, limit, over);
}

static bool spin_until(const std::function<bool()>& over, std::chrono::nanoseconds limit) {
    for (uint64_t end = host_nanoseconds() + limit.count(); !over() && host_nanoseconds() < end;) {
        Unlocked unlocked;
        for (uint64_t next_look = host_nanoseconds() + 10'000; host_nanoseconds() < next_look;) continue;
    }
    return over();
}

ze_result_t host_wait(Object& object, uint64_t timeout, const std::function<bool()>& done, bool spins) {
    bool saw_hang = false;
    if (timeout && !done()) {
        ++object.host_waiters;
        ++blocked_hosts;
        work_arrived.notify_one();
        auto over = [&] { return done() || (device_lost && !device_hung && !running); };
        auto wait_until = spins ? spin_until : sleep_until;
        // UINT64_MAX means forever. INT64_MAX nanoseconds, three centuries, is close enough.
        std::chrono::nanoseconds left(std::min<uint64_t>(timeout, INT64_MAX));
        for (; left > HANG_CHECK && !saw_hang && !wait_until(over, HANG_CHECK); left -= HANG_CHECK)
            saw_hang = device_hung;
        if (saw_hang)
            lose_device();
        else if (left <= HANG_CHECK)
            wait_until(over, left);
        --blocked_hosts;
        --object.host_waiters;
    }
    if (saw_hang || (device_lost && !device_hung)) return ZE_RESULT_ERROR_DEVICE_LOST;
    return done() ? ZE_RESULT_SUCCESS : ZE_RESULT_NOT_READY;
}

ze_result_t await_tasks(const std::set<uint64_t>& unfinished) {
    uint64_t latest = tasks_submitted;
    return host_wait(any_task, UINT64_MAX,
                     [&] { return unfinished.empty() || *unfinished.begin() > latest; });
}

void await_users(const Allocation& allocation) {
    await_tasks(unfinished_indirect);
    host_wait(any_task, UINT64_MAX, [&] { return !allocation.in_flight; });
}

}  // namespace cpu_driver
