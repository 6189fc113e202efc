"""The host side of checked kernels, which docs/checks-design.md explains.

This file only interprets the option `checked=`. The rest is imported when a checked module is loaded.
"""

import os
from typing import Literal, TypeAlias

from l0py._errors import ArgumentError, UnsupportedError

Checked: TypeAlias = bool | Literal["all"] | None

SETTING_LEVELS: dict[str, bool | Literal["all"]] = {"": False, "0": False, "1": True, "all": "all"}


def check_level(checked: object) -> bool | Literal["all"]:
    """Validate `checked=`, and return False, True or "all". For None, L0PY_CHECKED decides."""
    if checked is None:
        setting = os.environ.get("L0PY_CHECKED", "")
        if setting not in SETTING_LEVELS:
            raise ArgumentError(f"L0PY_CHECKED is 1, all or 0, but is set to {setting!r}.")
        return SETTING_LEVELS[setting]
    if isinstance(checked, bool):
        return checked
    if isinstance(checked, str) and checked == "all":
        return "all"
    raise ArgumentError(f'checked is True, "all" or False, but got {checked!r}.')


def refuse_native_binary(checked: object) -> None:
    if check_level(checked):
        cause = "L0PY_CHECKED asks for checks, but a" if checked is None else "A"
        raise UnsupportedError(
            f"{cause} native binary can't be checked, since checks are written into SPIR-V. "
            "Pass its SPIR-V to load_module, or load it with checked=False."
        )


def unchecked_only(what: str) -> UnsupportedError:
    remedy = "Load the module with checked=False"
    if SETTING_LEVELS.get(os.environ.get("L0PY_CHECKED", "")):
        remedy = f"L0PY_CHECKED turns the checks on for every module. {remedy}, or unset the variable"
    return UnsupportedError(
        f"{what} isn't available from a checked module, whose kernels take hidden arguments that only l0py "
        f"can pass. {remedy}."
    )
