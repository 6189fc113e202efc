"""Runs the trials of a sweep, for the whole grid or within a budget, and records each one."""

from __future__ import annotations

import contextlib
import itertools
import math
import time
from collections.abc import Callable, Iterator
from dataclasses import replace

from l0py._errors import ArgumentError, Error
from l0py._tuning._encoding import canonical
from l0py._tuning._judge import Judge, Outcome, launch_outline
from l0py._tuning._results import Tuning
from l0py._tuning._search import Place, Search
from l0py._tuning._space import Space
from l0py._tuning._store import Results, ResultsFile
from l0py._tuning._trials import Configuration, describe
from l0py.core.device._device import Device

_STATUSES = ("ok", "untested", "wrong", "failed")


class TrialLoop:
    """Runs a sweep. Trials resumed from the results file count against the budget, as when they ran."""

    def __init__(
        self,
        space: Space,
        judge: Judge,
        file: ResultsFile | None,
        max_trials: int | None,
        max_seconds: float | None,
    ) -> None:
        self._space, self._judge, self._file = space, judge, file
        self._max_trials, self._max_seconds = max_trials or math.inf, max_seconds or math.inf
        self._outcomes: list[Outcome] = []
        self._costs: dict[Place, float] = {}
        self._seconds = self._share = 0.0
        if file:
            file.begin(self._resume(file, file.stored) if file.stored else [])
        self._resumed, self._since = len(self._outcomes), time.monotonic()

    def _resume(self, file: ResultsFile, stored: Results) -> list[Outcome]:
        """Adopt the stored trials that belong to this space, and return all that should stay in the file."""
        kept, timeout = [], self._judge.timeout or 0
        for outcome in stored.outcomes:
            places = self._space.find(outcome.trial.configuration)
            found = next((each for each in places if each[0] not in self._costs), None)
            if found and outcome.timeout is not None and timeout > outcome.timeout:
                continue  # It timed out under a shorter timeout, so try it again.
            kept.append(outcome)
            launch = outcome.launch
            # The user's functions may raise anything for a configuration that is no longer in the sweep.
            with contextlib.suppress(Error if found else Exception):
                configuration = found[1] if found else outcome.trial.configuration
                launch = launch and launch_outline(*self._judge.launch.at(configuration))
            if canonical(launch) != canonical(outcome.launch):
                raise file.foreign(
                    f"another workload: with {describe(configuration, self._space.swept)}, its launch is "
                    f"{canonical(outcome.launch)}, not {canonical(launch)}"
                )
            if found:
                self._note(found[0], replace(outcome, trial=replace(outcome.trial, configuration=found[1])))
        if stored.reference:
            found = next(self._space.find(stored.reference), None)
            self._judge.reference = found[1] if found else stored.reference
        return kept

    def _note(self, place: Place, outcome: Outcome) -> None:
        self._outcomes.append(outcome)
        self._costs[place] = math.inf if outcome.trial.seconds is None else outcome.trial.seconds
        self._seconds += outcome.cost
        self._judge.best_seconds = min(self._judge.best_seconds, self._costs[place])

    def _spent(self) -> float:
        seconds = self._seconds + time.monotonic() - self._since
        return max(len(self._costs) / self._max_trials, seconds / self._max_seconds)

    def run(self, budgeted: bool, width: int, show: Callable[[float, int], None]) -> None:
        """Run the trials, with up to `width` builds in parallel. `show` updates the progress bar."""
        for place, configuration in self._searched() if budgeted else self._in_order(width):
            outcome = self._judge.trial(configuration)
            before, self._since = self._since, time.monotonic()
            outcome = replace(outcome, cost=self._since - before)
            self._note(place, outcome)
            if self._file:
                self._file.add(outcome, self._judge.reference)
            show(self._spent() if budgeted else self._share, len(self._outcomes))

    def _searched(self) -> Iterator[tuple[Place, Configuration]]:
        for place in Search(self._space.shape, self._space.at, self._costs, self._spent):
            yield place, self._space.at(place.point)[place]

    def _in_order(self, width: int) -> Iterator[tuple[Place, Configuration]]:
        points, size, done = self._space.points(), math.prod(self._space.shape), 0
        while chunk := list(itertools.islice(points, width)):
            self._space.compile_ahead(chunk)
            pending = {
                place: configuration
                for point in chunk
                for place, configuration in self._space.at(point).items()
                if place not in self._costs
            }
            self._judge.build_ahead(list({place.point: each for place, each in pending.items()}.values()))
            for count, item in enumerate(pending.items(), 1):
                self._share = (done + len(chunk) * count / len(pending)) / size
                yield item
            done += len(chunk)

    @property
    def has_result(self) -> bool:
        return any(outcome.trial.status in ("ok", "untested") for outcome in self._outcomes)

    def result(self, device: Device) -> Tuning:
        tried = tuple(outcome.trial for outcome in self._outcomes)
        if not tried:
            raise ArgumentError("`where` accepts none of the configurations.")
        if all(trial.status == "failed" for trial in tried):
            raise self._judge.first_error or Error(f"Every configuration failed. {tried[0].reason}")
        swept = self._space.swept
        return Tuning(
            kernel=self._space.signature.name,
            device=device,
            trials=tuple(
                sorted(tried, key=lambda trial: (_STATUSES.index(trial.status), trial.seconds or 0))
            ),
            reference=self._judge.reference,
            clock="host" if any(outcome.clock == "host" for outcome in self._outcomes) else "device",
            resumed=self._resumed,
            _swept=swept.constants,
            _swept_defines=swept.defines,
            _swept_options=swept.options,
            _order=tried,
        )
