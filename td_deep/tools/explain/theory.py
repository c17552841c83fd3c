"""What exact theory says of the run. It is set beside the trials, and decides nothing."""

from dataclasses import dataclass

from td_deep import exact
from td_deep.assembly.theory import MOST_WEIGHTS, method_of, why_no_theory
from td_deep.tools.explain.subject import Subject


@dataclass(frozen=True)
class Theory:
    predicted: str
    cause: str | None
    remedies: dict[str, str]  # in words, by their overrides
    text: str  # as `td-deep analyze` prints it


def theory_of(subject: Subject) -> Theory | None:
    model, settings = subject.task.model, subject.settings
    if model is None or why_no_theory(settings, subject.task):
        return None
    if (model.states if settings.network.is_table else model.features.shape[1]) > MOST_WEIGHTS:
        return None
    found = exact.analyze(model, method_of(settings))
    remedies = {remedy.overrides: remedy.change for remedy in found.remedies if remedy.overrides}
    return Theory(found.word, found.cause, remedies, found.explain())
