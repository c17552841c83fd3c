from torch import nn


class Dueling(nn.Module):
    """A state's value plus each action's advantage (Wang et al. 2016), with dropout in the trunk."""

    def __init__(self, inputs, outputs, width=64, dropout=0.01):
        super().__init__()
        self.trunk = nn.Sequential(nn.Linear(inputs, width), nn.Dropout(dropout), nn.ReLU())
        self.value, self.advantages = nn.Linear(width, 1), nn.Linear(width, outputs)

    def forward(self, observations):
        features = self.trunk(observations)
        advantages = self.advantages(features)
        return self.value(features) + advantages - advantages.mean(-1, keepdim=True)
