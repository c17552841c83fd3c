"""From requests to results: check everything, plan, train what is missing, follow up, and publish."""

import shlex
from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace

from td_deep.core.errors import InputError
from td_deep.metrics.catalog import EVALUATED, METRICS
from td_deep.results.grid import all_changes
from td_deep.results.records import OUTCOME, SHARES
from td_deep.results.results import Results, load
from td_deep.runner import branching, fallback, follow_ups, gpus, mixing, reuse, routes
from td_deep.runner.building import Builder
from td_deep.runner.interrupts import Torn
from td_deep.runner.local import speaker, train_here
from td_deep.runner.options import Options, Request
from td_deep.runner.plan import Pack, make_packs
from td_deep.runner.starts import Starts
from td_deep.views.publishing import PublishedFolder
from td_deep.views.text import plural

Launch = Callable[[Sequence[Pack], PublishedFolder, Options], None]


def execute(
    requests: Sequence[Request],
    options: Options,
    swept: Sequence[str] = (),
    name: str = "sweep",
    launch: Launch = train_here,
) -> Results | None:
    """The results of the requested runs; None after a dry run."""
    gpus.forget_faults()
    if launch is train_here:
        routes.check_device(options)
    campaign = Campaign(requests, options, name, launch)
    runs, folder, say = campaign.asked.runs, campaign.folder, campaign.say
    wanted, review = list(runs), campaign.review()
    packs, cohorts = campaign.plan(review.to_train)
    if not options.dry_run:
        seeds = defaultdict(list)
        for blueprint, seed in runs.values():
            seeds[blueprint.condition.id].append(seed)
        folder.prepare(campaign.conditions, swept, seeds)

    say(
        f"{plural(len(wanted), 'run')} of {plural(len(campaign.conditions), 'condition')}, into {folder.path}"
    )
    for note in dict.fromkeys(note for blueprint in campaign.blueprints for note in blueprint.notes):
        say(note)
    if branches := [blueprint.condition.config for blueprint in campaign.blueprints if blueprint.parent]:
        say(f"Changed from the parent: {all_changes(branches)}.")
    if repeats := sum(len(request.seeds) for request in requests) - len(wanted):
        say(f"Left out as repeats, since a swept key has no effect on them: {plural(repeats, 'run')}.")
    campaign.announce(review, packs, cohorts)
    if options.dry_run:
        for number, pack in enumerate(packs, 1):
            say(
                f"Pack {number}: {plural(len(pack.members), 'run')}, {pack.bytes / 1e6:,.1f} MB, "
                f"{pack.device} ({pack.route})"
            )
        return None
    if packs:
        say(f"To watch: td-deep board {shlex.quote(str(folder.path))}")
    try:
        campaign.train(packs)
    except KeyboardInterrupt as stop:
        if not isinstance(stop, Torn):
            folder.publish()  # what has finished so far
        raise
    folder.tidy()
    folder.publish()
    return load(folder.path, wanted)


