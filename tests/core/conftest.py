import functools

import pytest
from support import kernel_path


@pytest.fixture
def kernels(ctx):
    """Gives a kernel of tests/kernels/arguments.cl by name."""
    return functools.cache(ctx.load_module(kernel_path("arguments")).kernel)


@pytest.fixture
def saxpy(ctx):
    return ctx.load_module(kernel_path("saxpy")).kernel("saxpy")


@pytest.fixture
def now(ctx):
    """An immediate list, which has finished when the test ends."""
    with ctx.immediate_list() as commands:
        yield commands
        commands.synchronize(timeout=30)


@pytest.fixture(params=["recorded", "immediate"])
def run(request, ctx):
    """`with run() as commands:` gives either kind of list, and ends when its commands have finished."""

    class Run:
        def __init__(self, in_order=True, **placement):
            self.placement = placement
            make = ctx.command_list if request.param == "recorded" else ctx.immediate_list
            self.commands = make(in_order=in_order, **placement)

        def __enter__(self):
            return self.commands

        def __exit__(self, *exception):
            if request.param == "recorded":
                ctx.queue(**self.placement).execute(self.commands).wait(timeout=60)
            else:
                self.commands.synchronize(timeout=60)

    return Run
