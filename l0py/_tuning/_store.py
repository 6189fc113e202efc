"""Reads and writes results files, whose format docs/tuning-results.md describes.

Every version of the format must stay readable.
"""

from __future__ import annotations

import json
import math
import os
from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass, fields
from pathlib import Path
from typing import Any

from l0py._errors import ArgumentError, Error, UnsupportedError
from l0py._files import check_writable, write_file
from l0py._tuning._encoding import checked, decoded_configuration, encoded_configuration
from l0py._tuning._judge import Outcome
from l0py._tuning._trials import Configuration, Trial
from l0py.core.device._device import Device
from l0py.properties import KernelProperties

_FORMAT, _VERSION = "l0py-tuning", 1
_MOST_BYTES = 1 << 30
# The sections that identify the sweep that a file belongs to, and how a message describes a mismatch in each.
_IDENTITY = {
    "kernel": "another kernel",
    "device": "another device",
    "driver": "another driver",
    "workload": "another workload",
    "contents": "other data",
}


@dataclass
class Results:
    identity: dict[str, dict[str, Any]]
    reference: Configuration | None
    outcomes: list[Outcome]

    def mismatch(self, identity: Mapping[str, Any]) -> tuple[str, str] | None:
        """Return the first section of `identity` that differs from this file's and a description, or None."""
        for part, words in _IDENTITY.items():
            for difference in _differences(
                part, self.identity[part], identity.get(part, self.identity[part])
            ):
                return part, f"{words}: {difference}"
        return None


def device_identity(device: Device) -> dict[str, Any]:
    """Identify the device's model. Every card of one model gives the same result."""
    facts = device.properties
    return {
        "name": facts.name,
        "backend": device.backend,
        "vendor_id": facts.vendor_id,
        "device_id": facts.device_id,
        "vector_engines": device.topology.vector_engines,
    }


def _differences(path: str, stored: Any, present: Any) -> Iterator[str]:
    if isinstance(stored, dict) and isinstance(present, dict):
        for key in present | stored:
            yield from _differences(f"{path}.{key}", stored.get(key), present.get(key))
    elif stored != present:
        yield f"its {path} is {json.dumps(stored)[:80]}, not {json.dumps(present)[:80]}"


def read(path: Path) -> Results:
    with path.open("rb") as file:
        # A device such as /dev/zero reports no size, and so reads as empty.
        if (size := os.fstat(file.fileno()).st_size) > _MOST_BYTES:
            raise ArgumentError(f"{path} is over {_MOST_BYTES >> 30} GB, the limit for a results file.")
        data = file.read(size)
    try:
        document = json.loads(data)
        if not isinstance(document, dict) or document.get("format") != _FORMAT:
            raise ValueError(f'it has no "format": "{_FORMAT}"')
        if checked(document["version"], int) > _VERSION:
            raise UnsupportedError(
                f"{path} has version {document['version']} of the format for tuning results, and this l0py "
                f"reads up to {_VERSION}. Upgrade l0py, or name another file."
            )
        identity = {part: checked(document[part], dict) for part in _IDENTITY}
        for name, kind in (("name", str), ("fp64", bool), ("compile_options", str)):
            checked(identity["kernel"][name], kind)
        reference = document["reference"]
        return Results(
            identity,
            None if reference is None else decoded_configuration(reference),
            list(map(_decoded, checked(document["trials"], list))),
        )
    except (KeyError, TypeError, ValueError, OverflowError, RecursionError) as error:
        cause = f"{error} is missing" if isinstance(error, KeyError) else str(error)
        raise ArgumentError(
            f"{path} is damaged, or is not a file of tuning results: {cause}. Delete it, or name another "
            "file."
        ) from None


