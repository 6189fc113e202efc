"""Results files. version_1/results.json was written on the `opencl` stack, and is never rewritten."""

import json
import os
import shutil
import signal
from pathlib import Path

import numpy as np
import pytest
from support import TESTS, kernel_path, run_child

import l0py
from l0py._tuning import _store
from l0py._tuning._source import KernelSource
from l0py._tuning._store import device_identity

pytestmark = pytest.mark.stack("opencl")
VERSION_1 = TESTS / "_tuning" / "version_1"
FILE = Path("results.json")
MODULE = kernel_path("tuning")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def tune(ctx):
    def run(data=None, n=64, module=MODULE, kernel="increment", **settings):
        defaults = {"global_size": 64, "group_sizes": [16, 32], "sub_group_sizes": [None], "repeats": 1}
        arguments = [np.zeros(64, np.int32) if data is None else data, *[n] * (kernel == "increment")]
        return l0py.tune(ctx, module, kernel, *arguments, results=FILE, **defaults | settings)

    return run


def stored_groups():
    return [trial["group_size"][0] for trial in json.loads(FILE.read_text())["trials"]]


def edit(change):
    document = json.loads(FILE.read_text())
    change(document)
    FILE.write_text(json.dumps(document))


def test_sweep_that_is_killed_halfway_resumes_and_repeats_no_finished_trial(ctx):
    program = """
import os, numpy as np, l0py

def verify(outputs, configuration):
    print(configuration.group_size[0], flush=True)
    if configuration.group_size[0] == {fatal}:
        os.kill(os.getpid(), 9)

l0py.tune(l0py.Context(), {module!r}, "increment", np.zeros(64, np.int32), 64, global_size=64, verify=verify,
          group_sizes=[2, 4, 8, 16], sub_group_sizes=[None], repeats=1, results="results.json", isolated=True)
"""
    killed = run_child(program.format(fatal=8, module=str(MODULE)), check=False)
    assert (killed.returncode, stored_groups()) == (-signal.SIGKILL, [2, 4])
    before = json.loads(FILE.read_text())["trials"]
    assert set(run_child(program.format(fatal=0, module=str(MODULE))).stdout.split()) == {"8", "16"}
    assert (stored_groups(), json.loads(FILE.read_text())["trials"][:2]) == ([2, 4, 8, 16], before)


def test_resumed_sweep_still_compares_with_its_first_configuration(tune):
    first = tune(kernel="small_groups_only", group_sizes=[32])
    tuning = tune(kernel="small_groups_only", group_sizes=[64, 32])
    assert (tuning.resumed, tuning.reference, tuning.best) == (1, first.reference, first.best)
    assert tuning.trials[1].status == "wrong"


def test_budget_counts_stored_trials_and_a_narrower_sweep_keeps_the_others(tune):
    sizes = {"group_sizes": [1, 2, 4, 8, 16]}
    assert [tune(max_trials=n, **sizes).resumed for n in (2, 2, 3)] == [0, 2, 2]
    assert len(tune(max_seconds=1e-9, **sizes).trials) == 3
    assert (len(tune(group_sizes=[64]).trials), len(stored_groups())) == (1, 4)


def test_value_that_is_listed_twice_is_not_tried_again(tune):
    assert [tune(group_sizes=[16], sweep={"per_item": [1, 1]}).resumed for _ in range(2)] == [0, 2]
    assert stored_groups() == [16, 16]


def test_trial_that_ran_out_of_time_is_tried_again_with_more(tune):
    tune()
    edit(lambda document: document["trials"][1].update(status="failed", times=[], timeout=50))
    assert [[t.status for t in tune(timeout=n).trials] for n in (50, 60)] == [["ok", "failed"], ["ok", "ok"]]
    assert stored_groups() == [16, 32]


