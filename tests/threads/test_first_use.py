"""The GIL stays off, and threads that are the first to use something all get the same one."""

import os
import re
import sys
import tempfile
from importlib import import_module
from pathlib import Path

import numpy as np
import pytest
from races import THREADS, rounds, together
from safety import in_child, kernel
from support import expect, kernel_path, run_child

import l0py
from l0py.core.device._device import native_device, new_device


@pytest.mark.stack("cpu-driver", "intel", "hardware")
@in_child
def test_the_gil_stays_off_on_level_zero():
    ctx = l0py.Context()
    data, commands = ctx.zeros(4, np.int32), ctx.immediate_list()
    commands.launch(kernel(ctx, "add"), data, 1, global_size=4)
    expect(data, 1)
    package = Path(l0py.__file__).parent
    for source in package.rglob("*.pyx"):
        if source.parent.name != "opencl":
            import_module(".".join(source.relative_to(package.parent).with_suffix("").parts))
    for name in *(f"l0py.{name}" for name in ("cli", "raw.ze")), "ml_dtypes", "PIL.Image", "pycxxfilt":
        import_module(name)
    assert all(getattr(l0py, name) for name in l0py.__all__)
    assert "PYTHON_GIL" not in os.environ
    assert not sys._is_gil_enabled()


@pytest.mark.stack("opencl")
def test_on_opencl_it_is_pyopencl_that_turns_the_gil_on():
    """The manual says so. Once PyOpenCL runs without the GIL, this fails and the manual has to change."""
    warnings = run_child("import l0py; l0py.Context().zeros(1, 'int32')", {"PYTHONWARNINGS": None}).stderr
    assert re.findall(r"has been enabled to load module '(.*?)'", warnings) == ["pyopencl._cl"]


@in_child
def test_threads_start_the_driver_and_fill_an_empty_cache_at_once():
    def work(index):
        device = l0py.device()
        ctx = l0py.Context(device)
        data, commands = ctx.from_numpy(np.full(8, index, np.int32)), ctx.immediate_list()
        for _ in range(3):
            commands.launch(ctx.load_module(kernel_path("atomics")).kernel("count"), data, global_size=8)
        expect(data[:1], index + 24)
        return device, device.sub_devices, l0py.trace, l0py.tune

    with tempfile.TemporaryDirectory() as os.environ["L0PY_CACHE_DIR"]:
        assert len(set(together(work))) == 1
        assert not list(Path(os.environ["L0PY_CACHE_DIR"]).glob("partial-*"))


def test_threads_get_one_object_for_each_sub_device(device, monkeypatch):
    native = native_device(device)
    monkeypatch.setattr(native, "sub_devices", lambda: [native for _ in range(50)])
    for _ in rounds(30):
        root = new_device(native, device.backend, device.selector)
        assert set(together(lambda index, root=root: root.sub_devices)) == {root.sub_devices}


def test_threads_make_the_first_calls_on_a_new_context_at_once(device):
    for _ in rounds(10):
        ctx = l0py.Context(device)
        module = ctx.load_module(kernel_path("arguments"))

        def work(index, ctx=ctx, module=module):
            data, commands = ctx.from_numpy(np.full(8, index, np.int32)), ctx.immediate_list()
            commands.launch(module.kernel("add"), data, 1, global_size=8, signal=ctx.event())
            expect(data, index + 1)
            return repr(commands)

        assert len(set(together(work))) == THREADS  # Each list has a number of its own.
