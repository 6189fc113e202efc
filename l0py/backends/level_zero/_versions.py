"""The table of which API version, or which build of Intel's GPU driver, each feature needs.

All version comparisons of the back end are here. Numbers such as 23.48 are releases of Intel's driver.
"""

from typing import NamedTuple

_BUILD_ZERO = 0x01030000  # Intel's GPU driver reports this plus its build as its version.
NEWEST_API = 1 << 16 | 0xFFFF  # An API version high enough for every row of the table.


class Since(NamedTuple):
    """The first version that has a feature. An API version is given by its minor part, so 7 means 1.7."""

    api: int
    """The first API version in which the feature works, on any driver."""
    build: int | None = None
    """The first build of Intel's GPU driver in which it works. That driver's API version lags by years."""
    intel_api: int | None = None
    """For Intel's GPU driver, an API version that implies such a build. Packagers can leave the build at 0.
    """


class DriverTraits:
    """What a device's driver can do. Each answer is a plain attribute, so reading one runs no Python code."""

    def __init__(self, api_version: int, driver_version: int, *, intel_gpu: bool) -> None:
        def reached(since: Since) -> bool:
            if intel_gpu and since.build and driver_version - _BUILD_ZERO >= since.build:
                return True
            minor = since.intel_api if intel_gpu and since.intel_api else since.api
            return api_version >= 1 << 16 | minor

        # The build of Intel's GPU driver, which ocloc shares. It is 0 for any other driver.
        self.build = max(0, driver_version - _BUILD_ZERO) if intel_gpu else 0
        # zesInit exists, and sysman has handles of its own, separate from the core API's (23.09).
        self.sysman = reached(Since(api=5, build=25812))
        # zeCommandListHostSynchronize (23.22). From 23.48, an immediate list's printf output waits for it.
        self.list_synchronize = reached(Since(api=6, build=26516, intel_api=5))
        # zeDeviceGetStatus checks every engine for a hang (23.30).
        self.status_sees_hangs = reached(Since(api=5, build=26918))
        # Earlier drivers accept the in-order flags and ignore them (23.30 and 23.35).
        self.in_order_immediate_lists = reached(Since(api=7, build=26918, intel_api=5))
        self.in_order_recorded_lists = reached(Since(api=7, build=27191, intel_api=5))
        # The advice to prefer system memory (23.35).
        self.prefer_system = reached(Since(api=7, build=27191, intel_api=5))
        # An in-order immediate list turns the events that it signals into counter-based ones (23.48).
        self.counter_based_events = reached(Since(api=7, build=27912, intel_api=5))
        # zeCommandListHostSynchronize on an in-order list flushes the device's cache if the last command
        # didn't. The driver's source of late 2023 does so. The first release that did isn't known, so this
        # assumes 23.48.
        self.in_order_synchronize_flushes = reached(Since(api=7, build=27912, intel_api=5))
        # The extension for mutable lists, where the driver lists it (25.27).
        self.mutable_lists = reached(Since(api=9, build=34303, intel_api=13))
        # zeDriverGetDefaultContext (25.44). The loader doesn't check that an older driver has it.
        self.default_context = reached(Since(api=14, build=36015))
        # A region copy pins all of an array that it spans, the gaps between its rows included (26.14).
        self.pins_region_gaps = reached(Since(api=15))
        # On a copy engine, a copy between an image and memory starts at the given pointer. Faulty drivers
        # start at the base of its allocation: the source of mid-2025 does, and 26.27 doesn't.
        self.image_copy_offsets = not intel_gpu or reached(Since(api=15))
        # On a copy engine, an image copy honours its wait events. The driver's source of 2024 ignores them,
        # and that of mid-2025 doesn't. The release with the fix isn't known, so this assumes 25.40.
        self.image_copy_waits = not intel_gpu or reached(Since(api=13))
        # An immediate list can reserve too little heap for a kernel with images, and abort. That was seen
        # in 26.27. Which release began it isn't known, so this covers all from 25.40.
        self.short_image_heaps = intel_gpu and reached(Since(api=13))

        # The remaining traits are False where the driver has a bug of release 22.43, whose build is 24595.
        # The releases that fixed them aren't known. 22.43's compiler aborts on current ESIMD modules. Any
        # later one is allowed to try.
        self.esimd = intel_gpu and reached(Since(api=4, build=24596))
        # 22.43 drops a kernel that takes a struct without the ByVal attribute.
        self.bare_structs = not intel_gpu or reached(Since(api=4, build=24596))
        # On a discrete GPU, 22.43 hangs when an indirect launch has its group counts in shared memory.
        self.counts_in_shared_memory = not intel_gpu or reached(Since(api=4))
        # On a copy engine, 22.43 starts a region copy at the allocation's base, ignoring the pointer's
        # offset.
        self.region_offsets = not intel_gpu or reached(Since(api=4))
