import pickle

import pytest
from support import run_child

import l0py

NO_OPENCL = """
import importlib.metadata, l0py
importlib.metadata.distributions = lambda **_: iter(())  # As without the `cpu` extra.
try:
    l0py.device()
except l0py.DeviceNotFoundError as error:
    print(error)
"""


def test_a_selector_narrows_by_back_end_type_and_index(device):
    backend, type_ = device.backend, device.type
    assert device.selector == f"{backend}:{type_}:0"
    for selector in (backend, f"{backend}:0", f"{backend}:{type_}", device.selector, f" {backend.upper()} "):
        assert l0py.device(selector) is device
    assert l0py.devices(device.selector) == [device]
    assert l0py.devices(f"{backend}:fpga") == []


def test_an_explicit_selector_never_falls_back(device):
    with pytest.raises(l0py.DeviceNotFoundError, match=f"'{device.backend}:99'") as error:
        l0py.device(f"{device.backend}:99")
    assert device.name in str(error.value)


def test_the_variable_supplies_the_default(device, monkeypatch):
    monkeypatch.setenv("L0PY_DEVICE", f"{device.backend}:fpga")
    with pytest.raises(l0py.DeviceNotFoundError, match="L0PY_DEVICE="):
        l0py.device()
    assert l0py.device(device.selector) is device


@pytest.mark.parametrize("selector", ["cuda", "gpu", "opencl:0:cpu", "level_zero:-1", "", 0])
def test_a_malformed_selector_shows_the_form(selector):
    with pytest.raises(l0py.ArgumentError, match=r"backend\[:type\]\[:index\]"):
        l0py.device(selector)


@pytest.mark.stack("intel", "cpu-driver", "hardware")
def test_level_zero_comes_first_and_then_opencl_is_not_even_loaded():
    code = """
        import sys, l0py
        print(l0py.device().backend, "pyopencl" in sys.modules, [d.backend for d in l0py.devices()][:2])
        """
    assert run_child(code, env={"L0PY_DEVICE": None}).stdout == "level_zero False ['level_zero', 'opencl']\n"


@pytest.mark.stack("opencl")
def test_with_no_device_the_error_says_what_was_looked_for(tmp_path):
    hidden = {"L0PY_DEVICE": None, "OCL_ICD_FILENAMES": None, "OCL_ICD_VENDORS": tmp_path}
    # A broken file of that name hides the loader, should the machine have one.
    (tmp_path / "libze_loader.so.1").write_text("not a library")
    message = run_child(NO_OPENCL, env={**hidden, "LD_LIBRARY_PATH": tmp_path}).stdout
    for part in ("libze_loader.so.1", "libze1", "compute runtime", "pip install intel-opencl-rt"):
        assert part in message


def test_a_device_can_be_sent_to_another_process(device):
    assert pickle.loads(pickle.dumps(device)) is device
