import os
import pickle

import numpy as np
import pytest
from support import ROOT, TESTS, expect, kernel_path

import l0py
from l0py.core.program import _cache, _remembered
from l0py.spirv import _reflect

SAXPY = kernel_path("saxpy").read_bytes()


@pytest.fixture
def checks(tmp_path, monkeypatch):
    """The labels of the modules that have been checked in full, with an empty cache."""
    monkeypatch.setenv("L0PY_CACHE_DIR", str(tmp_path))
    labels, parse = [], _reflect.parse
    monkeypatch.setattr(_reflect, "parse", lambda code, label: labels.append(label) or parse(code, label))
    return labels


def contents(item):
    """All that a record holds, with the fields that its comparison leaves out."""
    if isinstance(item, dict):
        return {key: contents(value) for key, value in item.items()}
    if isinstance(item, list | tuple):
        return type(item), [contents(each) for each in item]
    return type(item), contents(vars(item)) if hasattr(item, "__dict__") else repr(item)


def test_every_modules_record_comes_back_whole(checks):
    paths = [*(ROOT / "spirv").glob("*.spv"), *(TESTS / "kernels").glob("*.spv")]
    codes = {path.read_bytes() for path in paths}
    for code in codes:
        assert contents(_remembered.parse(code, "first")) == contents(_remembered.parse(code, "second"))
    assert checks == ["first"] * len(codes)


def test_other_bytes_or_another_checker_get_a_full_check(checks, monkeypatch):
    _remembered.parse(SAXPY, "whole")
    for _ in range(2):
        with pytest.raises(l0py.InvalidModuleError, match="cut is truncated"):
            _remembered.parse(SAXPY[:-4], "cut")
    monkeypatch.setattr(_remembered, "_validator_digest", lambda: b"the next version")
    _remembered.parse(SAXPY, "later")
    assert checks == ["whole", "cut", "cut", "later"]


def test_a_damaged_record_or_one_with_other_objects_is_replaced(checks, tmp_path):
    right = _remembered.parse(SAXPY, "new")
    (path,) = tmp_path.iterdir()
    path.write_bytes(path.read_bytes()[:-1])
    assert _remembered.parse(SAXPY, "damaged") == right
    key = bytes.fromhex(path.stem.removeprefix("checked-"))
    for foreign in os.getcwd, _reflect.Binary.find, l0py.spirv.reflect:
        _cache.CacheFile(key, "checked-").store(pickle.dumps(foreign))
        assert _remembered.parse(SAXPY, "foreign") == right
    _remembered.parse(SAXPY, "mended")
    assert checks == ["new", "damaged", *["foreign"] * 3]


@pytest.mark.stack("opencl")
def test_a_remembered_module_is_still_checked_against_each_call(ctx, now, checks):
    ctx.load_module(SAXPY)
    with pytest.raises(l0py.UnsupportedError, match="sub-group size 128"):
        ctx.load_module(SAXPY, sub_group_size=128)
    saxpy = ctx.load_module(SAXPY, sub_group_size=16).kernel("saxpy")
    x = ctx.from_numpy(np.ones(16, np.float32))
    with pytest.raises(l0py.ArgumentError, match="float64"):
        now.launch(saxpy, x, ctx.alloc(16, np.float64), 2.0, 16, global_size=16)
    now.launch(saxpy, x, x, 2.0, 16, global_size=16)
    expect(x, 3)
    assert len(checks) == 1
    ctx.load_module(SAXPY, cache=False)
    assert len(checks) == 2
