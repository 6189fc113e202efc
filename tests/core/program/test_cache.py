import mmap
import os
import subprocess
import sys

import numpy as np
import pytest
from support import expect, kernel_path, run_child

import l0py
from l0py.core.device import _compiler_settings
from l0py.core.program import _cache

pytestmark = pytest.mark.l0py_requires("native_binaries")


class Counting:
    """Stands between the core and the real back end, and notes what the driver is given."""

    def __init__(self, native):
        self.native, self.builds, self.binaries = native, 0, []

    def __getattr__(self, name):
        return getattr(self.native, name)

    def build(self, *arguments):
        self.builds += 1
        return self.native.build(*arguments)

    def load_native(self, device, binary, options):
        self.binaries.append(binary)
        return self.native.load_native(device, binary, options)


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("L0PY_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"


def binaries(folder):
    return set(folder.iterdir()) - set(folder.glob("checked-*"))


@pytest.fixture
def ones(ctx):
    return [ctx.from_numpy(np.ones(32, np.float32)) for _ in range(2)]


@pytest.fixture
def driver(ctx, folder, monkeypatch):
    monkeypatch.setattr(ctx._state, "native", Counting(ctx._state.native))
    return ctx._state.native


def test_a_second_load_comes_from_the_cache_and_runs(ctx, now, ones, driver):
    x, y = ones
    for _ in range(2):
        kernel = ctx.load_module(kernel_path("saxpy"), sub_group_size=32).kernel("saxpy")
        now.launch(kernel, x, y, 2.0, 32, global_size=32)
    assert (driver.builds, len(driver.binaries)) == (1, 1)
    expect(y, 5)


def test_the_key_covers_all_that_shapes_a_binary(ctx, device, driver, monkeypatch):
    source = "int __attribute__((overloadable)) __spirv_SpecConstant(int, int);"
    code = l0py.compile_source(source + "kernel void k(global int* o) { *o = __spirv_SpecConstant(0, 1); }")
    variants = [{}, {"constants": {0: 2}}, {"sub_group_size": 32}, {"options": "-cl-mad-enable"}]
    for options in variants * 2:
        ctx.load_module(code, **options)
    assert driver.builds == 4
    monkeypatch.setattr(device._native, "driver_version", "newer")
    ctx.load_module(code)
    monkeypatch.setitem(vars(device), "topology", None)
    ctx.load_module(code)
    assert driver.builds == 6


@pytest.mark.stack("intel:bmg-g21")
@pytest.mark.parametrize("place", ["environment", "igdrcl.config", "neo.config"])
def test_a_driver_setting_gets_its_own_entry_also_if_it_is_gone_by_the_load(ctx, folder, tmp_path, place):
    plain = ctx.load_module(kernel_path("saxpy")).native_binary()
    setting = {"ForceLargeGrfCompilationMode": "1"}
    if place != "environment":  # The driver then reads all its settings from the file.
        lines = [f"{name} = {value}\n" for name, value in {**os.environ, **setting}.items() if name.isalnum()]
        (tmp_path / place).write_text("".join(lines))
    code = f"""
        import os, l0py
        os.chdir({str(tmp_path)!r})
        ctx = l0py.Context()
        os.chdir("/")
        os.environ.pop("ForceLargeGrfCompilationMode", None)
        for cache in True, False:
            print(ctx.load_module({str(kernel_path("saxpy"))!r}, cache=cache).native_binary().hex())
    """
    cached, fresh = run_child(code, setting if place == "environment" else None).stdout.split()
    assert cached == fresh != plain.hex()


@pytest.mark.stack("opencl", "intel:bmg-g21")
def test_another_process_finds_the_entry_whatever_its_unrelated_variables(folder):
    code = f"import l0py; l0py.Context().load_module({str(kernel_path('saxpy'))!r})"
    for job in "12":
        run_child(code, {"SLURM_JOB_ID": job, "http_proxy_user": job})
    assert (len(binaries(folder)), len(list(folder.iterdir()))) == (1, 2)


@pytest.mark.stack("opencl", "intel", "intel-2022")
def test_the_key_names_the_compiler_that_the_driver_uses(device):
    compiler = "libintelocl.so" if device.backend == "opencl" else "libigc.so"
    assert compiler in repr(_compiler_settings.compiler_settings(device.backend))


def test_an_updated_compiler_or_its_settings_file_gets_a_new_entry(ctx, driver, tmp_path, monkeypatch):
    monkeypatch.setattr(_compiler_settings, "_at_start", {})
    library = tmp_path / "libigc.so.2"
    for version, settings in (b"old", ""), (b"newer", ""), (b"newer", "CL_CONFIG_USE_VECTORIZER = False"):
        if not settings:
            library.write_bytes(version)
        (tmp_path / "cl.cfg").write_text(settings)
        with library.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ):
            _compiler_settings.record_start(ctx.device.backend)
        for _ in range(2):
            ctx.load_module(kernel_path("saxpy"))
    assert driver.builds == 3


