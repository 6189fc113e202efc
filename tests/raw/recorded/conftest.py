import os

import pytest
from raw.recording_driver import Driver


@pytest.fixture(scope="session")
def started_driver():
    from l0py.raw import ze, zes

    driver = Driver(os.environ["ZE_ENABLE_ALT_DRIVERS"])
    driver.init_flags = []
    driver.handlers["zeInit"] = lambda flags: driver.init_flags.append(flags.value)
    ze.zeInit(ze.ZE_INIT_FLAG_GPU_ONLY | ze.ZE_INIT_FLAG_VPU_ONLY)
    zes.zesInit(0)
    return driver


@pytest.fixture
def recorder(started_driver):
    started_driver.reset()
    yield started_driver
    for failure in started_driver.failures:
        raise failure