@pytest.mark.parametrize(
    ("settings", "named"),
    [
        ({"kernel": "small_groups_only"}, "another kernel: its kernel.name"),
        ({"n": 63}, r"another workload: its workload.arguments.n is 64, not 63"),
        ({"data": np.zeros(128, np.int32)}, r"data.shape is \[64\], not \[128\]"),
        ({"data": np.ones(64, np.int32)}, "other data.*check_contents=False"),
        ({"global_size": 32}, "launch.size"),
        ({"constants": {"per_item": 2}}, "fixed.constants.per_item"),
        ({"sweep": {"per_item": [1]}}, "swept.constants"),
        ({"atol": 1}, "checks.atol"),
    ],
)
def test_file_of_another_sweep_is_neither_taken_nor_overwritten(tune, settings, named):
    tune()
    before = FILE.read_bytes()
    with pytest.raises(l0py.ArgumentError, match=named):
        tune(**settings)
    assert FILE.read_bytes() == before


def test_other_contents_can_be_allowed(tune):
    tune()
    assert tune(np.ones(64, np.int32), check_contents=False).resumed == 2


def test_function_that_now_gives_another_launch_is_noticed(tune):
    tune(n=lambda configuration: 64)
    with pytest.raises(l0py.ArgumentError, match="another workload: with group 16"):
        tune(n=lambda configuration: 63)


def test_another_device_is_refused_and_another_driver_only_for_resuming(ctx, tune):
    tune()
    edit(lambda document: document["driver"].update(version="0"))
    with pytest.raises(l0py.ArgumentError, match="another driver"):
        tune()
    shutil.copy(FILE, "mine.json")
    edit(lambda document: document["device"].update(name="Abacus"))
    for call in (tune, lambda: l0py.load_tuned(ctx, MODULE, "increment", FILE)):
        with pytest.raises(l0py.ArgumentError, match=r'another device: its device\.name is "Abacus"'):
            call()
    assert l0py.load_tuned(ctx, MODULE, "increment", [FILE, "mine.json"])[0].name == "increment"
    with pytest.raises(l0py.ArgumentError, match="another kernel, increment"):
        l0py.load_tuned(ctx, MODULE, "staged", "mine.json")


def test_edit_of_a_header_makes_another_kernel(ctx, tune):
    Path("k.cl").write_text('#include "outer.h"\nkernel void k(global int* x) { x[get_global_id(0)] = V; }')
    Path("outer.h").write_text('#include "inner.h"\n')
    os.mkdir("headers")
    Path("headers/inner.h").write_text("#define V 1\n")
    tune(module="k.cl", kernel="k", compile_options="-I headers")
    assert l0py.load_tuned(ctx, "k.cl", "k", FILE)[0].name == "k"
    Path("headers/inner.h").write_text("#define V 2\n")
    with pytest.raises(l0py.ArgumentError, match=r"another kernel: its kernel\.sha256"):
        l0py.load_tuned(ctx, "k.cl", "k", FILE)


def test_best_configuration_is_built_with_its_constants(ctx, tune):
    matrix = np.array([[4, 3], [2, 1]], np.int32)
    settings = {"kernel": "copy_matrix", "global_size": 4, "group_sizes": [4], "sweep": {"matrix": [matrix]}}
    assert [tune(**settings).resumed for _ in range(2)] == [0, 1]
    kernel, best = l0py.load_tuned(ctx, MODULE, "copy_matrix", FILE)
    out = ctx.alloc(4, np.int32)
    ctx.immediate_list().launch(kernel, out, global_size=4, group_size=best.group_size)
    assert out.numpy().tolist() == [4, 3, 2, 1]


