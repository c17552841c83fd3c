"""Hydra's own settings. A launch is one job to them, and what that cannot honor is refused."""

import contextlib
import copy
import itertools
import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import hydra
from hydra.core.config_loader import ConfigLoader
from hydra.core.global_hydra import GlobalHydra
from hydra.core.hydra_config import HydraConfig
from hydra.core.utils import JobReturn, JobRuntime, JobStatus, configure_log, env_override
from omegaconf import DictConfig, OmegaConf, flag_override
from omegaconf.errors import OmegaConfBaseException

from td_deep.core.errors import InputError
from td_deep.core.locations import CONF
from td_deep.sweep.axes import Axis

WHOLE_LAUNCH = "holds for a whole launch"
VERSION: dict[str, Any] = {"version_base": "1.3"} if hydra.__version__.startswith("1.3") else {}
_OF_ONE_JOB = re.compile(
    r"\$\{hydra:\s*(job\.(num|id|override_dirname)|overrides|runtime\.output_dir|(run|sweep)\.\w+)"
)


def written(config: DictConfig, key: str) -> Any:
    """A setting as plain data, with its interpolations left as they are."""
    parent, _, name = key.rpartition(".")
    holder = OmegaConf.select(config, parent) if parent else config
    if not isinstance(holder, DictConfig):
        return None
    value = dict(holder.items_ex(resolve=False, keys=[name])).get(name)
    return OmegaConf.to_container(value) if OmegaConf.is_config(value) else value


@contextlib.contextmanager
def own_loader(config_dir: os.PathLike[str] | None) -> Iterator[ConfigLoader]:
    """Hydra's global state is put back afterward, so that this works inside another Hydra app."""
    state, version = GlobalHydra.instance(), hydra.version.VersionBase.instance()
    outer, base, name = state.hydra, version.version_base, JobRuntime().get("name")
    try:
        state.clear()
        hydra.initialize_config_dir(str(CONF), job_name="td-deep", **VERSION)
        loader = state.config_loader()
        yield loader if config_dir is None else _extended(loader, [f"file://{config_dir}"])
    finally:
        state.hydra, version.version_base = outer, base
        JobRuntime().set("name", name)


def with_search_path(loader: ConfigLoader, master: DictConfig) -> ConfigLoader:
    """One that also lists the groups in `hydra.searchpath`."""
    return _extended(loader, list(master.hydra.searchpath)) if master.hydra.searchpath else loader


def _extended(loader: Any, places: list[str]) -> ConfigLoader:
    path = copy.deepcopy(loader.get_search_path())
    schema = path.get_path().pop()  # which must stay last
    for place in places:
        path.append("command-line", place)
    path.append(schema.provider, schema.path)
    return type(loader)(path)


def refuse_what_has_no_effect(master: DictConfig) -> None:
    usual = {"run.dir": "outputs/${now:", "sweep.dir": "multirun/${now:", "sweep.subdir": "${hydra.job.num}"}
    changed = [
        key for key, start in usual.items() if not str(written(master, f"hydra.{key}")).startswith(start)
    ]
    changed += [key for key in ("job.chdir", "output_subdir") if written(master, f"hydra.{key}")]
    if changed:
        raise InputError(
            f"hydra.{changed[0]}: a run has no folder of Hydra's; say where results go with out="
        )


def refuse_changes_to_hydra(master: DictConfig, composed: DictConfig) -> None:
    for key in ("hydra.sweeper", "hydra.launcher", "hydra.callbacks", "hydra.job.env_set"):
        if written(composed, key) != written(master, key):
            raise InputError(f"{key}: {WHOLE_LAUNCH}, so a swept choice cannot change it")