def _decoded(entry: Any) -> Outcome:
    status, clock, properties = entry["status"], entry["clock"], checked(entry["properties"], dict, None)
    times = tuple(map(_seconds, checked(entry["times"], list)))
    if status not in ("ok", "wrong", "failed", "untested") or (status == "ok") != bool(times):
        raise ValueError(f"a trial has the status {status!r} and {len(times)} times")
    if clock not in ("device", "host"):
        raise ValueError(f"a trial has the clock {clock!r}")
    known: dict[str, Any] = {
        each.name: (properties or {}).get(each.name) for each in fields(KernelProperties)
    }
    trial = Trial(
        configuration=decoded_configuration(entry),
        status=status,
        reason=checked(entry["reason"], str),
        times=times,
        properties=None if properties is None else KernelProperties(**known),
    )
    timeout = None if entry["timeout"] is None else _seconds(entry["timeout"])
    return Outcome(trial, checked(entry["launch"], dict, None), clock, _seconds(entry["cost"]), timeout)


def _seconds(value: Any) -> float:
    if not 0 <= checked(value, int, float) < math.inf:
        raise ValueError(f"{value} is no number of seconds")
    return float(value)


def _line(outcome: Outcome) -> str:
    trial = outcome.trial
    return json.dumps(
        {
            **encoded_configuration(trial.configuration),
            "status": trial.status,
            "reason": trial.reason,
            "times": trial.times,
            "clock": outcome.clock,
            "properties": trial.properties and asdict(trial.properties),
            "launch": outcome.launch,
            "cost": round(outcome.cost, 6),
            "timeout": outcome.timeout,
        }
    )


class ResultsFile:
    """A running sweep's results file. Each trial replaces it atomically, so a kill leaves it valid."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        if not isinstance(path, str | os.PathLike):
            raise ArgumentError(f"results is the path of a JSON file, but got {path!r}.")
        self.path = Path(path).absolute()
        check_writable(self.path)
        if self.path.exists() and not self.path.is_file():
            raise ArgumentError(f"{path} is not a regular file, so results can't be read back from it.")
        self._seen = self._stamp()
        self.stored = read(self.path) if self._seen and self.path.stat().st_size else None
        self._original = self.path.read_bytes() if self._seen else None
        self._changed = False

    def _stamp(self) -> tuple[int, ...] | None:
        try:
            status = self.path.stat()
        except FileNotFoundError:
            return None
        return status.st_ino, status.st_size, status.st_mtime_ns

    def foreign(self, difference: str, remedy: str = "") -> ArgumentError:
        return ArgumentError(
            f"{self.path} holds the results of {difference}. Name another file, or delete this one.{remedy}"
        )

    def claim(self, identity: dict[str, dict[str, Any]], check_contents: bool) -> None:
        """Refuse the file if it holds the results of a different sweep."""
        self._identity = identity
        if self.stored and (found := self.stored.mismatch(identity)):
            if found[0] != "contents":
                raise self.foreign(found[1])
            if check_contents:
                raise self.foreign(
                    found[1],
                    " If the data is only random or uninitialized, pass check_contents=False "
                    "(--no-check-contents).",
                )

    def begin(self, kept: list[Outcome]) -> None:
        self._lines = list(map(_line, kept))

    def add(self, outcome: Outcome, reference: Configuration | None) -> None:
        if self._stamp() not in (self._seen, None):
            raise Error(f"Something else has written {self.path} during this sweep. Give each its own file.")
        self._lines.append(_line(outcome))
        head = {"format": _FORMAT, "version": _VERSION, **self._identity}
        head["reference"] = reference and encoded_configuration(reference)
        parts = "".join(f' "{key}": {json.dumps(value)},\n' for key, value in head.items())
        trials = ",\n  ".join(self._lines)
        write_file(self.path, f'{{\n{parts} "trials": [\n  {trials}\n ]\n}}\n'.encode())
        self._seen, self._changed = self._stamp(), True

    def undo(self) -> None:
        """Restore the file to its state before the sweep."""
        if self._changed and self._stamp() == self._seen:
            if self._original is None:
                self.path.resolve().unlink()
            else:
                write_file(self.path, self._original)
