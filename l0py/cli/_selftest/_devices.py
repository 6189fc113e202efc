"""Checks of several devices, or tiles, in one context."""

from collections.abc import Sequence
from itertools import permutations

import numpy as np

import l0py
from l0py.cli._selftest._common import SLOW, CheckRun, CheckSkippedError, advanced, expect, noise


def devices(run: CheckRun) -> str:
    found = [
        device
        for device in l0py.devices(run.device.backend)
        if device.driver_handle == run.device.driver_handle and "spirv" in device.features
    ]
    if len(found) < 2:
        raise CheckSkippedError("the driver has one device")
    return _cooperate(run, found, "device")


def tiles(run: CheckRun) -> str:
    if len(run.device.sub_devices) < 2:
        raise CheckSkippedError("the device has no sub-devices")
    return _cooperate(run, run.device.sub_devices, "tile")


def _cooperate(run: CheckRun, members: Sequence[l0py.Device], noun: str) -> str:
    """For each pair of devices, compute on one, and continue on the other after waiting for an event."""
    run.step(f"a context of {len(members)} {noun}s")
    ctx, direct = l0py.Context(members), 0
    runs = [CheckRun(ctx, run.tell, member) for member in members]
    for (i, first), (j, second) in permutations(enumerate(runs), 2):
        reaches = second.device.can_access(first.device)
        direct += reaches
        for route in ("host memory", "peer access") if reaches else ("host memory",):
            run.step(f"from {noun} {i} to {noun} {j} through {route}")
            values, done = noise(64), ctx.event()
            source, target = first.upload(values), second.upload(np.zeros_like(values))
            host = first.upload(noise(64), "host") if "host" in first.kinds else noise(64)
            with first.commands(wait=False) as commands:
                commands.launch(first.advance, source, SLOW, 1, global_size=64)
                commands.copy(host, source, signal=done)
            with second.commands() as commands:
                commands.copy(target, source if route == "peer access" else host, wait=done)
                commands.launch(second.advance, target, 1, 2, global_size=64)
            expect(target.numpy(), advanced(advanced(values, SLOW, 1), 1, 2))
    return (
        f"kernels, events and copies between {len(members)} {noun}s; {direct} direction(s) with peer access"
    )