def refuse_what_a_task_cannot_see(master: DictConfig, overrides: Sequence[str]) -> None:
    """A launcher's task gets its conditions in a file, and its config lacks the command's overrides."""
    typed = {override.lstrip("+~").partition("=")[0] for override in overrides}
    for key in ("hydra.job.env_set", "hydra.launcher"):
        for name in re.findall(r"\$\{(?!hydra\.)(\w[\w.]*)\}", repr(written(master, key))):
            if key.endswith("env_set") or ("." in name and name in typed):
                raise InputError(f"{key}: under a launcher it cannot read ${{{name}}}; write the value out")


def refuse_shadowed_choices(settings: Any) -> None:
    """Hydra takes the first file of a name, which is td_deep's, and says nothing of the user's."""
    runtime = settings.runtime
    folders = {Path(source.path).resolve() for source in runtime.config_sources if source.schema == "file"}
    names = [f"{group.partition('@')[0]}/{choice}.yaml" for group, choice in runtime.choices.items()]
    for folder, name in itertools.product(sorted(folders - {CONF}), names):
        both = os.path.isfile(CONF / name) and os.path.isfile(folder / name)
        if both and (CONF / name).read_bytes() != (folder / name).read_bytes():
            raise InputError(f"{folder / name}: has the name of a built-in choice, which hides it; rename it")


def as_job(master: DictConfig, axes: Sequence[Axis], swept: Sequence[str]) -> DictConfig:
    """The config that callbacks see and that `env_set` reads: everything that the conditions share."""
    wanted = repr(written(master, "hydra.job.env_set"))
    if "${" not in wanted and not master.hydra.callbacks and not _logs(master):
        return master
    if varying := [key for key in swept if re.search(rf"\$\{{{re.escape(key)}[.}}]", wanted)]:
        raise InputError(f"hydra.job.env_set: {WHOLE_LAUNCH}, so it cannot depend on {varying[0]}")
    job = copy.deepcopy(master)
    with flag_override(job.hydra, "readonly", False):
        job.hydra.job.num, job.hydra.job.id, job.hydra.runtime.output_dir = 0, "0", os.getcwd()
    for axis in axes:
        if not (axis.composed or axis.deletes or axis.key in swept):
            with contextlib.suppress(OmegaConfBaseException):  # the key of a choice that is swept
                OmegaConf.update(job, axis.key, axis.values[0], force_add=axis.adds)
    return job


def _logs(config: DictConfig) -> bool:
    return config.hydra.runtime.choices["hydra/job_logging"] != "disabled"


@contextlib.contextmanager
def job_environment(job: DictConfig | None) -> Iterator[None]:
    with hydra_values(job):
        values = {} if job is None else dict(job.hydra.job.env_set)
    with env_override(values):
        yield


@contextlib.contextmanager
def hydra_values(config: DictConfig | None, text: str = "") -> Iterator[None]:
    """Lets `${hydra:...}` in this text read a config."""
    if found := _OF_ONE_JOB.search(text):
        raise InputError(
            f"${{hydra:{found[1]}}}: has no value, since conditions train together and not as jobs"
        )
    state: Any = HydraConfig.instance()
    outer, state.cfg = state.cfg, state.cfg if config is None else config
    try:
        yield
    finally:
        state.cfg = outer


@contextlib.contextmanager
def job_events(job: DictConfig, callbacks: Any, task_function: Any) -> Iterator[JobReturn]:
    """Logging and callbacks, which a launcher would otherwise see to."""
    result = JobReturn(
        overrides=written(job, "hydra.overrides.task"), working_dir=os.getcwd(), task_name="td-deep"
    )
    result.cfg = OmegaConf.masked_copy(job, [str(key) for key in job if key != "hydra"])
    result.hydra_cfg = OmegaConf.masked_copy(job, ["hydra"])
    with job_environment(job), hydra_values(job):
        if _logs(job):
            configure_log(job.hydra.job_logging, job.hydra.verbose)
        callbacks.on_job_start(config=job, task_function=task_function)
        try:
            yield result
            result.status = JobStatus.COMPLETED
        except Exception as error:
            result.return_value, result.status = error, JobStatus.FAILED
            raise
        finally:
            callbacks.on_job_end(config=job, job_return=result)
