"""`td_deep.Watcher`: an outcome, an outlook and curves for a training loop of the user's."""

import atexit
import math
import multiprocessing.util
import os
import random
import sys
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any, Self
from weakref import WeakSet

import numpy as np
import torch
from torch import Tensor, nn

from td_deep.assembly.identity import run_id
from td_deep.core.errors import InputError, one_line
from td_deep.metrics.catalog import FORECAST, IN_EVERY_ROW
from td_deep.results.curves import RESERVED
from td_deep.results.digits import printable
from td_deep.results.packs import outcomes_of
from td_deep.results.records import BLEW_UP, PackRecord, Series
from td_deep.tools.watcher import loss
from td_deep.tools.watcher.batches import Given, on_host, steps_of
from td_deep.tools.watcher.curves import series_of
from td_deep.tools.watcher.findings import Finding
from td_deep.tools.watcher.run import WatchedRun
from td_deep.tools.watcher.settings import NAME, Discounting, condition_of, require_count, shown
from td_deep.tools.watcher.storing import Place
from td_deep.tools.watcher.values import Reader

EVERY = 256
LOOKS_PER_DOUBLING = 8  # at least, so that a short run has a shape too
NO_UPDATE = "no update was made: the loop never called update"
_MAY_BE_LOGGED = ("epsilon", "greedy_return", "value_error", "predicted_value", "realized_return")
_UNMEASURED = ("diverged_at", "growth_rate", "peak_ratio", "bound", *FORECAST, *IN_EVERY_ROW)
_OPEN: "WeakSet[Watcher]" = WeakSet()  # those that will be stored at exit


