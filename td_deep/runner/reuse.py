"""Which finished runs may stand in for training them again: those whose computation is the same."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from td_deep.assembly import identity
from td_deep.assembly.assembler import Blueprint
from td_deep.results import provenance
from td_deep.results.packs import StoredRun
from td_deep.runner.basis import computes_alike, diagnostics_of
from td_deep.runner.building import Member
from td_deep.runner.options import Options
from td_deep.views.publishing import PublishedFolder
from td_deep.views.text import plural

LIBRARIES = ("torch", "numpy", "llvmlite", "gymnasium")  # whose versions can change a result


@dataclass
class Review:
    """Run ids, by what is to be done."""

    new: list[str] = field(default_factory=list)
    kept: list[str] = field(default_factory=list)
    unchecked: list[str] = field(default_factory=list)
    other_route: list[str] = field(default_factory=list)
    other_code: list[str] = field(default_factory=list)
    other_diagnostics: list[str] = field(default_factory=list)
    other_seeds: dict[str, Member] = field(default_factory=dict)  # not asked for

    @property
    def to_train(self) -> list[str]:
        return [*self.new, *self.other_route, *self.other_code, *self.other_diagnostics, *self.other_seeds]

    def lines(self, options: Options) -> Iterator[str]:
        said = {
            "Already finished there": self.kept,
            "Finished by other code, and kept unchecked, as reuse=any asks": self.unchecked,
            f"Finished on another route, so training again on {options.route}": self.other_route,
            "Finished by code that computes something else, so training again": self.other_code,
            "Finished with other diagnostics, so training again": self.other_diagnostics,
            "Other seeds of these conditions, which train again so that all are measured alike": [
                *self.other_seeds
            ],
        }
        yield from (f"{text}: {plural(len(runs), 'run')}." for text, runs in said.items() if runs)
        if self.other_code:
            yield "Their earlier results stay in the folder. With reuse=any they would be used as they are."


def review(asked: Mapping[str, Member], folder: PublishedFolder, options: Options) -> Review:
    found, checks_code = Review(), options.reuse == "same"
    stored, conditions = folder.runs_of_any_basis(), folder.conditions()
    shown = folder.runs()

    def is_current(run: StoredRun, member: Member) -> bool:
        is_built_in = identity.COMPUTATION not in member[0].condition.sources
        if run.basis and is_built_in and is_ours(run) and run.id in shown:  # so there is no need to trace
            return True
        return computes_alike(run.basis, member, run.pack.provenance.get("route", ""))

    def is_logged_otherwise(run: StoredRun, blueprint: Blueprint, in_its_row: bool) -> bool:
        if run.basis is None:  # an older format has only the folder's word
            logged = conditions[blueprint.condition.id].config["diagnostics"]
            return not logged.items() <= blueprint.condition.config["diagnostics"].items()
        scoring, logging = diagnostics_of(blueprint)
        return run.basis.scoring != scoring or (run.basis.logging != logging and not in_its_row)

    for run_id, member in asked.items():
        if (run := stored.get(run_id)) is None:
            found.new.append(run_id)
        elif options.route not in ("auto", run.pack.provenance.get("route")):
            found.other_route.append(run_id)
        elif (checks_code or run_id not in shown) and not is_current(run, member):
            found.other_code.append(run_id)
        elif is_logged_otherwise(run, member[0], in_its_row=False):
            found.other_diagnostics.append(run_id)
        else:
            (found.kept if checks_code or is_ours(run) else found.unchecked).append(run_id)
    blueprints = {blueprint.condition.id: blueprint for blueprint, _ in asked.values()}
    for run_id, run in stored.items():
        if run_id not in asked and (blueprint := blueprints.get(run.row["condition"])):
            member = blueprint, run.row["seed"]
            if is_logged_otherwise(run, blueprint, in_its_row=True) or (
                checks_code and not is_current(run, member)
            ):
                found.other_seeds[run_id] = member
    return found


def is_ours(run: StoredRun) -> bool:
    """Whether these very files of td_deep made it, with these versions of the libraries."""
    here, then = provenance.collect()["versions"], run.pack.provenance.get("versions", {})
    same_libraries = all(here[name] == then[name] for name in here.keys() & then.keys() & {*LIBRARIES})
    return same_libraries and run.code == provenance.code_fingerprint()
