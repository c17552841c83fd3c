import gymnasium


class Counting(gymnasium.Env):
    """Counts 0, 1, 2 and ends. Each step pays its action."""

    observation_space = gymnasium.spaces.Discrete(3)
    action_space = gymnasium.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.count = 0
        return self.count, {}

    def step(self, action):
        self.count += 1
        return self.count, action, self.count == 2, False, {}


gymnasium.register("Counting-v0", entry_point=Counting)
