"""All that is known of older formats. What they stored is converted here as it is read.

Format 2 added follow-ups and stored states, format 3 the outcome, and format 4 today's names.
"""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from td_deep.core.model import Array

# Where classes were until format 4. Ids still go by these names, and a config may use either.
_OLD_PACKAGES = {
    "td_deep.agent.rules.": "td_deep.rules.",
    "td_deep.agent.networks.": "td_deep.networks.",
    "td_deep.agent.optimizers.": "td_deep.optimizers.",
    "td_deep.agent.policies.": "td_deep.policies.",
    "td_deep.agent.replay.": "td_deep.experience.",
}
# Groups and settings that format 1 lacked. At these values an id leaves them out, so that old ids hold.
LATER_GROUPS: dict[str, dict[str, Any]] = {
    "normalize": {
        "name": "running",
        "_target_": "td_deep.agent.normalizers.running.RunningStatistics",
        "observations": False,
        "rewards": False,
        "clip": 10.0,
    },
    "intervention": {"name": "none", "_target_": "td_deep.agent.interventions.base.NoIntervention"},
}
LATER_SETTINGS: dict[str, Any] = {
    "envs": 1,
    "network.batch_norm": False,
    "network.dropout": 0.0,
    "network.layer_norm_gains": True,
    "network.noisy": False,
    "network.sparsity": 0.0,
    "network.spectral_norm": False,
    "next_action": "rule",
    "problem.action_range": None,
    "problem.files": [],
    "problem.repeatable": True,
    "problem.value_bound": None,
    "replay.burn_in": 0,
    "replay.clip_actions": False,
    "replay.columns": {},
    "replay.held_out": 0.0,
    "replay.unroll": 8,
    "rule.actor_width": None,
    "rule.dr3": None,
    "target.every": 1,
}
_LATER_IN_ONE_CLASS = {"td_deep.networks.conv.Conv": {"activation": "relu"}}
_RENAMED_STATE = (
    ("state/state/episode/world", "state/agent/episode/env_state"),
    ("state/state/", "state/agent/"),
    ("state/watch/pull", "state/stats/grad_norm"),
    ("state/watch/", "state/stats/"),
)
DEFINED_OTHERWISE = {
    1: "summed in another order, and defined the verdict, the bound and the growth rate otherwise",
    2: "defined the verdict, its forecast and some bounds otherwise, and took peaks and crossings at the end "
    "of a follow-up",
}


def sums_as_today(version: int) -> bool:
    return version > 1


def judges_as_today(version: int) -> bool:
    """Before, the norm of the weights also left out an actor's."""
    return version not in DEFINED_OTHERWISE


def _moved(name: Any, moves: Any) -> Any:
    found = (new + name[len(old) :] for old, new in moves if isinstance(name, str) and name.startswith(old))
    return next(found, name)


def _with_classes_moved(config: Mapping[str, Any], moves: list[tuple[str, str]]) -> dict[str, Any]:
    return {
        key: {**part, "_target_": _moved(part["_target_"], moves)}
        if isinstance(part, Mapping) and "_target_" in part
        else part
        for key, part in config.items()
    }


def current_config(stored: Mapping[str, Any]) -> dict[str, Any]:
    if stored.get("watched"):  # it describes a loop of the user's, which has none of td_deep's groups
        return dict(stored)
    config = _with_classes_moved(stored, [(old, new) for new, old in _OLD_PACKAGES.items()])
    config |= {group: dict(neutral) for group, neutral in LATER_GROUPS.items() if group not in config}
    if "diagnostics" in config:
        config["diagnostics"] = _current_diagnostics(config["diagnostics"])
    if isinstance(parent := config.get("parent"), Mapping):
        config["parent"] = {"training_id" if key == "course" else key: part for key, part in parent.items()}
        if isinstance(parent.get("config"), Mapping):
            config["parent"]["config"] = current_config(parent["config"])
    return config


def _current_diagnostics(stored: Any) -> Any:
    return {**stored, "metrics": stored.get("metrics", [])} if isinstance(stored, Mapping) else stored


def config_for_id(config: Mapping[str, Any]) -> dict[str, Any]:
    """As the first format that could hold it would have written it, and without the names of choices."""
    old = _with_classes_moved(config, list(_OLD_PACKAGES.items()))
    old = {key: {**part, "name": None} if isinstance(part, dict) else part for key, part in old.items()}
    for group, neutral in LATER_GROUPS.items():
        if old.get(group) == neutral | {"name": None}:
            del old[group]
    of_network = _LATER_IN_ONE_CLASS.get(old["network"]["_target_"], {})
    for name, value in (LATER_SETTINGS | {f"network.{k}": v for k, v in of_network.items()}).items():
        group, _, key = name.rpartition(".")
        holder = old[group] if group else old
        if key in holder and holder[key] == value:
            del holder[key]
    if "parent" in old:
        old["parent"]["course"] = old["parent"].pop("training_id")
    return old


def current_pack_header(header: dict[str, Any], read: Callable[[str, str], Array]) -> dict[str, Any]:
    """`read` gives one of the pack's arrays, by its kind and name."""
    header = {"follows_up": False, "bases": (), **header}
    columns = header["runs"]
    if header["format"] == 1 and "verdict" in columns:  # it is finished
        rates = np.array(columns["predicted_growth_rate"])
        columns["predicted"] = np.select([rates > 0, rates <= 0], ["diverges", "stable"], "unknown").tolist()
        columns |= {"followed_to": columns["steps"], "verdict_at_steps": columns["verdict"]}
        if "greedy_return" in header["shapes"]["snapshots"]:
            columns["greedy_return"] = read("snapshots", "greedy_return")[:, -1].tolist()
    return header


def current_label(header: dict[str, Any], file_name: str, read: Callable[[str], Array]) -> dict[str, Any]:
    """Of a file of states. A label with no training ids serves only the runs that it names."""
    label = {"training_ids" if key == "courses" else key: part for key, part in header.items()}
    if label.pop("format") > 1:
        return {"bases": ()} | label | {"diagnostics": _current_diagnostics(label["diagnostics"])}
    unsaid: dict[str, Any] = {
        "training_ids": [],
        "route": None,
        "diagnostics": None,
        "layout": "",
        "after": 0,
        "bases": (),
    }
    known = {"run_ids": label["run_ids"], "step": int(read("step")[0]), "points": file_name}
    return unsaid | known | {"code": "format 1"}


def current_array_name(stored: str, version: int) -> str | None:
    """In a file of states. None for what meant something else: format 1's bound was at least 1."""
    name = _moved(stored, _RENAMED_STATE) if version < 4 else stored
    return None if (version, name) == (1, "state/stats/track/bound") else name