@pytest.mark.parametrize("damage", ["flipped", "truncated", "empty", "foreign"])
def test_a_damaged_or_foreign_entry_is_rebuilt_and_never_reaches_the_driver(ctx, driver, folder, damage):
    ctx.load_module(kernel_path("saxpy"))
    (entry,) = binaries(folder)
    ctx.load_module(kernel_path("saxpy"), sub_group_size=32)
    (other,) = binaries(folder) - {entry}
    data = entry.read_bytes()
    flipped = data[:-9] + bytes([data[-9] ^ 1]) + data[-8:]
    entry.write_bytes(
        {"flipped": flipped, "truncated": data[:-1], "empty": b"", "foreign": other.read_bytes()}[damage]
    )
    ctx.load_module(kernel_path("saxpy"))
    assert (driver.builds, driver.binaries) == (3, [])
    ctx.load_module(kernel_path("saxpy"))
    assert driver.builds == 3


def test_the_cache_can_be_turned_off(ctx, driver, folder, monkeypatch):
    ctx.load_module(kernel_path("saxpy"), cache=False)
    monkeypatch.setenv("L0PY_CACHE", "0")
    ctx.load_module(kernel_path("saxpy"))
    assert (driver.builds, folder.exists()) == (2, False)


def test_a_folder_that_cannot_be_written_fails_no_load(ctx, folder):
    folder.write_text("a file")
    assert ctx.load_module(kernel_path("saxpy")).kernel_names == ["saxpy"]


def test_the_least_recently_used_entries_go_and_other_files_stay(device, folder, monkeypatch):
    monkeypatch.setenv("L0PY_CACHE_MB", "1")
    entries = [_cache.CacheEntry(device, [bytes([index])], "") for index in range(4)]
    for index, entry in enumerate(entries[:3]):
        entry.write(bytes(300_000), "log")
        os.utime(entry._path, (index, index))
    (folder / "notes.txt").write_bytes(bytes(2 << 20))
    assert entries[0].read() == (bytes(300_000), "log")
    entries[3].write(bytes(300_000), "")
    assert [entry.read() is not None for entry in entries] == [True, False, True, True]
    assert (folder / "notes.txt").exists()


@pytest.mark.stack("opencl")
def test_a_large_folder_is_measured_only_as_often_as_its_growth_needs(device, folder, monkeypatch):
    monkeypatch.setenv("L0PY_CACHE_MB", "1")
    folder.mkdir()
    for index in range(300):
        (folder / f"{index}.l0bin").write_bytes(bytes(4096))
    for lot, size, evicts in (0.02, 100, False), (0.01, 100, True), (0.999, 8192, True):
        monkeypatch.setattr(_cache, "_random_fraction", lambda lot=lot: lot)
        _cache.CacheEntry(device, [str(lot).encode()], "").write(bytes(size), "")
        assert (sum(path.stat().st_size for path in folder.iterdir()) <= 1 << 20) == evicts


@pytest.mark.stack("opencl")
def test_processes_that_share_an_entry_see_it_whole_or_not_at_all(folder):
    code = """if True:
        import sys, l0py
        from l0py.core.program import _cache
        entry = _cache.CacheEntry(l0py.device(), [b"code"], "")
        for _ in range(200):
            entry.write(sys.argv[1].encode() * 200_000, "")
            binary, _ = entry.read()
            assert binary == binary[:1] * 200_000
        """
    children = [subprocess.Popen([sys.executable, "-c", code, letter]) for letter in "abc"]
    assert [child.wait(60) for child in children] == [0, 0, 0]
    assert len(list(folder.iterdir())) == 1
