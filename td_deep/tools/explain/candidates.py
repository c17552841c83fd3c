"""The cures that fit a run, as overrides that a user would type."""

from collections.abc import Collection, Iterator
from typing import NamedTuple

from td_deep.tools.explain.subject import Subject
from td_deep.tools.explain.suspects import SHORTEST_LAG, bounded_discount
from td_deep.tools.explain.theory import Theory

# Of theory's remedies, these answer another question or change what the weights are.
_NO_CURES = ("gamma=", "network=", "batch_size=")


class Candidate(NamedTuple):
    words: str
    overrides: tuple[str, ...]


def _candidate(words: str, overrides: str) -> Candidate:
    return Candidate(words, tuple(overrides.split()))


def _smaller_step(subject: Subject, times: int) -> Candidate:
    return _candidate("a smaller step size", f"optimizer.lr={subject.settings.optimizer.lr / times:.6g}")


def candidates(subject: Subject, causes: Collection[str], theory: Theory | None) -> list[Candidate]:
    """Those aimed at a cause come first, since a budget cuts from the end."""
    found = [*_aimed(subject, causes), *_general(subject)]
    for overrides, words in theory.remedies.items() if theory else ():
        if not overrides.startswith(_NO_CURES):
            found.append(_candidate(words, overrides))
    return list({each.overrides: each for each in found}.values())


def stronger(subject: Subject, tried: list[Candidate]) -> list[Candidate]:
    """For when no single change works: two causes may each be enough."""
    step = _smaller_step(subject, 10)
    pairs = [
        Candidate(f"{each.words} and {step.words}", each.overrides + step.overrides)
        for each in tried
        if not any(word.startswith("optimizer.lr=") for word in each.overrides)
    ]
    gamma = subject.settings.training.gamma
    lower = [_candidate("a lower discount", f"gamma={each}") for each in (0.9, 0.5) if each < gamma]
    return [*pairs, _smaller_step(subject, 1000), *lower]


def _aimed(subject: Subject, causes: Collection[str]) -> Iterator[Candidate]:
    """A smaller step or a slower target puts off any blow-up, so each is offered only against its cause."""
    settings, config = subject.settings, subject.config
    if "unbounded_returns" in causes:
        for gamma in dict.fromkeys((bounded_discount(subject), 0.99)):
            yield _candidate("a discount", f"gamma={gamma}")
    if "step_size" in causes or not causes:
        yield from (_smaller_step(subject, times) for times in (3, 10, 100))
    if "moving_target" in causes or not causes:
        target = config["target"]
        lag = target.get("period", 1) * target.get("every", 1) / target.get("tau", 1)
        words = "a slower target network" if settings.target.lags() else "a target network"
        first = max(SHORTEST_LAG, round(3 * lag))
        yield from (_candidate(words, f"target=hard target.period={each}") for each in (first, 5 * first))
    if "state_weighting" in causes and config["replay"].get("exponent"):
        yield _candidate("replay without priorities", "replay.exponent=0")
    if "state_weighting" in causes and settings.data.is_off_policy and not settings.offline:
        yield _candidate("on-policy data", "data=on_policy")
    if "unseen_actions" in causes:
        if settings.offline and "cloning" in config["rule"]:
            yield _candidate("an actor that keeps to the data", "rule.cloning=2.5")
        elif settings.offline and not settings.rule.continuous and _is_replaceable(subject):
            yield _candidate("conservative Q-learning", "rule=cql")
        yield _candidate("bootstraps from the data's actions", "next_action=data")


def _general(subject: Subject) -> Iterator[Candidate]:
    settings, config = subject.settings, subject.config
    if config["network"].get("layer_norm") is False:
        yield _candidate("LayerNorm", "network.layer_norm=true")
    if isinstance(n := config["rule"].get("n"), int):
        yield from (_candidate("longer returns", f"rule.n={each}") for each in (5, 15) if each >= 2 * n)
    if settings.network.linear and not settings.network.is_table and _is_replaceable(subject):
        rule = "qrc" if settings.rule.control else "tdrc"
        yield _candidate("a gradient-TD rule", f"rule={rule}" + " target=none" * settings.target.lags())
    if not settings.network.deep:
        ridges = (each for each in (0.1, 1.0) if each > settings.optimizer.ridge)
        yield from (_candidate("ridge", f"optimizer.ridge={each}") for each in ridges)


def _is_replaceable(subject: Subject) -> bool:
    """Someone who studies a rule of their own is not helped by being told to use another."""
    return str(subject.config["rule"]["_target_"]).startswith("td_deep.")
