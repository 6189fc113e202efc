"""Archives: what `l0py.build` writes, and what `load_module` takes from one.

archives/version_1.l0a is never rewritten. The first release of the format made it with:

    l0py build version_1.cl --target tgllp,bmg-g21 -c step=4000000000 --sub-group-size 16 \
        --options=-cl-mad-enable
"""

import hashlib
import io
import json
import zipfile

import numpy as np
import pytest
from support import TESTS, expect, kernel_path, on_stack

import l0py
from l0py._compiler import _archive
from l0py.spirv import reflect

STORED = TESTS / "archives" / "version_1.l0a"
STEP = 4_000_000_000
LARGE = "-ze-opt-large-register-file"


def members(data):
    with zipfile.ZipFile(io.BytesIO(data)) as container:
        return {name: container.read(name) for name in container.namelist()}


def edited(edit):
    """The stored archive, zipped anew after `edit(manifest, files)`."""
    files = members(STORED.read_bytes())
    manifest = json.loads(files.pop("manifest.json"))
    edit(manifest, files)
    output = io.BytesIO()
    with zipfile.ZipFile(output, "w", zipfile.ZIP_DEFLATED) as container:
        for name, data in {**files, "manifest.json": json.dumps(manifest)}.items():
            container.writestr(name, data)
    return output.getvalue()


def check_count(ctx, module, step=STEP, size=16):
    kernel, x = module.kernel("count"), ctx.zeros(64, np.uint32)
    assert kernel.sub_group_size in (size, None)
    ctx.immediate_list().launch(kernel, x, groups=1, group_size=64)
    expect(x, np.arange(64, dtype=np.uint32) * np.uint32(step) + np.uint32(size))
    with pytest.raises(l0py.ArgumentError, match="global uint"):
        kernel.bind(ctx.zeros(64, np.float64), global_size=64)


@pytest.mark.every_product
def test_a_version_1_archive_loads_everywhere_with_its_own_settings(ctx):
    module = ctx.load_module(STORED)
    products = [name for name in ("tgllp", "bmg-g21") if on_stack(f"intel:{name}")]
    assert module.target == next(iter(products), None)
    check_count(ctx, module)


@pytest.mark.stack("intel:bmg-g21")
def test_a_fresh_archive_loads_with_no_compilation(ctx):
    source = l0py.compile_source("global int total; kernel void add(int n) { atomic_add(&total, n); }")
    archive = l0py.build(source, targets=["tgllp", "bmg-g21"], options=LARGE)
    module = ctx.load_module(archive, cache=False)
    assert module.target == "bmg-g21"
    assert module.kernel("add").properties.registers == 256
    assert module.global_variable("total").nbytes == 4
    # What the driver compiles embeds its SPIR-V. The stored code has none, so the driver can't rebuild it.
    assert source in ctx.load_module(source, cache=False).native_binary()
    assert source[:4] not in module.native_binary()
    assert ctx.load_native_module(module.native_binary(), archive, isolated=False).kernel("add")


@pytest.mark.stack("intel:bmg-g21")
def test_sycls_bfloat16_conversions_are_linked_into_the_stored_code(ctx):
    path = kernel_path("sycl_imports")
    stored, built = (
        ctx.load_module(l0py.build(path, "bmg-g21", options=LARGE)),
        ctx.load_module(path, options=LARGE),
    )
    assert stored.target == "bmg-g21"
    # A hash of the compiler's input follows the instruction that ends the thread.
    ours, drivers = (
        module.kernel("round_four").assembly().rpartition("EOT")[0] for module in (stored, built)
    )
    assert ours == drivers != ""


@pytest.mark.stack("intel:bmg-g21")
@pytest.mark.parametrize("constants", [None, {"tile_xmx": False}])
def test_stored_tiles_take_the_products_path_unless_the_build_chose_another(ctx, constants):
    module = ctx.load_module(l0py.build(kernel_path("gemm"), "bmg-g21", constants=constants))
    assert module.target == "bmg-g21"
    assert ("dpas" in module.kernel("gemm").assembly()) == (constants is None)


@pytest.mark.stack("opencl", "intel:bmg-g21")
@pytest.mark.parametrize(
    ("settings", "is_stored", "step", "size"),
    [
        ({"constants": {"step": STEP}, "sub_group_size": 16, "options": " -cl-mad-enable"}, True, STEP, 16),
        ({"isolated": True}, True, STEP, 16),
        ({"constants": {"step": 3}}, False, 3, 16),
        ({"constants": {1 << 20: 5}}, False, 5, 16),
        ({"sub_group_size": 32}, False, STEP, 32),
        ({"sub_group_size": {"count": 32}}, False, STEP, 32),
        ({"options": LARGE}, False, STEP, 16),
        ({"link": [kernel_path("saxpy")]}, False, STEP, 16),
    ],
)
def test_only_the_same_settings_get_the_stored_code(ctx, settings, is_stored, step, size):
    module = ctx.load_module(STORED, **settings)
    assert module.target == ("bmg-g21" if is_stored and on_stack("intel") else None)
    check_count(ctx, module, step, size)


