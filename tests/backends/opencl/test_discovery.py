import json
import os
from importlib import metadata

import pytest
from support import run_child

LIST = """
    import json, os, subprocess, l0py
    versions = [device.driver_version for device in l0py.devices("opencl")]
    inherited = subprocess.check_output(["sh", "-c", "echo ${OCL_ICD_FILENAMES-unset}"], text=True)
    print(json.dumps([versions, os.environ.get("OCL_ICD_FILENAMES"), inherited.strip()]))
"""


def listing(env=None):
    return json.loads(run_child(LIST, env).stdout)


@pytest.fixture
def runtime():
    (file,) = [file for file in metadata.files("intel-opencl-rt") if file.name == "libintelocl.so"]
    return str(file.locate())


@pytest.mark.stack("opencl")
def test_the_extras_runtime_is_found_and_the_environment_is_left_alone():
    versions, variable, inherited = listing({"OCL_ICD_FILENAMES": None})
    assert (len(versions), variable, inherited) == (1, None, "unset")


@pytest.mark.stack("opencl")
def test_a_runtime_that_is_registered_in_every_way_is_listed_once(runtime, tmp_path):
    (tmp_path / "intel.icd").write_text(runtime + "\n")
    versions, variable, inherited = listing({"OCL_ICD_FILENAMES": runtime, "OCL_ICD_VENDORS": tmp_path})
    assert (len(versions), variable, inherited) == (1, runtime, runtime)


@pytest.mark.stack("pocl")
def test_a_runtime_that_the_user_named_comes_first(device):
    assert "cl_pocl_svm_rect" in device.extensions


@pytest.mark.stack("pocl")
def test_the_systems_runtimes_are_kept(device, tmp_path):
    (tmp_path / "pocl.icd").write_text(os.environ["OCL_ICD_FILENAMES"] + "\n")
    versions, *_ = listing({"OCL_ICD_FILENAMES": None, "OCL_ICD_VENDORS": tmp_path})
    assert device.driver_version in versions


@pytest.mark.stack("opencl")
def test_without_a_runtime_the_error_names_the_extra():
    code = """
        import l0py
        from l0py.backends.opencl import _discovery
        _discovery.find_library = lambda name: None
        l0py.device("opencl")
    """
    errors = run_child(code, check=False).stderr
    assert "DeviceNotFoundError" in errors
    assert "pip install intel-opencl-rt" in errors


@pytest.mark.stack("opencl")
def test_after_pyopencl_has_started_the_loader_the_error_gives_the_remedy(runtime):
    code = """
        import contextlib, l0py, pyopencl
        with contextlib.suppress(pyopencl.Error):
            pyopencl.get_platforms()
        l0py.device("opencl")
    """
    assert "that path must be in OCL_ICD_FILENAMES" in run_child(code, check=False).stderr
