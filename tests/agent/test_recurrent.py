"""Networks with memory, beside PyTorch's own recurrent layers."""

import pytest
import torch
from torch import nn

from td_deep.agent.networks.call import split_weights
from td_deep.agent.networks.gru import Recurrent
from td_deep.agent.networks.initial import seeded
from td_deep.agent.networks.inspection import examine
from td_deep.core.random import Random
from td_deep.core.trees import tree_map
from td_deep.extend import InputError
from td_deep.problems.t_maze import EAST, NORTH, SOUTH, WEST, Maze, TMaze
from tests.support import assert_same_state, blueprint, stepped

STEPS = torch.randn(7, 5, 4, dtype=torch.float64, generator=torch.Generator().manual_seed(0))
GRU = "problem=cartpole network=gru network.width=5 dtype=float64 gamma=0.9 optimizer.lr=0.01 target=none"


class Around(nn.Module):
    def __init__(self, layer, call, width=3):
        super().__init__()
        self.layer, self.call, self.head = layer, call, nn.Linear(width, 2)

    def forward(self, x):
        return self.head(self.call(self.layer, x))


def examined(make, call, width=3):
    module = seeded(lambda: Around(make(), call, width), 0, torch.float64)
    return (
        module,
        examine(module, STEPS[0], 2),
        {k: v for part in split_weights(module) for k, v in part.items()},
    )


def over_time(layer):
    if isinstance(layer, nn.RNNBase):
        return layer(STEPS.transpose(0, 1))[0].transpose(0, 1) if layer.batch_first else layer(STEPS)[0]
    state, outputs = None, []
    for step in STEPS:
        state = layer(step, state)
        outputs.append(state[0] if isinstance(state, tuple) else state)
    return torch.stack(outputs)


@pytest.mark.parametrize(
    ("make", "call"),
    [
        (lambda: nn.GRUCell(4, 3), lambda cell, x: cell(x)),
        (lambda: nn.GRUCell(4, 3, bias=False), lambda cell, x: cell(x, x.new_zeros(len(x), 3))),
        (lambda: nn.LSTMCell(4, 3), lambda cell, x: cell(x)[0]),
        (lambda: nn.RNNCell(4, 3, nonlinearity="relu"), lambda cell, x: cell(x)),
        (lambda: nn.GRU(4, 3, 2), lambda layer, x: layer(x[None])[0][0]),
        (lambda: nn.GRU(4, 3), lambda layer, x: layer(x)[0]),
        (lambda: nn.RNN(4, 3, bias=False), lambda layer, x: layer(x[None])[1][0]),
        (lambda: nn.LSTM(4, 3, 2, batch_first=True), lambda layer, x: layer(x[:, None])[0][:, 0]),
        (lambda: nn.LSTM(4, 6, proj_size=3), lambda layer, x: layer(x[None])[1][0][-1]),
    ],
)
def test_step_by_step_a_layer_gives_what_pytorchs_gives_for_the_sequence(make, call):
    module, ours, tensors = examined(make, call)
    hidden = None
    for step, due in zip(STEPS, module.head(over_time(module.layer)), strict=True):
        head, _, hidden = ours(tensors, step, hidden=hidden)
        torch.testing.assert_close(head.outputs, due)
    assert hidden.shape == (5, ours.hidden_size)


@pytest.mark.parametrize(
    ("make", "call", "width"),
    [
        (lambda: nn.LSTM(1, 3, 2, bidirectional=True), lambda layer, x: layer(x.T[..., None])[0][1], 6),
        (lambda: nn.GRUCell(2, 3), lambda cell, x: cell(x[:, 2:], cell(x[:, :2])), 3),
    ],
)
def test_a_layer_that_reads_a_sequence_within_the_observation_remembers_nothing(make, call, width):
    module, ours, tensors = examined(make, call, width)
    assert ours.hidden_size == 0
    torch.testing.assert_close(ours(tensors, STEPS[1]).head.outputs, module(STEPS[1]))


def test_a_first_state_of_the_modules_own_is_refused():
    with pytest.raises(InputError, match="no first state, or zeros"):
        examined(lambda: nn.GRUCell(4, 3), lambda cell, x: cell(x, x.new_ones(len(x), 3)))


def test_a_state_that_would_not_be_carried_is_refused():
    module = nn.Linear(4, 2).double()
    module.register_forward_hook(lambda _, __, outputs: (outputs, outputs))
    with pytest.raises(InputError, match="carried from step to step"):
        examine(module, STEPS[0], 2)


