"""Estimates how well work-groups fill an Xe core. Each sub-group occupies one hardware thread."""

from typing import Literal

from l0py._errors import UnsupportedError
from l0py.properties import ComputeProperties, KernelProperties, Occupancy, Recommended, Topology


def recommend(topology: Topology, limits: ComputeProperties) -> Recommended:
    """Choose the largest power-of-two work-group that needs no more threads than an Xe core has."""
    sizes, most = limits.sub_group_sizes, limits.max_group_size
    threads = topology.threads_per_xe_core
    fitting = [size for size in sizes if threads and size * threads <= most]
    if threads and fitting:
        return Recommended(sub_group_size=fitting[-1], group_size=_power_of_two(fitting[-1] * threads))
    if threads:
        return Recommended(sub_group_size=min(sizes, default=None), group_size=_power_of_two(most))
    # With no topology to go by, these sizes suit most devices.
    nearest = min(sizes, key=lambda size: abs(size - 16), default=None)
    return Recommended(sub_group_size=nearest, group_size=_power_of_two(min(most, 256)))


def estimate(
    device_name: str,
    topology: Topology,
    limits: ComputeProperties,
    kernel: KernelProperties,
    group_size: int,
    groups: int | None,
    local_memory: int,
) -> Occupancy:
    threads, cores, lanes = (topology.threads_per_xe_core, topology.xe_cores, kernel.sub_group_size)
    if not (threads and cores and lanes):
        raise UnsupportedError(f"{device_name} doesn't report the topology that an occupancy estimate needs.")
    threads_per_group = -(-group_size // lanes)
    # The threads of a vector engine share one register file, so a kernel with more registers per thread gets
    # fewer threads.
    fitting = (kernel.threads_per_vector_engine or 0) * (topology.vector_engines_per_xe_core or 0) or threads
    resident = max(1, fitting // threads_per_group)
    limit: Literal["threads", "group size", "local memory", "registers"]
    limit = "registers" if fitting < threads else "threads"
    if resident * group_size < fitting * lanes:
        limit = "group size"
    # Drivers report only the local memory that one work-group may use. Assume that a core has just that much,
    # which is a lower bound.
    local_memory += kernel.local_memory_size
    if local_memory and limits.local_memory_size // local_memory < resident:
        resident, limit = max(1, limits.local_memory_size // local_memory), "local memory"
    return Occupancy(
        fraction=min(1.0, resident * group_size / (threads * lanes)),
        limit=limit,
        threads_per_group=threads_per_group,
        groups_per_xe_core=resident,
        waves=None if groups is None else groups / (resident * cores),
    )


def _power_of_two(number: int) -> int:
    return 1 << number.bit_length() - 1
