import json
import os
import shlex
from pathlib import Path

import pytest
from PIL import Image
from support import EXECUTES, TESTS

from l0py.cli import main

SMALL = "tune tuning small_groups_only zeros:256 --global-size 256 --repeats 2 --sub-group-sizes 16"


def test_sizes_and_conditions_follow_the_swept_constants(cli, device):
    document = cli(
        "tune tuning increment zeros:n n=256 --global-size n/per_item --sweep per_item=1,4 --json "
        "--group-sizes 32,128 --sub-group-sizes 16 --where group_size*per_item<=n --expect data=ones:n"
    )
    tried = {(t["group_size"][0], t["constants"]["per_item"], t["status"]) for t in document["trials"]}
    assert tried == {(*each, "ok" if EXECUTES else "untested") for each in [(32, 1), (128, 1), (32, 4)]}
    assert document["best"] == (document["trials"][0] if EXECUTES else None)


@pytest.mark.stack("opencl", "cpu-driver")
def test_table_ranks_and_rejects_and_the_best_suits_run(cli):
    text = cli(f"{SMALL} --group-sizes 16,32,64 --heat-map map.png")
    assert "3: 2 ok, 1 wrong" in text
    assert "wrong: out differs in 128 of 256 values" in text
    assert Image.open("map.png").format == "PNG"
    options = text.splitlines()[-1].partition(" with ")[2]
    cli(f"run tuning small_groups_only zeros:256 --global-size 256 --expect out=arange:256 {options}")


@pytest.mark.stack("opencl")
def test_group_size_that_does_not_divide_the_launch_points_to_the_option(cli):
    cli(f"{SMALL} --group-sizes 48", 1)
    assert "Round 256 up to 288, as --round-up does" in cli.err


@pytest.mark.stack("opencl", "cpu-driver")
def test_sweep_in_which_nothing_is_right_fails(cli):
    cli(f"{SMALL} --group-sizes 64 --expect out=arange:256 --heat-map map.png --results r.json", 1)
    assert "No configuration is known to be right: out differs" in cli.err
    assert not os.listdir()


@pytest.mark.stack("opencl")
@pytest.mark.parametrize(
    ("options", "status", "named"),
    [
        ("--heat-map map.txt", 1, ".png"),
        ("--heat-map absent/map.png", 1, "absent/map.png"),
        ("--sweep per_item", 2, "NAME=VALUE"),
        ("--sweep tile=1,2", 1, "no constant 'tile'"),
        ("--where tile>1", 2, "Known names"),
        ("--group-sizes big", 2, "'big'"),
        ("--group-sizes group_x*2", 2, "which is the very size that it sets"),
        ("--sweep-define TILE", 2, "NAME=LIST"),
        ("--sweep-define TILE=1,2", 1, "already compiled"),
        ("--results absent/r.json", 1, "absent/r.json"),
        ("--results map.png --heat-map map.png", 1, "Two outputs"),
        (f"--verify {os.devnull}", 2, "defines no function"),
    ],
)
def test_mistake_gets_one_line_on_standard_error(cli, options, status, named):
    assert cli(f"{SMALL} {options}", status) == ""
    (line,) = cli.err.splitlines()
    assert named in line


@pytest.mark.stack("opencl")
def test_macros_and_options_are_searched_verified_saved_and_resumed(cli, capsys):
    Path("check.py").write_text(
        "def verify(outputs, configuration):\n    assert (outputs['data'] == 2).all()\n"
    )
    line = (
        f"tune {TESTS}/_tuning/version_1/sums.cl doubled ones:64 --global-size 64 --sub-group-sizes 16 "
        "--repeats 1 --sweep-define TILE=8,3 --sweep-define BIAS=0,(1) --where TILE!=3 --group-sizes 2*TILE "
        "--sweep-options '' --sweep-options=-ze-opt-disable --verify check.py --results r.json"
    )
    assert main([*shlex.split(line), "--max-trials=1"]) == 0
    assert capsys.readouterr().out.endswith("--group-size 16 --sub-group-size 16 -D TILE=8 -D BIAS=0\n")
    assert main([*shlex.split(line), "--json"]) == 0
    document = json.loads(capsys.readouterr().out)
    tried = [(t["defines"]["BIAS"], t["options"], t["status"]) for t in document["trials"]]
    verdicts = [(0, "ok"), ("(1)", "wrong")]
    assert set(tried) == {
        (bias, each, status) for bias, status in verdicts for each in ("", "-ze-opt-disable")
    }
    assert (len(tried), document["resumed"]) == (4, 1)


@pytest.mark.stack("opencl")
def test_a_configuration_with_a_fault_is_wrong_when_checked(cli):
    sizes = "--global-size 48 --round-up --group-sizes 16,32 --sub-group-sizes 16 --repeats 1"
    good, bad = cli(f"tune saxpy saxpy ones:48 ones:48 2 64 {sizes} --checked --json")["trials"]
    assert (good["status"], bad["status"]) == ("ok", "wrong")
    assert "work-item 48 reads x[48]" in bad["reason"]