@pytest.mark.stack("intel:bmg-g21")
@pytest.mark.parametrize(
    "change",
    [
        {"compiler": "99.1.999999"},
        {"compiler": "26.27.0"},
        {"ip_version": 20 << 22 | 1 << 14 | 4},
        {"input_sha256": "0" * 64},
        {"options": "-ze-opt-disable"},
    ],
)
def test_code_for_a_later_driver_or_another_stepping_or_input_is_passed_over(ctx, change):
    assert ctx.load_module(edited(lambda manifest, _: manifest["native"][1].update(change))).target is None


@pytest.mark.stack("intel:bmg-g21")
def test_code_that_the_driver_refuses_gives_way_to_the_spirv(ctx):
    def swap(manifest, _):
        manifest["native"][1]["binary"] = manifest["native"][0]["binary"]

    module = ctx.load_module(edited(swap))
    assert module.target is None
    check_count(ctx, module)


@pytest.mark.stack("intel:bmg-g21")
def test_a_reader_ignores_what_it_does_not_know(ctx):
    def extend(manifest, files):
        manifest["note"] = manifest["native"][1]["note"] = files["README"] = "later"

    assert ctx.load_module(edited(extend)).target == "bmg-g21"


def test_an_archive_is_a_reproducible_zip_file_as_documented():
    data = l0py.build(kernel_path("saxpy"), "TGLLP, tgllp")
    assert data == l0py.build(kernel_path("saxpy"), ["tgllp"])
    files = members(data)
    manifest = json.loads(files["manifest.json"])
    (native,) = manifest["native"]
    assert (manifest["format"], manifest["version"], native["ip_version"]) == ("l0py-archive", 1, 12 << 22)
    assert files[manifest["spirv"]["file"]] == kernel_path("saxpy").read_bytes()
    assert hashlib.sha256(files[native["binary"]["file"]]).hexdigest() == native["binary"]["sha256"]


def test_an_archive_is_built_for_other_targets_with_its_settings():
    archive = _archive.unpack(l0py.build(STORED, ["pvc"]), "archive")
    assert [code.target for code in archive.native] == ["pvc"]
    assert archive[1:4] == (["step"], {"count": 16}, "-cl-mad-enable")
    assert reflect(archive.spirv).named_constants["step"].default == STEP


@pytest.mark.parametrize(
    ("settings", "error", "message"),
    [
        ({"targets": ["bmg-g12"]}, l0py.ArgumentError, "The targets are: .*bmg-g21"),
        ({"options": "-ze-opt-larger"}, l0py.ArgumentError, "is unknown"),
        ({"constants": {"absent": 1}}, l0py.ArgumentError, "no constant 'absent'"),
        ({"sub_group_size": {"absent": 16}}, l0py.ArgumentError, "the kernel 'absent'"),
        ({"sub_group_size": 8}, l0py.UnsupportedError, "pvc has 16, 32"),
    ],
)
def test_a_wrong_setting_is_refused(settings, error, message):
    with pytest.raises(error, match=message):
        l0py.build(kernel_path("saxpy"), **{"targets": ["pvc"], **settings})


def test_no_cut_or_flipped_bit_changes_what_is_read():
    data = STORED.read_bytes()
    whole = _archive.unpack(data, "whole")
    # Every byte of the zip file's first header and of its directory, and a sample of the rest.
    for place in {*range(64), *range(0, len(data), 37), *range(len(data) - 320, len(data))}:
        with pytest.raises(l0py.InvalidModuleError):
            reflect(data[:place])
        for bit in (1, 128):
            try:
                read = _archive.unpack(data[:place] + bytes([data[place] ^ bit]) + data[place + 1 :], "it")
            except l0py.InvalidModuleError:
                continue
            assert read == whole, place


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (
            lambda _, files: files.update({"native/tgllp.bin": b"other"}),
            "tgllp.bin doesn't match its digest in the manifest",
        ),
        (lambda _, files: files.pop("module.spv"), "module.spv is missing"),
        (lambda manifest, _: manifest.update(native=[None]), "compiler is missing"),
        (lambda manifest, _: manifest["native"][0].update(compiler="new"), "not a version number"),
        (
            lambda manifest, _: manifest.update(sub_group_sizes={"count": "16"}),
            "count is missing or not of type int",
        ),
        (lambda manifest, _: manifest.update(format="other"), "Unpack it first"),
    ],
)
def test_a_zip_file_that_breaks_the_format_is_refused(edit, message):
    with pytest.raises(l0py.InvalidModuleError, match=message):
        reflect(edited(edit))


def test_an_archive_that_is_too_large_or_too_new_says_so(monkeypatch):
    with pytest.raises(l0py.UnsupportedError, match=r"version 2.*Upgrade l0py"):
        reflect(edited(lambda manifest, _: manifest.update(version=2)))
    monkeypatch.setattr(_archive, "_MAX_CONTENT", 1 << 20)
    with pytest.raises(l0py.InvalidModuleError, match="more than 1 MB"):
        reflect(edited(lambda _, files: files.update({"module.spv": bytes(1 << 20)})))


@pytest.mark.stack("intel:bmg-g21")
def test_a_damaged_archive_never_reaches_the_driver(ctx, monkeypatch):
    monkeypatch.setattr("l0py.core.program._built_module.call_driver", pytest.fail)
    with pytest.raises(l0py.InvalidModuleError, match="cut short"):
        ctx.load_module(STORED.read_bytes()[:-1])
    with pytest.raises(l0py.InvalidModuleError, match="goes to load_module"):
        ctx.load_native_module(STORED, STORED)