class Campaign:
    """The runs that one command asks for, and their folder."""

    def __init__(self, requests: Sequence[Request], options: Options, name: str, launch: Launch) -> None:
        self.options, self.launch, self.say = options, launch, speaker(options).print
        self.builder, self.elsewhere = Builder(), launch is not train_here
        self.asked = self.builder.read(requests, options.follow_up)
        self.blueprints = list(dict.fromkeys(blueprint for blueprint, _ in self.asked.runs.values()))
        self.conditions = [blueprint.condition for blueprint in self.blueprints]
        self._check_metric()
        self.folder = mixing.folder_for(self.conditions, options.out, name, self.builder)

    def review(self) -> reuse.Review:
        """Other seeds of the asked conditions are asked for too, if they could not be shown beside these."""
        stored, limits = self.folder.runs_of_any_basis(), self.asked.follow_ups
        found = reuse.review(self.asked.runs, self.folder, self.options)
        self.asked.runs.update(found.other_seeds)
        for run_id in stored.keys() & found.to_train:  # what was followed up before is so again
            limits[run_id] = max(limits.get(run_id, 1), follow_ups.times_reached(stored[run_id]))
        return found

    def plan(self, run_ids: Collection[str]) -> tuple[list[Pack], int]:
        wanted, starts = set(run_ids), self._starts()
        runs = {run_id: member for run_id, member in self.asked.runs.items() if run_id in wanted}
        keys = {run_id: starts.key(member, member[0].timetable.steps) for run_id, member in runs.items()}
        packs, cohorts = make_packs(runs, self.options, keys, self.elsewhere)
        for pack in packs:  # a follow-up that cannot fit is refused now, and not after training
            if (times := max(map(self.asked.follow_ups.__getitem__, pack.run_ids))) > 1:
                longer = self.builder.longer(pack.first.condition, times)
                make_packs({"": (longer, 0)}, self.options, {}, self.elsewhere)
        for branch in dict.fromkeys(blueprint for blueprint, _ in runs.values()):
            if (parent := branch.parent) is not None:
                make_packs({"": (parent, 0)}, self.options, {}, self.elsewhere)
                branching.check_shapes(branch, parent)
        after = self.folder.latest_number()
        return [replace(pack, after=after) for pack in packs], cohorts

    def announce(self, review: reuse.Review, packs: Sequence[Pack], cohorts: int) -> None:
        for line in review.lines(self.options):
            self.say(line)
        starts, members = self._starts(), (self.asked.runs[run_id] for run_id in review.new)
        if starts.index and (count := sum(map(starts.has_only_other_codes, members))):
            self.say(
                f"Begun by code that computes something else, so starting over: {plural(count, 'run')}. "
                "With reuse=any they would go on from where it left them."
            )
        if packs:
            places = dict.fromkeys(f"{pack.device} ({pack.route})" for pack in packs)
            if self.options.verbose or self.options.dry_run:
                self.say(
                    f"{plural(cohorts, 'cohort')} in {plural(len(packs), 'pack')}, at most "
                    f"{max(pack.bytes for pack in packs) / 1e6:,.1f} MB each, on {' and '.join(places)}."
                )
            elif gpus_used := sorted({str(pack.device) for pack in packs if pack.device.type == "cuda"}):
                self.say(f"Training on {' and '.join(gpus_used)}.")
            fallback.report_lost(self.say)
            if not self.elsewhere and (why := routes.why_no_gpu(packs, self.options)):
                self.say(why)

    def train(self, packs: Sequence[Pack]) -> None:
        if packs:
            self.launch(packs, self.folder, self.options)
        limits = self.asked.follow_ups
        tried = {run_id: 0 for run_id, times in limits.items() if times > 1}
        while tried:
            stored = self.folder.runs()
            undecided = {
                run_id: run
                for run_id, last in tried.items()
                if (run := stored.get(run_id)) and run.is_undecided
                if last < follow_ups.times_reached(run) < limits[run_id]
            }
            if tried := {run_id: follow_ups.times_reached(run) for run_id, run in undecided.items()}:
                packs = follow_ups.plan_follow_ups(
                    undecided, self.asked, self.builder, self.folder, self.options, self.elsewhere
                )
                self.say(
                    f"Following up {plural(len(undecided), 'undecided run')}, "
                    f"for up to {max(pack.follow_up for pack in packs):,} times their steps."
                )
                self.launch(packs, self.folder, self.options)

    def _starts(self) -> Starts:
        return Starts(self.folder.states(), self.options, logged=True)

    def _check_metric(self) -> None:
        own = (name for blueprint in self.blueprints for name in blueprint.own_metrics)
        known = [*SHARES, *METRICS.keys() & {*OUTCOME, *EVALUATED}, *own]
        if self.options.metric not in known:
            raise InputError(
                f"metric: should be one of {', '.join(sorted(set(known)))}, not {self.options.metric!r}"
            )
