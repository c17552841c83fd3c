"""Until when: branch the run itself with its best cures, from several steps before it blew up."""

import copy
from collections.abc import Iterable

import numpy as np

from td_deep.core.errors import InputError
from td_deep.results.folder import Folder
from td_deep.runner.branching import check_shapes
from td_deep.tools.explain.cures import LONGER, Clinic, Cure
from td_deep.tools.explain.lab import Job
from td_deep.tools.explain.pacing import followed
from td_deep.tools.repeating import route_of

STEPS = 4  # evenly spread, from the run's first step to the last before it passed the threshold
BETWEEN = 3  # more for the best cure, between the last step that worked and the next that was tried
MOST_CURES = 2
FOLDER = "branches"


def rescue(clinic: Clinic) -> None:
    """Fills in the branches of the confirmed cures. A later branch has blown up whatever it does."""
    subject = clinic.subject
    cures = [cure for cure in clinic.ranked() if cure.is_confirmed][:MOST_CURES]
    if not cures or subject.crossed_at <= subject.first_step:
        return
    latest = max(subject.crossed_at - subject.settings.training.envs, subject.first_step)
    best, times = cures[0], LONGER if clinic.effort.branches_for_longer else 1
    _branch(clinic, "Branching the run", cures, np.linspace(latest, subject.first_step, STEPS), times)
    if best.last_step is not None and (later := [step for step in best.branches if step > best.last_step]):
        between = np.linspace(best.last_step, min(later), BETWEEN + 2)
        _branch(clinic, "Narrowing down the last step", [best], between, times)
    followed_up = set(best.branches) if times == LONGER else set()
    while best.last_step is not None and best.last_step not in followed_up:
        followed_up.add(best.last_step)
        _branch(clinic, "Following the last branch for longer", [best], [best.last_step], LONGER)
    if (clinic.lab.path / FOLDER).exists():  # so that the views draw the run beside its branches
        Folder(clinic.lab.path / FOLDER).relate(subject.results.path)


def _branch(clinic: Clinic, doing: str, cures: list[Cure], places: Iterable[float], times: int) -> None:
    subject, lab, envs = clinic.subject, clinic.lab, clinic.subject.settings.training.envs
    steps = list(dict.fromkeys(max(int(place) // envs * envs, subject.first_step) for place in places))
    planned: dict[str, tuple[Cure, int, Job]] = {}
    for cure in cures:
        try:
            jobs = {step: _job(clinic, cure, step, times) for step in steps}
            for job in [*jobs.values()][:1]:
                assert job.blueprint.parent is not None
                check_shapes(job.blueprint, job.blueprint.parent)
        except InputError as refusal:
            cure.why_no_branches = str(refusal)
            continue
        planned |= {job.name: (cure, step, job) for step, job in jobs.items()}
    kept = lab.within_budget([job for _, _, job in planned.values()])
    route = route_of(subject.run)  # on another, the parent would have other bits
    for job, runs in zip(kept, lab.train(doing, FOLDER, kept, route), strict=True):
        cure, step, _ = planned[job.name]
        cure.branches = dict(sorted((cure.branches | {step: clinic.attempt(runs)}).items()))


def _job(clinic: Clinic, cure: Cure, step: int, times: int) -> Job:
    """The branch that the command would give, followed for so many times its steps."""
    subject, name = clinic.subject, f"{cure.name}, from step {step:,}" + ", for longer" * (times > 1)
    parent = {"run": subject.run.id, "step": step, "config": copy.deepcopy(subject.stored.config)}
    config = followed(clinic.configs[cure.name], times) | {"parent": parent}
    return Job(name, clinic.lab.build(config, name, clinic.episodes), [subject.seed])