@pytest.mark.parametrize(("envs", "capacity"), [(1, 13), (3, 21)])
def test_replay_starts_from_stored_states_and_takes_no_gradient_through_the_burn_in(envs, capacity):
    config = f"envs={envs} replay.capacity={capacity} replay.burn_in=2 replay.unroll=3 problem.time_limit=11"
    made = blueprint(f"{GRU} batch_size=8 {config}")
    agent = made.run.agent
    state = agent.init(torch.tensor(0), *made.weights(0))
    q = Recurrent(4, 5, 2, False).double()
    q.load_state_dict(state.weights)
    adam, hidden, stored, depths = torch.optim.Adam(q.parameters(), 0.01), [None] * envs, [], set()

    def advance(observation, before):
        return q.cell(q.input(observation).relu(), before)

    def values(places, observations):
        """`places` are in `stored`, one for each observation or all but the last."""
        reach = observations[-6:]
        state = stored[places[len(observations) - len(reach)]][1]
        for left, observation in zip(range(len(reach) - 1, -1, -1), reach, strict=True):
            state = advance(observation, state)
            state = state.detach() if left > 3 else state
        return q.output(state)

    for _ in range(30):
        state, steps = agent.collect(agent.act(state))
        for env in range(envs):
            step = tree_map(lambda field: field[env], steps) if envs > 1 else steps  # noqa: B023
            stored.append((step, hidden[env]))
            hidden[env] = (
                None if step.terminated or step.truncated else advance(step.observation, hidden[env]).detach()
            )
        items = agent.source.draw(
            state.memory, agent.random(state, "replay", state.updates), agent.gamma
        ).items
        state, _ = agent.learn(state)
        adam.zero_grad()
        for item in items.tolist():
            places = [item]
            while stored[places[0]][1] is not None and places[0] - envs >= max(len(stored) - capacity, 0):
                places.insert(0, places[0] - envs)
            step, seen = stored[item][0], [stored[place][0].observation for place in places]
            onward = (
                0 if step.terminated else 0.9 * values(places, [*seen, step.next_observation]).max().item()
            )
            ((step.reward + onward - values(places, seen)[step.action]) ** 2 / 2 / 8).backward()
            depths.add(len(places))
        adam.step()
    assert depths >= {1, 4, 7}
    torch.testing.assert_close(state.weights, dict(q.state_dict()), rtol=0, atol=1e-9)


@pytest.mark.parametrize("config", ["rule=pqn envs=2 replay.length=16 replay.minibatches=2", "rule=maxmin"])
def test_before_any_update_a_history_gives_the_values_that_acted(config):
    made = blueprint(f"{GRU} {config} replay.unroll=3")
    agent, acted = made.run.agent, []
    state = agent.init(torch.tensor(0), *made.weights(0))
    for _ in range(32 if "pqn" in config else 16):  # the second rollout begins within episodes
        acted.append(agent.values(state, state.episode.seen).reshape(-1, 2))
        state, _ = agent.collect(agent.act(state))
    if (batch := agent.source.rollout(state.memory, agent.gamma)) is None:
        batch = agent.source.ring.batch(state.memory.contents, torch.arange(16), agent.gamma, torch.ones(16))
    due = torch.stack(acted[-16:], 1).flatten(0, 1)
    torch.testing.assert_close(agent.values(state, batch.observation).flatten(0, 1), due)
    goes_on = ~batch.ends.flatten()[:15]
    onward = agent.values(state, batch.next_observation).flatten(0, 1)
    torch.testing.assert_close(onward[:15][goes_on], due[1:16][goes_on])
    assert not torch.allclose(
        agent.values(state, batch.observation.observations[..., -1, :]).flatten(0, 1), due
    )


def test_critics_remember_the_actions_and_each_network_has_its_own_state():
    made = blueprint("problem=pendulum rule=sac network=gru network.width=3 dtype=float64 replay.unroll=2")
    agent, acted = made.run.agent, []
    state = agent.init(torch.tensor(0), *made.weights(0))
    for _ in range(6):
        state = agent.act(state)
        acted.append(agent.outputs(state, state.weights, state.episode.seen, state.episode.action / 2))
        state, _ = agent.collect(state)
    steps = agent.source.ring.batch(state.memory.contents, torch.arange(6), agent.gamma, torch.ones(6)).first
    learner = agent.learner(state)
    torch.testing.assert_close(learner.online(steps.observation, steps.action), torch.stack(acted))
    second = learner.member(1).online(steps.observation, steps.action)
    torch.testing.assert_close(second[:, 0], torch.stack(acted)[:, 1])
    assert len(state.episode.hidden.reshape(3, 3).unique(dim=0)) == 3


def test_burn_in_counts_in_an_id_only_where_the_network_remembers():
    def ids(network):
        return {
            blueprint(f"problem=t_maze network={network} replay.burn_in={n}").condition.id for n in (0, 2)
        }

    assert (len(ids("mlp")), len(ids("gru"))) == (1, 2)


def test_expected_updates_are_refused():
    with pytest.raises(InputError, match="a recurrent one"):
        blueprint("problem=baird network=gru updates=expected")


@pytest.mark.ci
def test_generated_code_agrees_with_eager():
    config = f"{GRU} rule=double_q rule.n=2 replay=prioritized replay.burn_in=1 replay.unroll=2 steps=20"
    assert_same_state(*(stepped(config, route).run_state.agent.weights for route in ("native", "eager")))


def test_the_t_maze_pays_for_the_arm_that_its_sign_named():
    maze, zero = TMaze(torch.tensor(2)), torch.tensor(0)
    for goal, sign in ((NORTH, [1, 1, 0]), (SOUTH, [0, 1, 1])):
        state, found = Maze(zero, torch.tensor(goal)), []
        for action in (WEST, EAST, NORTH, EAST, EAST, SOUTH):
            seen = maze.observe(state).tolist()
            state, reward, ended = maze.step(state, torch.tensor(action), Random(zero, "", zero))
            found.append((seen, round(reward.item(), 2), bool(ended)))
        assert found == [
            *((sign, -0.1, False), (sign, 0, False), ([1, 0, 1], -0.1, False), ([1, 0, 1], 0, False)),
            *(([0, 1, 0], -0.1, False), ([0, 1, 0], 4 if goal == SOUTH else -0.1, True)),
        ]


@pytest.mark.slow
def test_memory_solves_the_t_maze_and_its_lack_guesses(train):
    returns = train("problem=t_maze network=gru,mlp seeds=5").runs.groupby("network")["greedy_return"]
    assert returns.min()["gru"] > 3.9
    assert returns.mean()["mlp"] < 2.6  # guessing earns 1.95, with a standard error of 0.2 here
