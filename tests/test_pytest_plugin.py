"""The plugin as a user's suite meets it, in a pytest process of its own."""

import tomllib

import pytest
from support import ROOT

import l0py

TWO_GPUS = {"CreateMultipleRootDevices": "2"}


@pytest.fixture
def run(pytester, monkeypatch):
    def run(source, *options, **variables):
        for name, value in variables.items():
            monkeypatch.setenv(name, value)
        pytester.makepyfile(test_user=source)
        plugin = ("-p", "l0py.pytest_plugin", "--strict-markers")
        return pytester.runpytest_subprocess(*plugin, "-v", "-rs", *options, timeout=120)

    return run


def test_the_entry_point_has_the_modules_name_so_that_loading_it_by_hand_too_is_harmless():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    assert project["entry-points"]["pytest11"] == {"l0py.pytest_plugin": "l0py.pytest_plugin"}


@pytest.mark.stack("intel")
def test_without_a_selector_a_test_runs_on_every_device(run):
    result = run("def test_it(device): assert device.name", L0PY_DEVICE="", **TWO_GPUS)
    result.assert_outcomes(passed=3)
    result.stdout.fnmatch_lines(
        ["*level_zero:gpu:0* PASSED*", "*level_zero:gpu:1* PASSED*", "*opencl:cpu* PASSED*"]
    )


@pytest.mark.stack("intel")
def test_the_variable_selects_devices(run):
    run("def test_it(device): assert device.backend == 'level_zero'", **TWO_GPUS).assert_outcomes(passed=2)


@pytest.mark.stack("intel")
def test_the_option_overrides_the_variable_for_the_code_under_test_too(run):
    source = """
        import l0py
        def test_it(device):
            assert device.backend == l0py.device().backend == "opencl"
    """
    run(source, "--l0py-device", "opencl:cpu").assert_outcomes(passed=1)


@pytest.mark.stack("intel")
def test_a_requirement_is_judged_for_each_device(run, device):
    feature = min(device.features ^ l0py.device("opencl:cpu").features)
    source = f"""
        import pytest
        @pytest.mark.l0py_requires({feature!r})
        def test_it(device): assert {feature!r} in device.features
    """
    result = run(source, L0PY_DEVICE="")
    result.assert_outcomes(passed=1, skipped=1)
    result.stdout.fnmatch_lines([f"SKIPPED*lacks {feature}"])


@pytest.mark.stack("opencl")
def test_the_marker_works_without_the_fixture_and_refuses_an_unknown_feature(run, device):
    source = f"""
        import pytest
        @pytest.mark.l0py_requires({min(device.features)!r})
        def test_present(): pass
        @pytest.mark.l0py_requires({min(set(l0py.FEATURES) - device.features)!r})
        def test_absent(): pass
        @pytest.mark.l0py_requires("imgaes")
        def test_misspelt(): pass
    """
    result = run(source)
    result.assert_outcomes(passed=1, skipped=1, errors=1)
    result.stdout.fnmatch_lines(["*no feature is named 'imgaes'. Known:*images*"])


@pytest.mark.stack("opencl")
@pytest.mark.parametrize("selector", ["opencl:cpu:99", "vulkan"])
def test_a_selector_that_matches_nothing_fails_the_tests_that_need_a_device(run, selector):
    result = run("def test_it(device): pass\ndef test_other(): pass", "--l0py-device", selector)
    result.assert_outcomes(passed=1, errors=1)
    assert selector in result.stdout.str()


@pytest.mark.stack("opencl")
def test_with_no_selector_and_no_device_tests_are_skipped_with_the_reason(run):
    source = """
        import pyopencl
        pyopencl.get_platforms = list  # The `cpu` extra is installed here.
        def test_it(device): pass
    """
    result = run(source, L0PY_DEVICE="", ZE_ENABLE_ALT_DRIVERS="/dev/null")
    result.assert_outcomes(skipped=1)
    assert "Level Zero" in result.stdout.str()


@pytest.mark.stack("intel")
def test_a_suite_with_its_own_idea_of_device_is_left_alone_and_loads_no_driver(run):
    source = """
        import sys, pytest
        @pytest.mark.parametrize("device", ["cpu", "cuda"])
        def test_parameter(device): assert device in ("cpu", "cuda")
        class TestOwn:
            @pytest.fixture
            def device(self): return "own"
            def test_fixture(self, device): assert device == "own"
        def test_no_driver():
            assert "pyopencl" not in sys.modules
            assert "libze_" not in open("/proc/self/maps").read()
    """
    run(source, **TWO_GPUS).assert_outcomes(passed=4)
