/* The parts of thread and process handling that need C's macros and qualifiers. */
#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static _Atomic int l0py_exiting;

static void l0py_init_condition(pthread_cond_t *condition) {
    pthread_condattr_t attributes;
    pthread_condattr_init(&attributes);
    pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC);
    pthread_cond_init(condition, &attributes);
    pthread_condattr_destroy(&attributes);
}

static int l0py_start_thread(void *(*function)(void *), void *argument) {
    pthread_t thread;
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
    /* Intel's runtime runs work-groups on the thread that waits, with their private memory on its stack. */
    pthread_attr_setstacksize(&attributes, 16 << 20);
    int result = pthread_create(&thread, &attributes, function, argument);
    pthread_attr_destroy(&attributes);
    return result;
}

typedef struct {
    char *destination;
    const char *source;
    size_t size;
} l0py_part;

static void *l0py_copy_part(void *argument) {
    l0py_part *part = argument;
    memcpy(part->destination, part->source, part->size);
    return NULL;
}

/* One core can't use all of the memory's bandwidth, so a few threads share a large copy. */
static void l0py_copy(char *destination, const char *source, size_t size) {
    enum { MOST = 4, SMALLEST = 16 << 20 };
    l0py_part parts[MOST];
    pthread_t threads[MOST];
    cpu_set_t cores;
    size_t count = size / SMALLEST < MOST ? size / SMALLEST : MOST, started = 0;
    if (count > 1 && !sched_getaffinity(0, sizeof cores, &cores) && (size_t)CPU_COUNT(&cores) < count)
        count = CPU_COUNT(&cores);
    for (; started + 1 < count; started++) {
        size_t step = size / (count - started) & ~(size_t)4095;
        parts[started] = (l0py_part){destination, source, step};
        if (pthread_create(threads + started, NULL, l0py_copy_part, parts + started)) break;
        destination += step, source += step, size -= step;
    }
    memcpy(destination, source, size);
    while (started) pthread_join(threads[--started], NULL);
}

#ifdef __GLIBC__
static void l0py_exit_now(int status, void *unused) {
    fflush(NULL);
    _exit(status);
}
#endif

/* The handler registered last runs first, and on_exit alone passes it the status. */
static void l0py_skip_exit_handlers(void) {
#ifdef __GLIBC__
    on_exit(l0py_exit_now, NULL);
#endif
}
