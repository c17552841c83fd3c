"""What a search that found nothing has covered, and what it has not."""

import math
from collections.abc import Iterator

from td_deep.tools.falsify.judge import FAR, Judge
from td_deep.tools.falsify.problems import MOST_SKEW, REWARDED, USUAL_RATIO, step_divisor
from td_deep.tools.falsify.search import Record, Search
from td_deep.tools.falsify.writing import size_of
from td_deep.views.text import plural


def nothing_found(search: Search) -> str:
    record = search.record
    lines = [f"No counterexample in {record.tried.total():,} problems, in {record.seconds:.0f} s."]
    for family in dict.fromkeys(family for family, _ in record.tried):
        counts = (f"{count:,} {how}" for (each, how), count in record.tried.items() if each == family)
        lines.append(f"  {family}: {', '.join(counts)}")
    lines += ["Apart from the known ones, they had:", *(f"  {line}" for line in _covered(search))]
    return "\n".join([*lines, *_how_near(record), *_how_hard(record, search.judges[0]), _beyond(search)])


def _covered(search: Search) -> Iterator[str]:
    limits, judges = search.limits, search.judges
    family, settings = judges[0].family, judges[0].template.settings
    actions = max(judge.family.actions for judge in judges)
    yield f"up to {size_of((limits.states, actions, limits.features))}"
    if not family.reads_features:
        yield "features that play no part, since the network is a table"
    elif limits.unit_features:
        yield "features of length 1 in every state"
    else:
        lengths = ", ".join(f"{length:g}" for length in dict.fromkeys(family.lengths))
        yield f"features of one sign or both, whose longest vector has one of the lengths {lengths}"
    if any(judge.family.sampling == "weights" for judge in judges):
        yield f"state weights that differ by a factor of up to {math.exp(MOST_SKEW):.0f}"
    if any(judge.family.sampling == "policy" for judge in judges):
        yield f"importance ratios of up to {limits.max_ratio or USUAL_RATIO:g}"
    endings = (
        "an ending in every state"
        if family.least_ending
        else "endings in some"
        if limits.endings
        else "no endings"
    )
    yield f"γ = {settings.training.gamma:g}, rewards in {REWARDED:.0%} of the random ones, and {endings}"
    steps = " to ".join(
        f"{each:,}" for each in dict.fromkeys((search.first_steps, max(j.steps for j in judges)))
    )
    divided = family.slows_down and step_divisor(max(family.lengths)) > 1
    yield (
        f"runs of {steps} steps at step size {settings.optimizer.lr:g}"
        + ", divided by the squared length of long features" * divided
    )


def _how_near(record: Record) -> Iterator[str]:
    if record.closest_size:
        yield (
            f"The closest had {size_of(record.closest_size)}. It ended at {record.closest:.3g} times what "
            f"its initial weights and rewards explain, and {FAR:g} times is needed."
        )
    if record.too_large_a_step:
        yield (
            f"Set aside: {record.too_large_a_step:,} that went that far, but not at a smaller step size "
            "or on other seeds."
        )


def _how_hard(record: Record, judge: Judge) -> Iterator[str]:
    if (span := judge.template.settings.rule.value_range()) is not None:
        yield f"This rule's values cannot leave {span[0]:g} to {span[1]:g}, so no search could find one."
    elif record.compared and record.unstable_for_td:
        yield (
            f"For comparison, plain linear TD(0) is unstable on {record.unstable_for_td:,} of the "
            f"{plural(record.compared, 'random problem')}, by exact theory."
        )
    elif record.compared:
        yield (
            f"Even plain linear TD(0) is stable on all {record.compared:,} random problems, so this says "
            "little of the method; raise gamma or loosen the limits."
        )


def _beyond(search: Search) -> str:
    limits = search.limits
    more = f"--problems {4 * search.record.tried.total()} --states {min(2 * limits.states, 16)}"
    more += f" --features {min(2 * limits.features, 16)}"
    return f"This is no proof that there is none. To search further, add: {more}"