class Watcher:
    """Watches one run. docs/watcher.md describes each argument.

    `network` gives action values or state values of observations, or is a critic of observations and actions.
    Make the watcher before the first update, so that it sees the initial weights.
    """

    def __init__(
        self,
        network: nn.Module,
        gamma: float,
        *,
        out: str | os.PathLike[str] | None = "outputs/watched",
        name: str | None = None,
        seed: int | None = None,
        problem: str = "own loop",
        settings: Mapping[str, Any] | None = None,
        target_network: nn.Module | None = None,
        values: Callable[..., Any] | None = None,
        policy: Callable[[Any], Tensor] | None = None,
        optimizer: torch.optim.Optimizer | None = None,
        online: bool = False,
        n_steps: int = 1,
        horizon: float | None = None,
        max_reward: float | None = None,
        value_bound: float | None = None,
        bonus: float = 0.0,
        divergence_factor: float = 10,
        every: int = EVERY,
        quiet: bool = False,
    ) -> None:
        discounting = Discounting(gamma, n_steps, divergence_factor, horizon, max_reward, value_bound, bonus)
        self._condition = condition_of(name, problem, discounting, {} if settings is None else settings)
        self._every, self._quiet = require_count("every", every, 1), quiet
        if self._every.bit_count() != 1:  # logged points, whose spacing doubles, must fall on looks
            raise InputError(f"every: should be a power of two, such as 1 or {EVERY}, not {self._every}")
        seed = None if seed is None else require_count("seed", seed, 0)
        reader = Reader(network, target_network, values, policy)
        self._run = WatchedRun(reader, discounting, optimizer, bool(online))
        self._place = None if out is None else Place(out, self._condition, seed)
        self.seed = self._place.seed if self._place else seed or 0
        self.run_id = run_id(self._condition.id, self.seed)
        self._step = self._updates = 0
        self._next_look, self._planned = 0, 1  # the updates before it, and the looks due so far
        self._given: tuple[Any, ...] | None = None
        self._is_looking, self._is_closed = True, False
        self._error = self._trouble = ""
        self._said: set[str] = set()
        self._began, self._process = time.monotonic(), os.getpid()
        self._finalizer: multiprocessing.util.Finalize | None = None
        self._followed_at: int | None = None  # its count of updates when a later watcher was made
        self._open()
        if self._place and self._place.replaces and not quiet:
            self._say(f"This run will replace the stored one of seed {self.seed}.")

    def update(
        self,
        step: int,
        observation: Any,
        action: Any,
        reward: Any,
        next_observation: Any,
        terminated: Any,
        *,
        target: Any = None,
        prediction: Any = None,
    ) -> None:
        """Call it at each update, with the batch. Only the first call can raise, for bad input."""
        given = observation, action, reward, next_observation, terminated
        if not (self._updates or self._is_closed):
            return self._first_update(step, Given(*given), target, prediction)
        try:
            if self._is_closed:
                return self._say("An update came after the watcher was closed, and is left out.")
            earlier, self._updates = self._updates, self._updates + 1
            is_due = earlier == self._next_look
            if is_due:
                self._plan_a_look()
            self._step = max(int(step), self._step)
            if self._is_looking:
                self._run.rewards.add(reward)
                self._given = given
                if is_due:
                    self._look(earlier, Given(*given), target, prediction)
                if self._updates == self._next_look:
                    self._run.checks.before_a_look()
        except Exception as error:
            self._note_trouble(error)
        return None

    def episode(self, episode_return: float) -> None:
        """Call it when an episode ends, to get the curve `episode_return`."""
        try:
            self._run.returns.append(_as_number("episode_return", episode_return))
        except Exception as error:
            self._refuse(error)

    def log(self, **metrics: float) -> None:
        """Numbers of your own, or `epsilon` or `greedy_return`. Each is logged as it last stood."""
        for name, value in metrics.items():
            try:
                is_taken = name in RESERVED or name in self._condition.config
                if not NAME.fullmatch(name) or (is_taken and name not in _MAY_BE_LOGGED):
                    raise InputError(f"log: {shown(name)} cannot be a metric's name; give it another")
                self._run.own[name] = _as_number(name, value)
            except Exception as error:
                self._refuse(error)

    @property
    def row(self) -> dict[str, Any]:
        """The run's columns of runs.csv, as it now stands."""
        return self._standing()[0]

    @property
    def outcome(self) -> str:
        return self.row["outcome"]

    @property
    def verdict(self) -> str:
        """The outlook."""
        return self.row["verdict"]

    @property
    def findings(self) -> list[Finding]:
        """The bugs in the loop's targets."""
        return list(self._run.checks.findings.values())

    @property
    def discount(self) -> float | None:
        """That of the loop's targets, if it could be measured."""
        return self._run.checks.discount.measured

    @property
    def loss(self) -> Finding:
        """Whether the loss is rising, and why."""
        row, curves = self._standing()
        return Finding("unknown", self._step, row["error"]) if row["error"] else loss.trend(row, curves)

    def close(self, error: BaseException | None = None) -> None:
        """Store the run. `error` is what ended the loop, if anything did."""
        if self._is_closed:
            return
        self._is_closed = True
        atexit.unregister(self._at_exit)
        _OPEN.discard(self)
        if self._finalizer is not None:
            self._finalizer.cancel()
        if error is not None and not (isinstance(error, SystemExit) and not error.code):
            self._error = one_line(error)
        try:
            if self._is_looking and self._given is not None:
                self._run.last_look(self._step, Given(*self._given))
        except Exception as trouble:
            self._note_trouble(trouble)
        self._given = None
        stream = random.getstate()  # importing rich, for the table, draws from it
        try:
            self._store(is_finished=not isinstance(error, KeyboardInterrupt))
        except Exception as trouble:
            self._say(f"Could not finish writing the results: {_described(trouble)}")
        finally:
            random.setstate(stream)

    def resume(self) -> None:
        """Go on with the run after `close`. The next `close` stores all of it."""
        if self._is_closed:
            self._is_closed, self._error, self._run.final = False, "", None
            self._open()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: Any, error: BaseException | None, traceback: Any) -> None:
        self.close(error)

    def __str__(self) -> str:
        row = self.row
        first = f"Seed {self.seed}: {row['outcome'].replace('_', ' ')}. Outlook: {row['verdict']}."
        return printable(" ".join([first, self.loss.message, *self._run.checks.left_open()]))

    def _open(self) -> None:
        for other in list(_OPEN):
            other._followed_at = other._updates or None
        if self._place:
            _OPEN.add(self)
            atexit.register(self._at_exit)
            if multiprocessing.parent_process() is not None:  # a forked worker exits without atexit
                self._finalizer = multiprocessing.util.Finalize(None, self._at_exit, exitpriority=0)

    def _at_exit(self) -> None:
        if os.getpid() != self._process:  # a forked worker has a copy
            return
        error = sys.exc_info()[1] or (None if hasattr(sys, "ps1") else getattr(sys, "last_value", None))
        # In a script that runs seed after seed, what ends one loop says nothing of those before it.
        self.close(None if self._followed_at == self._updates else error)

    def _first_update(self, step: Any, given: Given, target: Any, prediction: Any) -> None:
        self._step = require_count("step", step.item() if isinstance(step, Tensor) else step, 0)
        try:
            self._run.rewards.add(steps_of(given, self._run.weights[0]).reward)
            self._look(0, given, target, prediction)
        except InputError:
            raise
        except Exception as error:
            raise InputError(f"update: cannot read this batch: {one_line(error)}") from error
        self._updates, self._next_look, self._given = 1, 1, given
        self._run.checks.before_a_look()

    def _plan_a_look(self) -> None:
        """By counts alone, so that what is measured does not depend on the clock."""
        gap = min(self._every, 1 << max((self._next_look // LOOKS_PER_DOUBLING).bit_length() - 1, 0))
        self._next_look, self._planned = self._next_look + gap, self._planned + 1

    def _look(self, earlier: int, given: Given, target: Any, prediction: Any) -> None:
        self._run.look(self._step, earlier, given, target, prediction)
        self._is_looking = not self._run.has_overflowed  # as td_deep freezes a run of its own
        for finding in self._run.checks.findings.values() if not self._quiet else ():
            self._say(f"At step {finding.step:,}, {finding}")
        if self._place and (self._place.progress_is_due or not self._is_looking):
            try:
                self._place.save_progress(self._record())
            except InputError as error:
                self._say(f"Could not write the run's progress: {error}")

    def _standing(self) -> tuple[dict[str, Any], Series]:
        row: dict[str, Any] = {"outcome": "failed", "verdict": "failed"}
        row |= dict.fromkeys(_UNMEASURED, math.nan)
        curves, error = series_of({}), self._error or NO_UPDATE
        if (tracker := self._run.tracker) is not None:
            with np.errstate(all="ignore"):
                found, curves = self._run.standing(self._step, self._updates)
            is_above = curves.values["diverged"][:, -1] == 1
            [outcome] = outcomes_of(np.array([False]), is_above, np.array([found["diverged_at"]]))
            is_blind = 2 * tracker.looks < self._planned or 2 * tracker.updates < self._updates
            error = self._error or f"most updates could not be watched: {self._trouble}" * is_blind
            if outcome in BLEW_UP or not error:  # values that blow up often end a loop with an exception
                row, error = {"outcome": outcome} | found, ""
        identity = {"run_id": self.run_id, "condition": self._condition.id, "seed": self.seed}
        unknown = {"predicted": "unknown", "predicted_growth_rate": math.nan, "random_return": math.nan}
        ending = {"steps": self._step, "followed_to": self._step, "verdict_at_steps": row["verdict"]}
        return identity | row | unknown | ending | {"deterministic": False, "error": error}, curves

    def _record(self, with_weights: bool = False) -> PackRecord:
        (row, curves), run = self._standing(), self._run
        weights = run.reader.online.network.named_parameters() if with_weights and not row["error"] else ()
        provenance = {
            "device": run.weights[0].device.type,
            "route": "watched",
            "seconds": time.monotonic() - self._began,
            "every": self._every,
            "acts_on_values": run.acts_on_values,
            "findings": [finding._asdict() for finding in self.findings],
            "loss": self.loss._asdict(),
        }
        return PackRecord(
            f"p{self.run_id[1:]}",
            {name: np.array([value]) for name, value in row.items() if name != "outcome"},  # found on reading
            curves,
            series_of(run.snapshots),
            series_of({}),
            {name: on_host(w).astype("f8" if w.itemsize == 8 else "f4")[None] for name, w in weights},
            provenance,
        )

    def _store(self, is_finished: bool) -> None:
        if self._place and is_finished:
            record = self._record(with_weights=True)
            if self._place.replaces and (error := record.runs["error"][0]):
                self._place.folder.clear(record.id)
                self._say(f"This run failed, so the stored one of seed {self.seed} is kept: {error}")
                return
            self._place.save(record)
        elif self._place and self._run.tracker is not None:
            self._place.save_progress(self._record())
        if is_finished and not self._quiet:
            print(self)
            if self._place:
                self._place.print_table()

    def _refuse(self, error: Exception) -> None:
        if not self._updates:
            raise error
        self._say(f"{_described(error)}. It is left out.")

    def _note_trouble(self, error: Exception) -> None:
        if not self._trouble:
            self._trouble = _described(error)
            self._say(f"At step {self._step:,}, could not watch an update, and goes on: {self._trouble}")

    def _say(self, message: str) -> None:
        """Once each. A warning would raise where warnings are errors."""
        if message not in self._said:
            self._said.add(message)
            with suppress(Exception):
                print(f"td_deep.Watcher: {printable(message)}", file=sys.stderr)


def _described(error: Exception) -> str:
    return str(error) if isinstance(error, InputError) else one_line(error)


def _as_number(name: str, value: Any) -> float:
    try:
        return float(value.item() if isinstance(value, Tensor | np.ndarray) else value)
    except (TypeError, ValueError, RuntimeError):
        raise InputError(f"{name}: should be one number, not {type(value).__name__}") from None
