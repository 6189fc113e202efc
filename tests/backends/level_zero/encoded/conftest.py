import pytest
from backends.level_zero.command_buffers import Capture

import l0py


@pytest.fixture(scope="module")
def ctx(device):
    """One for all the tests of a file, so that the driver reuses the command buffers that have been found."""
    with l0py.Context(device) as context:
        yield context


@pytest.fixture(scope="module")
def capture(ctx):
    capture = Capture(ctx)
    yield capture
    capture.close()
