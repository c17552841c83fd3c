"""`WatchCallback`: a `td_deep.Watcher` for Stable-Baselines3's DQN, SAC and TD3."""

import os
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

from torch import Tensor

from td_deep.agent.rules.base import Scope
from td_deep.agent.rules.continuous import SAC as OwnSAC
from td_deep.core.errors import InputError
from td_deep.tools.watcher.watcher import Watcher

try:
    from stable_baselines3 import DQN, SAC, TD3
    from stable_baselines3.common.callbacks import BaseCallback
except ImportError as error:
    raise ImportError("td_deep.sb3 needs Stable-Baselines3: pip install 'td-deep[sb3]'") from error

_SETTINGS = (
    *("learning_rate", "batch_size", "buffer_size", "learning_starts", "tau", "gradient_steps"),
    *("target_update_interval", "max_grad_norm", "ent_coef", "policy_delay", "n_envs"),
    *("exploration_initial_eps", "exploration_final_eps", "exploration_fraction", "use_sde"),
    *("target_entropy", "target_policy_noise", "target_noise_clip"),
)


class _Run(NamedTuple):
    watcher: Watcher
    described: dict[str, Any]  # a change in these makes another run


_RUNS: WeakKeyDictionary[Any, _Run] = WeakKeyDictionary()  # by model, which would save an attribute of ours


class WatchCallback(BaseCallback):
    """A model's calls of `learn` are one run, whose watcher is `watcher`. `options` are a `Watcher`'s."""

    def __init__(self, out: str | os.PathLike[str] | None = "outputs/watched", **options: Any) -> None:
        super().__init__()
        self.options = {"out": out, **options}
        self.watcher: Watcher
        self._earlier_steps = 0  # that the model has forgotten, as `learn` resets its count
        self._tapped: tuple[Any, Any] | None = None  # the buffer, and any `sample` that was set on it

    def _on_training_start(self) -> None:
        model: Any = self.model
        if not isinstance(model, DQN | SAC | TD3):
            raise InputError(f"WatchCallback: watches DQN, SAC and TD3, not {type(model).__name__}")
        found = _networks(model) | _description(model)
        described = found | {"online": None} | self.options | {"own": found["settings"], "policy": None}
        if (run := _RUNS.get(model)) is not None and run.described == described:
            # A new run would replace the first part, and take values that had blown up for its bound.
            self.watcher = run.watcher
            self.watcher.resume()
            self._earlier_steps = max(self.watcher.row["steps"] - model.num_timesteps, 0)
            return
        if model._n_updates:  # as when it is loaded from a file: the first part is another run, and is kept
            found["settings"] = found["settings"] | {"earlier_updates": model._n_updates}
        if isinstance(given := self.options.get("settings"), dict):
            given = found["settings"] | given
        options = found | self.options | {"settings": found["settings"] if given is None else given}
        if isinstance(model, SAC) and "bonus" not in options:
            options["bonus"] = _entropy_bonus(model, options["horizon"])
        try:
            self.watcher = Watcher(**options)
        except TypeError as error:
            raise InputError(f"WatchCallback: {error}") from error
        _RUNS[model], self._earlier_steps = _Run(self.watcher, described), 0

    def _on_step(self) -> bool:
        for info in self.locals["infos"]:
            if "episode" in info:
                self.watcher.episode(info["episode"]["r"])
                if isinstance(self.model, DQN):
                    self.watcher.log(epsilon=self.model.exploration_rate)
        return True

    def _on_rollout_end(self) -> None:
        """Drawing a batch would move NumPy's stream, so the watcher sees those that training draws.

        The tap is there only between rollouts, so other callbacks can pickle the buffer.
        """
        model: Any = self.model
        buffer = model.replay_buffer
        sample, self._tapped = buffer.sample, (buffer, vars(buffer).get("sample"))

        def tapped(*arguments: Any, **options: Any) -> Any:
            batch = sample(*arguments, **options)
            # Its `dones` leave out time limits.
            steps = batch.observations, batch.actions, batch.rewards, batch.next_observations, batch.dones
            self.watcher.update(self._earlier_steps + self.model.num_timesteps, *steps)
            return batch

        buffer.sample = tapped

    def _on_rollout_start(self) -> None:
        if self._tapped is not None:
            (buffer, own), self._tapped = self._tapped, None
            del buffer.sample
            if own is not None:
                buffer.sample = own

    def _on_training_end(self) -> None:
        self.close()

    def close(self, error: BaseException | None = None) -> None:
        """Stable-Baselines3 tells no callback of an exception, so a `with` block passes it on."""
        self._on_rollout_start()
        if hasattr(self, "watcher"):
            self.watcher.close(error)

    def __enter__(self) -> "WatchCallback":
        return self

    def __exit__(self, kind: Any, error: BaseException | None, traceback: Any) -> None:
        self.close(error)


def _networks(model: Any) -> dict[str, Any]:
    if isinstance(model, DQN):
        return {
            "network": model.q_net,
            "target_network": model.q_net_target,
            "optimizer": model.policy.optimizer,
        }

    actor = model.actor  # the watcher must not keep the model alive

    def mean_action(observation: Any) -> Tensor:
        """SAC's actor would store a distribution, and refuse one that is not finite."""
        return actor.get_action_dist_params(observation)[0].tanh()

    return {
        "network": model.critic,
        "target_network": model.critic_target,
        "optimizer": model.critic.optimizer,
        "policy": mean_action if isinstance(model, SAC) else actor,
    }


def _description(model: Any) -> dict[str, Any]:
    spec = model.get_env().get_attr("spec", [0])[0] if model.get_env().has_attr("spec") else None
    settings = {key: getattr(model, key) for key in _SETTINGS if hasattr(model, key)}
    settings = {
        key: value if isinstance(value, int | float | str) else "schedule" for key, value in settings.items()
    }
    settings |= {"train_freq": f"{model.train_freq.frequency} {model.train_freq.unit.value}"}
    if model.action_noise is not None:
        settings["action_noise"] = repr(model.action_noise).partition(" at 0x")[0]
    return {
        "gamma": model.gamma,
        "n_steps": getattr(model, "n_steps", 1),
        "horizon": getattr(spec, "max_episode_steps", None) if model.gamma == 1 else None,
        "seed": model.seed,
        "problem": getattr(spec, "id", "own environment"),
        "settings": {"rule": type(model).__name__, "net_arch": str(model.policy.net_arch), **settings},
        "online": model.replay_buffer.size() == 0,  # a loaded buffer may hold another policy's steps
    }


def _entropy_bonus(model: Any, horizon: float | None) -> float:
    """As for td_deep's own SAC, at the temperature that it starts from."""
    learned = model.log_ent_coef
    temperature = float(model.ent_coef_tensor if learned is None else learned.detach().exp())
    steps = horizon or (1 / (1 - model.gamma) if model.gamma < 1 else 0)
    scope = Scope(int(model.action_space.low.size), None, steps)
    return OwnSAC(temperature=temperature).largest_bonus(scope) if temperature else 0.0
