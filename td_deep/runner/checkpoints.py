"""Store a runner's state as it goes, so that stopping loses little, and go on from a stored one."""

import contextlib
import itertools
import time
from collections.abc import Iterator, Sequence

from td_deep.assembly import identity
from td_deep.core.errors import InputError
from td_deep.core.trees import flatten
from td_deep.results import provenance
from td_deep.results.folder import CHECKPOINTS, KEPT, Folder
from td_deep.results.states import Label, Start, StateFile
from td_deep.runner import interrupts, restoring
from td_deep.runner.loop import Periodic, Runner
from td_deep.runner.options import Options
from td_deep.runner.recorder import Recorder
from td_deep.runner.starts import Starts, is_of_this_code, training_id

# A final state is kept if it is smaller than what training gets through in its time, plus a second.
KEPT_BYTES_PER_SECOND = 10**7


class Checkpoints:
    """With a recorder, the curves so far are stored and brought back too."""

    def __init__(
        self, runner: Runner, folder: Folder, options: Options, recorder: Recorder | None = None
    ) -> None:
        self.runner, self.folder, self.options, self.recorder = runner, folder, options, recorder
        self.rows: list[int] | None = None  # the runs whose state is worth saving, if not all
        self.codes = [provenance.code_fingerprint()]  # that have had a hand in the state
        self.began, self.first_step = time.monotonic(), runner.step

    def resume(self, states: Sequence[StateFile], until: int) -> Start | None:
        """From the latest state that serves all the runs, if there is one."""
        runner, members = self.runner, self.runner.pack.members
        starts = Starts(states, self.options, self.recorder is not None).shared(members, until)
        if (start := next((each for each in starts if restoring.restore(runner, each)), None)) is None:
            return None
        for name, book in self.recorder.books.items() if self.recorder else ():
            book.restore(start, name)
        if self.options.reuse == "any":  # a run that other code began must never pass for this code's
            for row, ((file, there), member) in enumerate(zip(start.places, members, strict=True)):
                if not is_of_this_code(file, there, member):
                    runner.bases[row] = runner.bases[row]._replace(own="begun by other code")
        earlier = (code for file in start.files for code in file.label.code.split("+"))
        self.codes, self.first_step = list(dict.fromkeys([*earlier, *self.codes])), start.step
        return start

    @contextlib.contextmanager
    def saving(self) -> Iterator[None]:
        """Every so often, when the command is stopped, and at the end if that is worth it."""
        self.runner.periodic.insert(0, Periodic(self.options.checkpoint_seconds, self.save))
        try:
            yield
        except KeyboardInterrupt as stop:
            if not isinstance(stop, interrupts.Torn) and self.runner.step > self.first_step:
                try:
                    with interrupts.finishing():
                        self.save()
                        self.save_progress()
                except InputError:
                    raise
                except Exception:  # a fault of the device, which must not keep the command going
                    raise stop from None
            raise
        self._keep()

    def save(self, where: str = CHECKPOINTS) -> None:
        runner, recorder, pack = self.runner, self.recorder, self.runner.pack
        (recorder or runner).catch_up()
        rows, books = (
            range(len(pack.members)) if self.rows is None else self.rows,
            recorder.books if recorder else {},
        )
        label = Label(
            run_ids=[pack.run_ids[row] for row in rows],
            training_ids=[training_id(pack.members[row]) for row in rows],
            step=runner.step if recorder is None or recorder.ended_at is None else recorder.ended_at,
            code="+".join(self.codes),
            route=runner.engine.route,
            diagnostics=pack.first.condition.config["diagnostics"] if books else None,
            points=identity.digest("l", [book.points for book in books.values()]) if books else "",
            layout=identity.digest("s", {path: leaf.shape[1:] for path, leaf in runner.engine.state.items()}),
            after=pack.after,
            bases=[runner.bases[row] for row in rows],
        )
        logs = (item for name, book in books.items() for item in book.to_arrays(name).items())
        name = pack.id if where == CHECKPOINTS else f"{pack.id}-{label.step}-{label.layout}"
        self.folder.save_states(
            where, name, label, itertools.chain(restoring.arrays(runner, self.rows), logs)
        )

    def save_progress(self) -> None:
        """The curves so far, for the views."""
        if self.recorder is not None and self.recorder.curves.points:
            self.folder.save_progress(self.recorder.record_so_far())

    def _keep(self) -> None:
        """The final state, unless the folder has no room, or computing it again is about as quick."""
        runner, seconds = self.runner, time.monotonic() - self.began
        share = 1 if self.rows is None else len(self.rows) / runner.engine.count
        size = share * sum(leaf.nbytes for leaf in flatten(restoring.in_use(runner)).values())
        whole_way = (runner.step + runner.timetable.offline_steps) / max(runner.step - self.first_step, 1)
        is_worth_it = not runner.errors and 0 < size <= KEPT_BYTES_PER_SECOND * (1 + seconds * whole_way)
        if is_worth_it and self.folder.kept_bytes() + size <= self.options.keep_gb * 1e9:
            with contextlib.suppress(InputError):  # the results are whole without it
                self.save(KEPT)