@pytest.mark.parametrize(
    ("damage", "error", "named"),
    [
        (lambda text: text[: len(text) // 2], l0py.ArgumentError, "is damaged"),
        (lambda text: "[" * 100_000, l0py.ArgumentError, "is damaged"),
        (lambda text: '{"name": "my settings"}', l0py.ArgumentError, "not a file of tuning results"),
        (lambda text: text.replace('"status"', '"state"'), l0py.ArgumentError, "'status' is missing"),
        (lambda text: text.replace('"times": [', '"times": [-'), l0py.ArgumentError, "is damaged"),
        (lambda text: text.replace('"version": 1', '"version": 2'), l0py.UnsupportedError, "Upgrade l0py"),
    ],
)
def test_damaged_or_later_file_gets_a_clear_error_and_stays(ctx, tune, damage, error, named):
    FILE.write_text(text := damage((VERSION_1 / FILE).read_text()))
    for call in (tune, lambda: l0py.load_tuned(ctx, MODULE, "increment", FILE)):
        with pytest.raises(error, match=rf"results\.json.*{named}"):
            call()
    assert FILE.read_text() == text


def test_failed_sweep_leaves_no_file_and_another_writer_is_not_overwritten(tune):
    with pytest.raises(l0py.ArgumentError, match="doesn't divide"):
        tune(group_sizes=[7, 9])
    assert not os.listdir()
    with pytest.raises(l0py.Error, match="Something else has written"):
        tune(verify=lambda outputs, configuration: bool(FILE.write_text("theirs")))
    assert FILE.read_text() == "theirs"


def test_file_of_version_1_always_opens(ctx):
    statuses = [outcome.trial.status for outcome in _store.read(VERSION_1 / FILE).outcomes]
    assert statuses == ["ok", "wrong", "failed", "failed"]
    shutil.copy(VERSION_1 / FILE, FILE)
    edit(lambda document: document.update(device=device_identity(ctx.device)))
    edit(lambda document: document["driver"].update(version=ctx.device.driver_version))
    source = VERSION_1 / "sums.cl"
    kernel, best = l0py.load_tuned(ctx, source, "tile_sums", FILE)
    assert (kernel.signature.required_group_size, best.defines) == ((8, 1, 1), {"TILE": 8, "BIAS": 0})
    arguments = np.arange(64, dtype=np.int32), np.zeros(8, np.int32)
    settings = {
        "global_size": 64,
        "sub_group_sizes": [None],
        "sweep_defines": {"TILE": [8, 3], "BIAS": [0, 1]},
    }
    tuning = l0py.tune(ctx, source, "tile_sums", *arguments, results=FILE, **settings)
    assert (tuning.resumed, len(tuning.trials), tuning.best.configuration, tuning.reference) == (
        4,
        4,
        best,
        best,
    )


@pytest.mark.parametrize(("before", "now"), [({}, {"V": None}), ({"V": 1}, {"V": 1.0})])
def test_macros_are_compared_as_the_compiler_sees_them(tune, before, now):
    Path("k.cl").write_text("kernel void k(global int* x) { x[get_global_id(0)] = 1; }")
    tune(module="k.cl", kernel="k", defines=before)
    with pytest.raises(l0py.ArgumentError, match=r"another workload: its workload\.fixed\.defines\.V"):
        tune(module="k.cl", kernel="k", defines=now)


@pytest.mark.parametrize("line", ['\ufeff#include "v.h"', '/* V */ #include "v.h"', "#include <both.h>"])
def test_digest_follows_every_header_that_the_compiler_may_read(line):
    Path("k.cl").write_text(line)
    os.mkdir("headers")
    Path("both.h").touch()
    digests = set()
    for value in "12":
        for name in ("v.h", "both.h"):
            Path("headers", name).write_text(f"#define V {value}")
        digests.add(KernelSource("k.cl", "k", "headers").digest)
    assert len(digests) == 2


def test_edit_of_a_header_during_a_sweep_ends_it_and_adds_no_trial(tune):
    Path("k.cl").write_text('#include "v.h"\nkernel void k(global int* x) { x[get_global_id(0)] = V; }')
    Path("v.h").write_text("#define V 1\n")

    def verify(outputs, configuration):
        Path("v.h").write_text("#define V 2\n")

    with pytest.raises(l0py.Error, match=r"A header of k\.cl changed"):
        tune(module="k.cl", kernel="k", verify=verify, sweep_defines={"N": [1, 2]}, group_sizes=[16])
    assert stored_groups() == [16]


def test_file_of_another_kernel_in_the_same_source_is_passed_over(ctx, tune):
    Path("k.cl").write_text("kernel void NAME(global int* x) { x[get_global_id(0)] = 1; }")
    for name in ("one", "two"):
        tune(module="k.cl", kernel=name, defines={"NAME": name}, group_sizes=[16])
        FILE.rename(f"{name}.json")
    assert l0py.load_tuned(ctx, "k.cl", "two", ["one.json", "two.json"])[0].name == "two"
