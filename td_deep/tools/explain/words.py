"""An explanation in a few plain sentences."""

import math
from collections.abc import Iterator, Sequence

from td_deep.metrics.catalog import RETURNS
from td_deep.results.digits import number, plural, printable
from td_deep.tools.explain.causes import Suspect, Trial
from td_deep.tools.explain.cures import Attempt, Cure, score_in_words
from td_deep.tools.explain.explanation import Explanation
from td_deep.tools.explain.growth import Growth, name_of
from td_deep.tools.explain.tally import Tally

SUSPECT_NAMES = {
    "step_size": "too large a step",
    "unseen_actions": "bootstraps from actions that the data lacks",
    "state_weighting": "the weighting of states",
    "moving_target": "a target that moves too fast",
    "unbounded_returns": "returns that have no bound",
}
_THEORY_BLAMES = {
    "triad": "the deadly triad",
    "step_size": "the step size",
    "secondary_step_size": "the second vector's step size",
    "regularization": "the regularization",
    "sampling": "the noise of sampled updates",
}


def sentences(found: Explanation) -> list[str]:
    """The last one leads into the command, where there is one."""
    lines = [_what_happened(found)]
    if found.control is not None:
        lines += [*_why(found, found.control), *_theory(found), *_where(found.where)]
        lines += [*found.notes, *_what_to_do(found)]
    return [printable(line) for line in lines]


def counted(tally: Tally) -> str:
    others = {"kept rising": tally.still_rising, "stayed high": tally.still_high, "failed": tally.failed}
    if tally.seeds == 1:
        states = {"blew up": tally.blew_up} | others
        return "it " + next((state for state, count in states.items() if count), "stayed in range")
    more = (f"{count} {state}" for state, count in others.items() if count)
    return _listed([f"{tally.blew_up} of {tally.seeds} seeds blew up", *more])


def _listed(parts: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(parts[:-1]), parts[-1]]))


def _what_happened(found: Explanation) -> str:
    peak = f"peaked at {number(found.peak_ratio)} times the bound"
    if found.blew_up_at is None:
        advice = " They are growing, though: train it for more steps, and ask again if it blows up."
        return (
            f"Run {found.run_id} did not blow up, so there is nothing to explain. Its values {peak}."
            + advice * (found.verdict == "growing")
        )
    peak = peak if math.isfinite(found.peak_ratio) else "overflowed"
    return f"Run {found.run_id} blew up at step {found.blew_up_at:,}, and its values {peak}."


def _evidence(trial: Trial, control: Tally) -> str:
    against = f", against {trial.control.lost} of {trial.control.seeds} unchanged" * (
        trial.control.seeds != control.seeds
    )
    return f"With {trial.change}, {counted(trial.tally)}{against}."


def _why(found: Explanation, control: Tally) -> Iterator[str]:
    def having(*findings: str) -> list[Suspect]:
        return [suspect for suspect in found.suspects if suspect.finding in findings]

    def names(suspects: list[Suspect]) -> str:
        return "; ".join(SUSPECT_NAMES[suspect.name] for suspect in suspects)

    causes = having("cause")
    support = plural(len(causes), "cause") if causes else "no cause"
    yield (
        f"Run again unchanged for {control.steps:,} steps, {counted(control)}. "
        f"The trials support {support}{':' if causes else '.'}"
    )
    for suspect in causes:
        yield f"- {SUSPECT_NAMES[suspect.name].capitalize()}. {_evidence(suspect.telling, control)}"
    if not causes and control.lost == 0:
        yield "The blow-up does not come back often enough for a trial to tell."
        return
    for findings, opening in (
        ("not_a_cause", "Removing these did not stop it"),
        ("delays", "Removing these may only have put it off"),
        ("unclear", "The counts are too small to tell about"),
        ("untested", "Not tested"),
    ):
        if suspects := having(findings):
            yield f"{opening}: {names(suspects)}."
    if not (causes or having("unclear", "untested")) and len(having("not_a_cause", "delays")) > 1:
        yield "Two of them may each be enough alone, or the cause may be none of the five."


def _theory(found: Explanation) -> Iterator[str]:
    if (theory := found.theory) is None or theory.predicted not in ("stable", "diverges"):
        return
    trials = [trial for suspect in found.suspects for trial in suspect.trials]
    known = [trial for trial in trials if trial.predicted in ("stable", "diverges")]
    agreeing = sum((trial.predicted == "stable") == trial.tally.holds for trial in known)
    word = "divergence" if theory.predicted == "diverges" else "that it is stable in the end"
    blame = f", from {_THEORY_BLAMES[theory.cause]}" if theory.cause else ""
    trials_too = f", and agrees with {agreeing} of the {plural(len(known), 'trial')} that it covers"
    yield f"Exact theory predicts {word}{blame}{trials_too * bool(known)}."


def _where(growth: Growth | None) -> Iterator[str]:
    if growth is None:
        return
    first, layer = growth.places[0], growth.layers[0]
    if first.state is not None:
        tied = [name_of(place) for place in growth.places[:3] if place.step == first.step]
        where = "in " + "; ".join(tied)
    else:
        where = "all over the stored observations"
        if region := growth.region:
            where = (
                f"where observation[{region.index}] is about {number(region.mean)}, "
                f"against {number(region.usual_mean)} in all the data"
            )
        where += f", for action {growth.action}" * (growth.action is not None)
    if len(growth.layers) == 1:
        weights = f"{growth.weight} moved furthest"
    else:
        weights = (
            f"the weights of {layer.name} {'grew most' if layer.doubled_at is None else 'doubled first'}"
        )
    yield f"Values grew first {where}, and {weights}. That is where it showed, and not why."


def _scored(found: Explanation, attempt: Attempt) -> str:
    if attempt.score is None or found.score is None:
        return ""
    words = f", with a {score_in_words(found.score)} of {number(attempt.score)}"
    if found.score in RETURNS and found.random_return is not None:
        is_poor = attempt.score <= found.random_return
        words += f", {'no better than' if is_poor else 'against'} {number(found.random_return)} at random"
    return words


def _what_to_do(found: Explanation) -> Iterator[str]:
    if (cure := found.cure) is None or cure.confirmation is None:
        yield _no_cure(found.cures)
        return
    tally = cure.confirmation.tally
    who = "It" if tally.seeds == 1 else f"All {tally.seeds} fresh seeds"
    yield (
        f"The best of {plural(len(found.cures), 'cure')} tried is {cure.words} ({cure.name}). "
        f"{who} stayed in range for {tally.steps:,} steps{_scored(found, cure.confirmation)}."
    )
    if (last := cure.last_step) is not None:
        later = [step for step in cure.branches if step > last]
        limit = f", but not from step {min(later):,}" if later else ", the last one tried"
        yield f"It still saves this run from step {last:,}{limit}:"
    elif cure.branches:
        yield "It did not save this very run from any step that was tried. To start again with it:"
    else:
        why = "cannot be applied" if cure.why_no_branches else "was not tried"
        yield f"It {why} in mid-run. To start again with it:"


def _no_cure(cures: Sequence[Cure]) -> str:
    if not cures:
        return "No cure was tried."
    best = cures[0]
    latest = (best.confirmation or best.first).tally
    return (
        f"None of {plural(len(cures), 'cure')} tried was confirmed. The nearest is {best.words} "
        f"({best.name}): in {latest.steps:,} steps, {counted(latest)}."
    )
