"""Host waits for fences and events.

Intel's driver spins during a wait, and checks for a hung device only after 500 ms within one call. The core
waits in much shorter slices, so that Ctrl-C works. So only the first SPIN nanoseconds of a wait are spent in
the driver. After that, this module sleeps between polls, and checks for a hang itself.

Invariant: as long as the core keeps waiting for or polling a signal that hasn't fired, the devices are
checked for a hang every few seconds, however short each call is. The caller's thread never stays in the
driver for longer than SPIN.

On drivers whose device status doesn't show a hang, the check is a *probe*: one long wait on another thread.
"""

cimport cython
from libc.stdint cimport uint64_t
from posix.unistd cimport usleep

from l0py.backends cimport _process as process
from l0py.backends._interface cimport NativeContext
from l0py.backends.level_zero._background cimport Call, Workers, now
from l0py.backends.level_zero._calls cimport device_handle, means_lost, ok, ready
from l0py.raw cimport capi as ze

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from collections.abc import Sequence

    from l0py.backends._device import NativeDevice

cdef enum:  # Nanoseconds.
    SPIN = 10_000_000
    LONGEST_NAP = 1_000_000
    CHECK_EVERY = 1_000_000_000
    PROBE = 600_000_000
    REST_AFTER_PROBE = 2_000_000_000  # A probe takes a whole core.

cdef enum:
    NAPS_PER_WAIT = 64  # A sleep lasts 1/64 of the time waited so far, which bounds the delay that it adds.

cdef Workers probes = Workers(4)


cdef ze.ze_result_t block(Wait wait, uint64_t nanoseconds) noexcept nogil:
    cdef uint64_t start = now(), spent, nap
    cdef uint64_t spin = SPIN - wait.blocked if wait.blocked < SPIN else 0
    cdef ze.ze_result_t result = wait.synchronize(wait.handle, min(spin, nanoseconds))
    while result == ze.ZE_RESULT_NOT_READY:
        spent = now() - start
        if spent >= nanoseconds:
            break
        nap = min((wait.blocked + spent) // NAPS_PER_WAIT, <uint64_t>LONGEST_NAP, nanoseconds - spent)
        usleep(nap // 1000)
        result = wait.synchronize(wait.handle, 0)
    return result


@cython.final
@cython.no_gc
cdef class Waiter:
    """Waits for one context's fences and events.

    Work can depend on any of the context's devices, so all of them are checked for a hang.
    """

    def __init__(self, NativeContext context, devices: Sequence[NativeDevice]) -> None:
        self.context, self.devices = context, tuple(devices)
        self.status_sees_hangs = devices[0].traits.status_sees_hangs

    cdef bint wait(self, Wait* wait, uint64_t nanoseconds) except -1:
        cdef ze.ze_result_t result
        cdef uint64_t start
        cdef Wait so_far
        if nanoseconds:
            start, so_far = now(), wait[0]
            with nogil:
                result = block(so_far, nanoseconds)
            wait.blocked += now() - start
        else:
            result = wait.synchronize(wait.handle, 0)
        if not ready(self.context, result, wait.name):
            self.look_for_hang(wait)
            return False
        wait.blocked = wait.check_at = 0
        return True

    cdef int look_for_hang(self, Wait* wait) except -1:
        cdef ze.ze_result_t result
        cdef uint64_t time = now()
        cdef Call probe = self.probe
        if probe is not None and probe.wait(0):
            if self.probe is probe:  # Another thread may have started the next one meanwhile.
                self.probe, self.probed = None, NULL
            if means_lost(probe.job.result):
                ok(self.context, probe.job.result, wait.name)
        if not wait.check_at:
            wait.check_at = time + CHECK_EVERY
        if time < wait.check_at:
            return 0
        if self.status_sees_hangs:
            wait.check_at = time + CHECK_EVERY
            for device in self.devices:
                result = ze.zeDeviceGetStatus(device_handle(device))
                if means_lost(result):
                    ok(self.context, result, "zeDeviceGetStatus")
            return 0
        probes.collect()
        if self.probe is None and not process.leaking:
            wait.check_at = time + PROBE + REST_AFTER_PROBE
            self.probe, self.probed = probes.start(wait.synchronize, wait.handle, PROBE, None), wait
        return 0

    cdef int end_probe(self) except -1:
        """Wait for the probe, which ends when the signal fires or after PROBE nanoseconds."""
        cdef Call probe = self.probe
        while not process.forked and not probe.wait(now() + PROBE):
            pass
        if self.probe is probe:
            self.probe, self.probed = None, NULL
        return 0
