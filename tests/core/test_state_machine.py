"""Creates, records, submits, closes, drops and collects objects in any order, against a NumPy model."""

import gc
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, precondition, rule, run_state_machine_as_test
from safety import COUNTS_OBJECTS, in_child, live_objects
from support import kernel_path

import l0py

N = 16
PATIENCE = 60
KINDS = ("buffers", "kernels", "bound", "immediate", "recorded", "queues", "events", "fences", "views")
picks = st.integers(0, 11)
commands = st.tuples(
    st.sampled_from(["fill", "add", "bound", "copy", "upload", "download"]), picks, picks, st.integers(1, 99)
)
can_create = precondition(lambda self: not self.ctx.closed)


class Program(RuleBasedStateMachine):
    """Each submission follows the one before it: on the same stream, through an event, or by a host wait.

    Each ends by counting up `ticks`, so the host can wait for it while holding nothing else that it uses.
    """

    def __init__(self):
        super().__init__()
        self.live_before = COUNTS_OBJECTS and live_objects()
        self.ctx = l0py.Context()
        self.module = self.ctx.load_module(kernel_path("arguments"))
        self.ticks, self.submitted = self.ctx.from_numpy(np.zeros(1, np.int32)), 0
        self.tick = self.module.kernel("add").bind(self.ticks, 1, global_size=1)
        self.own = {kind: [] for kind in KINDS}
        self.last_stream = self.last_event = self.gate = None
        self.downloads = {}
        for kind in KINDS[:7] * 2:
            self.create(kind, 0)

    def pick(self, kind, index):
        return self.own[kind][index % len(self.own[kind])] if self.own[kind] else None

    def keep(self, kind, item, **details):
        self.own[kind].append(SimpleNamespace(item=item, name=object(), **details))

    @can_create
    @rule(kind=st.sampled_from(KINDS[:7]), index=picks)
    def create(self, kind, index):
        ctx, buffer, kernel = self.ctx, self.pick("buffers", index), self.pick("kernels", index)
        if kind == "buffers":
            model = np.arange(N, dtype=np.int32) * index
            self.keep(kind, ctx.from_numpy(model, ("device", "host", "shared")[index % 3]), model=model)
        elif kind == "kernels":
            self.keep(kind, self.module.kernel("add"))
        elif kind == "bound":
            if buffer and kernel:
                self.keep(kind, kernel.item.bind(buffer.item, 7, global_size=N), model=buffer.model)
        elif kind == "recorded":
            self.keep(kind, ctx.command_list(), effects=[], sealed=False)
        elif kind == "events":
            self.keep(kind, ctx.event(), used=False)
        else:
            self.keep(kind, ctx.queue() if kind == "queues" else ctx.immediate_list())

    @rule(index=picks)
    def share(self, index):
        if buffer := self.pick("buffers", index):
            self.keep("buffers", buffer.item[:], model=buffer.model)
            if buffer.item.kind != "device":
                self.keep("views", np.asarray(buffer.item), model=buffer.model)

    def append(self, to, command):
        """Appends the command if its operands exist, and returns what it does to the model."""
        name, first, second, value = command
        dst, src = self.pick("buffers", first), self.pick("buffers", second)
        kernel, bound = self.pick("kernels", second), self.pick("bound", first)
        if name == "bound" and bound:
            to.launch(bound.item)
            return lambda model=bound.model: np.add(model, 7, out=model)
        if not dst:
            return lambda: None
        model = dst.model
        if name == "add" and kernel:
            to.launch(kernel.item, dst.item, value, global_size=N)
            return lambda: np.add(model, value, out=model)
        if name == "copy" and src.model is not model:
            to.copy(dst.item[: N // 2], src.item[N // 2 :])
            return lambda source=src.model: np.copyto(model[: N // 2], source[N // 2 :])
        if name == "upload":
            to.copy(dst.item, np.full(N, value, np.int32))
            return lambda: model.fill(value)
        if name == "download":
            array, downloads = np.zeros(N, np.int32), self.downloads
            to.copy(array, dst.item)
            return lambda: downloads.update({id(array): (array, model.copy())})
        to.fill(dst.item[value % N :], value)
        return lambda: model[value % N :].fill(value)

    def open_gate(self):
        if self.gate:
            self.gate.signal()
            self.gate = None

    def order(self, stream, event_index, gated):
        """The events that a submission to the stream waits for, and the one that it signals."""
        event = None if event_index is None else self.pick("events", event_index)
        wait = [self.last_event.item] if self.last_event else []
        if event is self.last_event:
            event = None
        if not wait and stream.name is not self.last_stream:
            self.check()
        if event and event.used:
            self.open_gate()  # Signalling it again waits for its last users.
        if gated and not self.gate and not self.ctx.closed:
            self.gate = self.ctx.event()
            wait.append(self.gate)
        if event:
            event.used = True
        self.last_stream, self.last_event = stream.name, event
        self.submitted += 1
        return wait, event and event.item

    @rule(index=picks, batch=st.lists(commands, max_size=3), event=st.none() | picks, gated=st.booleans())
    def submit(self, index, batch, event, gated):
        if stream := self.pick("immediate", index):
            if self.submitted % 4 == 0:
                self.open_gate()
            wait, signal = self.order(stream, event, gated)
            stream.item.wait(wait)
            for command in batch:
                self.append(stream.item, command)()
            stream.item.launch(self.tick, signal=signal)

    @rule(index=picks, batch=st.lists(commands, min_size=1, max_size=3))
    def record(self, index, batch):
        if recorded := self.pick("recorded", index):
            if recorded.sealed:
                self.check()
                recorded.item.reset()
                recorded.effects, recorded.sealed = [], False
            recorded.effects += [self.append(recorded.item, command) for command in batch]

    @can_create
    @rule(index=picks, which=picks, event=st.none() | picks, gated=st.booleans())
    def execute(self, index, which, event, gated):
        queue, recorded = self.pick("queues", index), self.pick("recorded", which)
        if queue and recorded:
            if recorded.sealed:
                self.open_gate()  # Executing it again waits for its last run.
            wait, signal = self.order(queue, event, gated)
            before, after = self.ctx.command_list(), self.ctx.command_list()
            before.wait(wait)
            after.launch(self.tick, signal=signal)
            self.keep("fences", queue.item.execute(before, recorded.item, after, timeout=PATIENCE))
            recorded.sealed = True
            for effect in recorded.effects:
                effect()

    @rule(kind=st.sampled_from(KINDS), index=picks, how=st.sampled_from(["close", "drop", "cycle"]))
    def release(self, kind, index, how):
        if entry := self.pick(kind, index):
            self.own[kind] = [other for other in self.own[kind] if other is not entry]
            if entry is self.last_event:
                self.last_event = None
            if how == "cycle":
                entry.itself = entry
            elif how == "close" and kind != "views":
                entry.item.close()

    @precondition(lambda self: self.submitted > 5)
    @rule()
    def close_the_parents(self):
        self.module.close()
        self.ctx.close()

    @rule()
    def collect(self):
        gc.collect()

    @rule(index=picks)
    def read(self, index):
        if buffer := self.pick("buffers", index):
            self.open_gate()
            np.testing.assert_array_equal(buffer.item.numpy(PATIENCE), buffer.model)

    def check(self):
        self.open_gate()
        if self.last_event:
            self.last_event.item.wait(PATIENCE)
        else:
            assert self.ticks.numpy(PATIENCE)[0] == self.submitted
        for actual, model in [*self.downloads.values(), *((v.item, v.model) for v in self.own["views"])]:
            np.testing.assert_array_equal(actual, model)

    def teardown(self):
        self.check()
        for index in range(len(self.own["buffers"])):
            self.read(index)
        for fence in self.own["fences"]:
            fence.item.wait(PATIENCE)
        assert self.ticks.numpy(PATIENCE)[0] == self.submitted
        fence = None
        self.own = self.ctx = self.module = self.ticks = self.tick = self.last_event = None
        if COUNTS_OBJECTS:
            assert live_objects() == self.live_before


@pytest.mark.executes
@in_child
def test_any_order_of_use_and_release_matches_numpy_and_leaks_nothing():
    l0py.device()
    gc.freeze()  # So that the many collections are quick.
    run_state_machine_as_test(
        Program,
        settings=settings(
            max_examples=25,
            stateful_step_count=60,
            derandomize=True,
            database=None,
            deadline=None,
            suppress_health_check=list(HealthCheck),
        ),
    )
