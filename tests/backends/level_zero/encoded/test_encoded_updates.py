"""Intel's driver changes an encoded launch where the product can, and elsewhere l0py records it again."""

import itertools

import pytest
from backends.level_zero.command_buffers import is_ordered, steps
from support import STACK

import l0py

pytestmark = [pytest.mark.every_product, pytest.mark.stack("intel", "intel-2022")]

PRODUCT = STACK.removeprefix("intel:")
CHANGES_ARGUMENTS = PRODUCT in ("pvc", "bmg-g21", "lnl-m", "nvl-p")
CHANGES_SIZES = CHANGES_ARGUMENTS or PRODUCT in ("acm-g10", "mtl-h")

# Group counts and amounts that no other command has.
numbers = itertools.count(0xD0001)


class Executed:
    """A list of three launches that has run, with the node of the middle one."""

    def __init__(self, ctx, capture):
        self.commands, self.queue, self.marker = ctx.command_list(mutable=True), ctx.queue(), next(numbers)
        self.first = capture.mark(self.commands)
        self.node = self.commands.launch(capture.kernel, capture.buffer, 1, groups=self.marker, group_size=1)
        self.last = capture.mark(self.commands)
        self.execute()

    def execute(self):
        self.queue.execute(self.commands).wait()


def test_a_new_group_count_is_written_over_the_old_one(ctx, capture):
    run = Executed(ctx, capture)
    place = capture.places(run.marker)
    assert place
    for marker in next(numbers), run.marker:
        run.node.update(groups=marker)
        if CHANGES_SIZES:
            assert capture.places(marker) == place
        elif marker != run.marker:  # A list is recorded again only when it is executed.
            assert not capture.places(marker)
        run.execute()
        path = capture.path(run.first, run.last)
        assert [command.marker for command in path if command.kind == "work"] == [run.first, marker, run.last]
        assert all(is_ordered(step) for step in steps(path))


def test_new_arguments_are_written_only_where_the_flags_allow(ctx, capture):
    # A small number can turn up anywhere in the driver's memory, as two fields of 16 bits.
    run, amount = Executed(ctx, capture), 0x4D5A0000 + next(numbers)
    data = capture.buffer[0x1234:]
    run.node.update({"data": data, "amount": amount})
    assert capture.has_word(amount) == CHANGES_ARGUMENTS
    if CHANGES_ARGUMENTS:
        assert capture.has_word(data.address & 0xFFFFFFFF)
    run.execute()
    assert capture.has_word(amount)
    assert run.marker in [command.marker for command in capture.path(run.first, run.last)]


@pytest.mark.stack("intel:bmg-g21")
def test_a_kernel_that_a_mutable_list_of_the_driver_refuses_is_recorded_on_a_plain_one(ctx, capture):
    # A function that stays a call gets its ids through implicit arguments.
    code = l0py.compile_source("""
        __attribute__((noinline)) int f(int n) { return n < 2 ? get_local_id(0) : 3 * f(n - 1) + f(n - 2); }
        kernel void recurse(global int* out, int n) { *out = f(n); }
    """)
    commands, queue, marker = ctx.command_list(mutable=True), ctx.queue(), next(numbers)
    first = capture.mark(commands)
    node = commands.launch(ctx.load_module(code).kernel("recurse"), capture.buffer, 1, groups=1, group_size=1)
    queue.execute(commands).wait()
    node.update(groups=marker)
    assert not capture.places(marker)
    queue.execute(commands).wait()
    assert is_ordered(capture.path(first, marker))
