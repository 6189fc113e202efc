"""The Python side has everything that the headers declare, with their values and layouts."""

import re

import pytest
from support import run_child

from l0py.raw import ze, zer, zes, zet
from l0py.raw._generated.table import TABLE

MODULES = {"ze": ze, "zes": zes, "zet": zet, "zer": zer}


def everything(*kinds):
    for api, entries in TABLE.items():
        yield from (
            (name, getattr(MODULES[api], name)) for name, entry in entries.items() if entry[0] in kinds
        )


def test_all_478_functions_are_there():
    assert sum(callable(function) for _, function in everything("function")) == 478


@pytest.mark.parametrize("api", MODULES)
def test_no_name_in_the_header_is_missing(api, include):
    # Counted without the generator's parser, so that the two can't overlook the same thing.
    header = (include / f"level_zero/{api}_api.h").read_text()
    functions = re.findall(r"^ZE_APIEXPORT .*\n(\w+)\(", header, re.M)
    others = re.findall(
        r"^(?:}|typedef \w.*?) \*?(ze\w+_t)[;)]|^ +(ZE\w+) = |^#define (ZE\w+)\b", header, re.M
    )
    linkage = {"ZE_APICALL", "ZE_APIEXPORT", "ZE_CALLBACK_CONV", "ZE_DLLEXPORT"}
    missing = {*functions, *map("".join, others)} - linkage - set(dir(MODULES[api]))
    assert {name for name, entry in TABLE[api].items() if entry[0] == "function"} <= set(functions)
    # Later headers add names, and only then.
    assert not missing or f"@version v1.{ze.ZE_MINOR_VERSION(ze.ZE_API_VERSION_CURRENT)}-" not in header


def test_every_value_size_and_offset_matches_the_headers(run_c):
    facts = {}
    for name, value in everything("constant", "enumerator"):
        if "_CURRENT" not in name:
            facts[name] = value if isinstance(value, str) else int(value)
    for name, cls in everything("struct"):
        facts[f"sizeof({name})"] = len(bytes(cls()))
        for key, member in vars(cls).items():
            if not key.startswith("_"):
                facts[f"offsetof({name}, {key.removesuffix('_')})"] = member.offset
                facts[f"sizeof((({name}*)0)->{key.removesuffix('_')})"] = member.size
    for name, value in everything("instance"):
        facts[f"{name}.flags"] = int(value.flags)
        facts[f"{name}.stype"] = int(value.stype)
    printed = run_c(
        f"puts({c});" if isinstance(value, str) else f'printf("%llu\\n", (unsigned long long){c});'
        for c, value in facts.items()
    )
    assert dict(zip(facts, printed, strict=True)) == {c: str(value) for c, value in facts.items()}


def test_every_struct_prints_and_has_a_stype_of_its_own():
    stypes = []
    for name, cls in everything("struct"):
        assert repr(cls()).startswith(f"{name}(")
        if hasattr(cls, "stype") and "_base_" not in name:
            stypes.append(cls().stype.name)
    assert len(stypes) == len(set(stypes)) > 200


def test_version_macros_agree_with_the_enumerators():
    version = ze.ZE_MAKE_VERSION(1, 17)
    assert version == ze.ZE_API_VERSION_1_17
    assert (ze.ZE_MAJOR_VERSION(version), ze.ZE_MINOR_VERSION(version), ze.ZE_BIT(3)) == (1, 17, 8)


def test_name_from_another_header_says_where_it_is():
    with pytest.raises(AttributeError, match=r"it is in l0py\.raw\.zes"):
        _ = ze.zesInit


def test_default_descriptors_cannot_be_spoilt():
    zer.zeDefaultGPUHostMemAllocDesc.flags = 0
    assert zer.zeDefaultGPUHostMemAllocDesc.flags != 0


def test_importing_l0py_leaves_the_python_side_unloaded_and_importing_that_leaves_the_loader():
    run_child("""
        import sys, l0py, l0py.raw._loader
        assert not {"l0py.raw._call", "l0py.raw._generated.table"} & set(sys.modules)
        from l0py.raw.ze import *
        assert zeInit and "libze_loader" not in open("/proc/self/maps").read()
    """)
