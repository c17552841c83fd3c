"""A real agent beside plain PyTorch: ordinary modules, autograd and torch.optim, on the same batches."""

import torch
from torch import nn

from td_deep.core.trees import tree_map
from tests.support import blueprint

GAMMA, LR, TAU, WIDTH = 0.9, 0.01, 0.1, 6
COMMON = f"dtype=float64 gamma={GAMMA} optimizer.lr={LR} network.width={WIDTH} problem.time_limit=25"
REPLAYED = f"{COMMON} batch_size=24 replay.warmup=0"


class Beside:
    """An agent that has collected some steps, with a target network that already differs."""

    def __init__(self, overrides, steps=60):
        made = blueprint(overrides)
        self.agent = made.run.agent
        state = self.agent.init(torch.tensor(0), *made.weights(0))
        for _ in range(steps):
            state, _ = self.agent.collect(self.agent.act(state))
        if made.settings.target.lags():
            state = state._replace(target_weights=tree_map(lambda w: 1.3 * w, state.target_weights))
        self.state = state

    def learn(self):
        """The batch that the agent learned from, and the streams that its rule and its extras drew from."""
        streams = [self.agent.streams(self.state, occasion)("rule") for occasion in ("", "extras' ")]
        self.state, self.info = self.agent.learn(self.state)
        return self.info.batch, *streams


class Plain(nn.Module):
    """Written apart from the package's perceptron, with the same names for its tensors."""

    def __init__(self, tensors):
        super().__init__()
        shapes = [tensors[f"layers.{i}.weight"].shape for i in range(3)]
        self.layers = nn.ModuleList(nn.Linear(inputs, outputs) for outputs, inputs in shapes)
        self.norms = self.batch_norms = [nn.Identity()] * 3
        if "norms.0.weight" in tensors:
            self.norms = nn.ModuleList(nn.LayerNorm(WIDTH) for _ in range(2))
        if "batch_norms.0.weight" in tensors:
            self.batch_norms = nn.ModuleList(nn.BatchNorm1d(n, 1e-3, 0.01) for _, n in shapes)
        self.double().load_state_dict(tensors)

    def features(self, *inputs):
        hidden = torch.cat(inputs, -1)
        for i in range(2):
            hidden = self.norms[i](self.layers[i](self.batch_norms[i](hidden))).relu()
        return self.batch_norms[2](hidden)

    def forward(self, *inputs):
        return self.layers[2](self.features(*inputs))


def members_of(tensors, count):
    if count is None:
        return [tensors]
    return [{name: stacked[k] for name, stacked in tensors.items()} for k in range(count)]


class Trained:
    """One network, or an ensemble of `count`, with its target and its Adam."""

    def __init__(self, held, count=None, betas=(0.9, 0.999)):
        self.count = count
        self.online = nn.ModuleList(map(Plain, members_of(held.weights | held.buffers, count)))
        self.target = nn.ModuleList(map(Plain, members_of(held.buffers | held.target_weights, count))).eval()
        self.adam = torch.optim.Adam(self.online.parameters(), LR, betas)

    def descend(self, loss, clip=None):
        self.adam.zero_grad()
        loss.backward()
        if clip:
            nn.utils.clip_grad_norm_(self.online.parameters(), clip)
        self.adam.step()

    def follow(self):
        moving = self.online.state_dict()
        for name, tensor in self.target.state_dict().items():
            if tensor.is_floating_point():
                tensor.lerp_(moving[name], TAU)

    def assert_equals(self, held, target=True, tolerance=1e-9):
        pairs = [(self.online, held.weights | held.buffers), (self.target, held.target_weights)]
        for modules, tensors in pairs[: 1 + target]:
            for module, ours in zip(modules, members_of(tensors, self.count), strict=True):
                theirs = module.state_dict()
                for name, tensor in ours.items():
                    torch.testing.assert_close(tensor, theirs[name], rtol=0, atol=tolerance)
