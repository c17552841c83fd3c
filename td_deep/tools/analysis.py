"""`td-deep analyze`: what exact theory says of a config, as data and in words."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from td_deep import exact
from td_deep.agent.networks.spiral import Spiral
from td_deep.agent.rules.base import trusted_form
from td_deep.assembly.assembler import Assembler
from td_deep.assembly.checks import check_rule
from td_deep.assembly.sampling import choose_sampling, state_weights
from td_deep.assembly.theory import method_of, true_values, why_no_theory
from td_deep.core.errors import InputError

UNKNOWN = ("fixed_point", "eigenvalues", "spectral_radius", "stable", "rates")


def analyze_config(config: Mapping[str, Any]) -> tuple[dict[str, Any], str]:
    settings, task, notes = Assembler().read(config)
    model, reason = task.model, why_no_theory(settings, task)
    if model is None:
        raise InputError(reason)
    sampling = choose_sampling(settings, task)
    check_rule(settings, task, sampling, linear_head=True)
    if reason is None:
        analysis = exact.analyze(model, method_of(settings))
        return analysis.to_json(), "\n".join([*notes, analysis.explain()])

    values = true_values(settings, model)
    data = dict.fromkeys(UNKNOWN) | {
        "predicted": "unknown",
        "true_values": values.max(1).tolist(),
        "state_weights": state_weights(model, sampling).tolist(),
    }
    if values.shape[1] > 1:
        data["true_action_values"] = values.tolist()
    form = trusted_form(settings.rule)
    if isinstance(settings.network, Spiral) and form is not None and form.family == "td":
        drift = exact.spiral_drift(model, method_of(settings), settings.network.epsilon)
        diverges = drift * settings.network.epsilon > 0
        words = (
            "Diverges, though on-policy: the values spiral outward"
            if diverges
            else "Stable: the values spiral inward"
        )
        return data | {
            "predicted": "diverges" if diverges else "stable",
            "stable": not diverges,
            "drift": drift,
        }, f"{words}, as dθ/dt = {drift:.6g} ‖V‖²."
    shown = np.array2string(values.max(1), precision=4, threshold=40, max_line_width=100)
    lines = [
        f"No prediction of stability ({reason}); train it to find out.",
        "The true values of the states are",
        shown,
    ]
    return data, "\n".join([*notes, *lines])
