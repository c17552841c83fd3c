"""The ring, the priorities and the sum tree, against lists and hand arithmetic."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from td_deep.agent.replay import sum_tree
from td_deep.agent.replay.base import Draw
from td_deep.agent.replay.prioritized import Prioritized
from td_deep.agent.replay.ring import Ring
from td_deep.agent.replay.streams import Uniform
from td_deep.core.random import Random
from tests.agent.harness import move, numbers
from tests.support import stepped

GAMMA, ZERO = numbers(0.5), torch.tensor(0)


def random_at(step):
    return Random(ZERO, "test", torch.tensor(step), torch.float64)


def filled(source, count):
    memory = source.init(move(0, 0, 0))
    for reward in range(count):
        memory = source.store(memory, move(0, reward, 0))
    return memory


def prioritized(capacity, batch_size, exponent=0.5, span=1, first_steps_only=False):
    ring = Ring(capacity, 4, span, first_steps_only)
    return Prioritized(ring, batch_size, exponent=numbers(exponent), correction=numbers(1))


def with_errors(source, memory, errors):
    return source.after_update(memory, Draw(None, torch.arange(len(errors))), numbers(errors), ZERO)


@given(
    st.lists(st.sampled_from(["on", "on", "on", "ends", "cut"]), min_size=1, max_size=24),
    st.integers(1, 4),
    st.integers(1, 5),
    st.booleans(),
)
def test_the_ring_offers_what_a_list_of_the_latest_steps_would(kinds, span, spare, first_steps_only):
    """A step's reward is its number. Priorities ask for twice the span, and may admit a step late."""
    weighted = prioritized(2 * span + spare, 64, span=span, first_steps_only=first_steps_only)
    even = Uniform(Ring(span + spare, 4, span, first_steps_only), 256)
    memories = {source: source.init(move(0, 0, 0)) for source in (even, weighted)}
    history, firsts = [], [0]
    for number, kind in enumerate(kinds):
        if first_steps_only and kind == "on" and number + 1 - firsts[-1] == span:
            kind = "cut"  # such episodes last no longer than one return
        history.append(kind)
        firsts.extend([number + 1] * (kind != "on"))

        def window(start):
            return list(range(start, min([start + span, *(first for first in firsts if first > start)])))

        for source in memories:
            memory = memories[source] = source.store(
                memories[source], move(0, number, 0, ends=kind == "ends", cut=kind == "cut")
            )
            kept = range(len(history))[-source.ring.capacity :]
            due = {s for s in kept if window(s)[-1] <= number and (s in firsts or not first_steps_only)}
            assert source.is_ready(memory, ZERO) == bool(due)
            if due:
                batch = source.draw(memory, random_at(number), GAMMA).batch
                starts = batch.reward[:, 0].long().tolist()
                assert set(starts) == due if source is even else set(starts) <= due
                for start in set(starts):
                    row, steps = starts.index(start), window(start)
                    assert batch.reward[row, : len(steps)].tolist() == steps
                    assert batch.continues[row, : len(steps) - 1].all()
                    assert batch.discount[row, len(steps) - 1] == 0.5 * (history[steps[-1]] != "ends")
                    if history[steps[-1]] != "on" or steps[-1] == number:
                        assert not batch.continues[row, len(steps) - 1]


def test_priorities_give_the_probabilities_and_weights():
    source = prioritized(8, 20_000)
    memory = with_errors(source, filled(source, 4), [1, -4, 9, 16])
    draw = source.draw(memory, random_at(0), GAMMA)
    assert np.bincount(draw.items) / 20_000 == pytest.approx([0.1, 0.2, 0.3, 0.4], abs=0.012)
    assert (draw.batch.weight[:, 0] * 20_000).numpy() == pytest.approx(1 / (draw.items.numpy() + 1))
    memory = source.store(memory, move(0, 0, 0))
    assert sum_tree.mass(memory.extra.tree, torch.arange(6)).tolist() == [1, 2, 3, 4, 4, 0]


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_a_draw_just_under_one_finds_the_last_item_that_is_filled(dtype):
    tree = sum_tree.empty(500, torch.zeros((), dtype=dtype))
    sum_tree.assign(tree, torch.arange(100), torch.full((100,), 0.1, dtype=dtype))
    fractions = torch.tensor([0, 1 - torch.finfo(dtype).eps / 2, 1], dtype=dtype)
    assert sum_tree.find(tree, fractions).tolist() == [0, 99, 99]


def test_an_infinite_or_nan_error_leaves_the_priorities_usable():
    source = prioritized(500, 64, exponent=2)
    memory = with_errors(source, filled(source, 100), [1, np.inf, np.nan, 0])
    draw = source.draw(source.store(memory, move(0, 0, 0)), random_at(0), GAMMA)
    assert set(draw.items.tolist()) == {1, 2, 100}
    assert draw.batch.weight.isfinite().all()


@given(st.lists(st.integers(0, 5), min_size=1, max_size=600).filter(any), st.integers(0, 2**20 - 1))
def test_the_sum_tree_finds_what_a_search_of_the_running_sums_would(masses, position):
    tree, fraction = sum_tree.empty(len(masses), GAMMA), position / 2**20
    sum_tree.assign(tree, torch.arange(len(masses)), numbers(masses))
    due = np.searchsorted(np.cumsum(masses), fraction * sum(masses), side="right")
    assert sum_tree.find(tree, numbers([fraction])).item() == due


def test_first_visit_monte_carlo_with_sample_averages_is_the_mean_of_first_returns():
    """On a walk that pays 1 at the right exit, an episode's return is the same from all its states."""
    config = "rule=mc rule.first_visit=true schedule=per_state schedule.power=1 optimizer.lr=1 dtype=float64"
    state = stepped(f"problem=random_walk {config} steps=60 seeds=4").run_state.agent
    for run, steps in enumerate(zip(*state.memory.contents.steps[:8], strict=True)):
        seen, _, rewards, _, ends, *_ = (field[:60].numpy() for field in steps)
        episode, returns = ends.cumsum() - ends, {}
        for t in range(state.updates[run]):
            returns.setdefault(seen[t], {})[episode[t]] = rewards[episode == episode[t]].sum()
        assert len(returns) >= 2
        for place, by_episode in returns.items():
            assert state.weights["table"][run, place, 0] == pytest.approx(np.mean(list(by_episode.values())))


def test_without_replay_an_update_is_on_the_steps_since_the_last():
    state = stepped("problem=w_2w train_every=4 steps=12 dtype=float64", "eager").run_state.agent
    assert (state.updates.item(), state.memory.extra.item.item()) == (3, 12)
    assert state.weights["weight"].item() == pytest.approx(1.08**3)
