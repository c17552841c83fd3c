"""One JSON file with everything that a rerun needs, and the numbers that it should give."""

import hashlib
import json
import math
import os
from collections import defaultdict
from collections.abc import Sized
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple, Self

from pydantic import BaseModel, ConfigDict, Field, JsonValue, model_validator

from td_deep.core.errors import InputError
from td_deep.results.formats import current_config
from td_deep.results.grid import Grid
from td_deep.results.packs import StoredRun, by_pack
from td_deep.results.provenance import environment
from td_deep.results.records import Condition
from td_deep.results.results import Results, load
from td_deep.results.storage import FORMAT, parse_versioned, reading, validated, write_file
from td_deep.views.markup import latex_text, to_latex
from td_deep.views.report import tables
from td_deep.views.text import plural
from td_deep.views.unfinished import Unfinished

MOST_BYTES = 256 * 2**20
# Every condition has these; it may have more, such as those that its rule logs.
ALWAYS = (
    "diverged_at",
    "growth_rate",
    "peak_ratio",
    "max_value",
    "value_error",
    "episode_return",
    "bound",
    "steps",
)


class _Strict(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)


class Environment(_Strict):
    code: str
    versions: dict[str, str]
    git: JsonValue
    working_folder_git: JsonValue
    hardware: JsonValue
    device: JsonValue
    route: JsonValue
    format: Annotated[int, Field(ge=1, le=FORMAT)] = 1  # of its results, which defines their verdicts


class Entry(_Strict):
    """One condition. Each list has an item per run."""

    id: str
    config: dict[str, JsonValue]
    sources: dict[str, str]
    deterministic: bool
    seeds: Annotated[list[Annotated[int, Field(ge=0, lt=2**63)]], Field(min_length=1)]
    verdicts: list[Literal["stable", "recovered", "undecided", "growing", "diverged", "failed"]]
    numbers: dict[str, list[float | Literal["inf", "-inf"] | None]]  # JSON has no infinity or NaN
    weights: list[str]  # hashes of the final weights
    environments: list[int]  # positions in the bundle's list

    @model_validator(mode="after")
    def _is_rectangular(self) -> Self:
        if not set(self.numbers) >= set(ALWAYS):
            raise ValueError(f"numbers must include {', '.join(ALWAYS)}")
        columns: list[Sized] = [self.verdicts, self.weights, self.environments, *self.numbers.values()]
        if {len(column) for column in columns} != {len(set(self.seeds))} or len(self.seeds) > len(
            self.weights
        ):
            raise ValueError("each list must have one item per distinct seed")
        return self

    def values(self, name: str) -> list[float]:
        stored = self.numbers.get(name, [None] * len(self.seeds))
        return [math.nan if value is None else float(value) for value in stored]


class Bundle(_Strict):
    format: int
    id: str
    bibtex: str
    latex: str
    swept: list[str]
    environments: list[Environment]
    conditions: Annotated[list[Entry], Field(min_length=1)]

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        used = {position for entry in self.conditions for position in entry.environments}
        if not used <= set(range(len(self.environments))):
            raise ValueError("a run names an environment that is not listed")
        if len({entry.id for entry in self.conditions}) < len(self.conditions):
            raise ValueError("a condition is listed twice")
        return self

    def content_id(self) -> str:
        """A hash of all but the id and the BibTeX entry, which quotes it."""
        content = json.dumps(self.model_dump(exclude={"id", "bibtex"}, exclude_defaults=True), sort_keys=True)
        return f"b{hashlib.sha256(content.encode()).hexdigest()[:16]}"

    def grid(self) -> Grid:
        return Grid(
            {e.id: Condition(e.id, current_config(e.config), e.sources) for e in self.conditions}, self.swept
        )

    def to_json(self) -> str:
        """A line per field and per condition."""
        fields = self.model_dump(exclude_defaults=True)
        conditions = ",\n  ".join(map(json.dumps, fields.pop("conditions")))
        lines = [f"{json.dumps(name)}: {json.dumps(value)}" for name, value in fields.items()]
        return "{\n " + ",\n ".join([*lines, f'"conditions": [\n  {conditions}\n ]']) + "\n}\n"


class Citation(NamedTuple):
    id: str
    bibtex: str
    latex: str
    notes: list[str]  # what the author should know before citing


def read_bundle(file: str | os.PathLike[str]) -> Bundle:
    path = Path(file)
    if not os.path.isfile(path):
        raise InputError(f"{path}: no such file")
    if path.stat().st_size > MOST_BYTES:
        raise InputError(f"{path}: larger than the {MOST_BYTES >> 20} MiB that a bundle may be")
    with reading(path), validated(path):
        return Bundle.model_validate(parse_versioned(path.read_bytes(), path))


def write_bundle(out: str | os.PathLike[str], file: str | os.PathLike[str]) -> Citation:
    results, path = load(out), Path(file)
    good = [run for run in results.select() if not run.failed]
    if not good:
        raise InputError(f"{results.path}: has no finished runs to bundle")
    bundle = to_bundle(load(out, [run.id for run in good]))
    if os.path.lexists(path) and not _holds(path, bundle.id):
        raise InputError(f"{path}: already exists, and may be cited; choose another name or delete it")
    write_file(path, bundle.to_json().encode(), key="bundle")
    notes = []
    if len(good) < len(results.stored):
        notes.append(f"Left out: {plural(len(results.stored) - len(good), 'failed run')}.")
    if watched := sum(results.conditions[run.row["condition"]].is_watched for run in good):
        notes.append(f"td-deep verify cannot repeat the {plural(watched, 'run')} watched in a loop of yours.")
    if unfinished := Unfinished.read(results.path).sentence:
        notes.append(f"{unfinished} The bundle holds only what is finished.")
    if any((run.pack.provenance["git"] or {}).get("dirty") for run in good):
        notes.append("td_deep had uncommitted changes, so its commit alone does not give these results.")
    sources = sorted({name for entry in bundle.conditions for name in entry.sources if ":" in name})
    notes += [f"Only the hash of {name} is inside: publish it beside the bundle." for name in sources]
    return Citation(bundle.id, bundle.bibtex, bundle.latex, notes)


def to_bundle(results: Results) -> Bundle:
    made_in = {
        pack: environment(pack.provenance) | {"format": pack.format} for pack in by_pack(results.select())
    }
    listed = list({json.dumps(each, sort_keys=True): each for each in made_in.values()}.values())
    positions = {pack: listed.index(each) for pack, each in made_in.items()}
    names = list(dict.fromkeys([*ALWAYS, *results.numbers]))
    pack_by_pack = [run for pack in positions for run in pack.runs if run.id in results.stored]
    weights = {run.id: _hash_weights(results, run.id) for run in pack_by_pack}
    runs: dict[str, list[StoredRun]] = defaultdict(list)
    for run in results.select():
        runs[run.row["condition"]].append(run)
    entries = [
        Entry(
            id=name,
            config=results.conditions[name].config,
            sources=results.conditions[name].sources,
            deterministic=bool(own[0].row["deterministic"]),
            seeds=[run.row["seed"] for run in own],
            verdicts=[run.row["verdict"] for run in own],
            numbers=_numbers(own, names),
            weights=[weights[run.id] for run in own],
            environments=[positions[run.pack] for run in own],
        )
        for name, own in runs.items()
    ]
    bundle = Bundle(
        format=FORMAT,
        id="",
        bibtex="",
        latex=to_latex(tables.settings(results)[0]),
        swept=results.swept,
        environments=[Environment.model_validate(fields) for fields in listed],
        conditions=entries,
    )
    bundle.id = bundle.content_id()
    bundle.bibtex = _bibtex(bundle)
    return bundle


def _numbers(runs: list[StoredRun], names: list[str]) -> dict[str, list[Any]]:
    columns = {name: [_storable(run.row.get(name, math.nan)) for run in runs] for name in names}
    return {name: column for name, column in columns.items() if name in ALWAYS or set(column) != {None}}


def _storable(value: float) -> Any:
    return None if math.isnan(value) else str(value) if math.isinf(value) else float(value)


def _hash_weights(results: Results, run_id: str) -> str:
    digest = hashlib.sha256()
    if not results.stored[run_id].failed:
        for _, values in sorted(results.parameters(run_id).items()):
            digest.update(values.tobytes())
    return digest.hexdigest()[:12]


def _holds(path: Path, bundle_id: str) -> bool:
    try:
        return read_bundle(path).id == bundle_id
    except InputError:
        return False


def _bibtex(bundle: Bundle) -> str:
    made = bundle.environments[0]
    runs = sum(len(entry.seeds) for entry in bundle.conditions)
    note = f"{plural(runs, 'run')} of {plural(len(bundle.conditions), 'condition')}"
    note += f"; td_deep {made.versions.get('td-deep', made.code)}"
    if isinstance(made.git, dict):
        note += f", commit {str(made.git['commit'])[:12]}{' with changes' if made.git['dirty'] else ''}"
    fields = {
        "author": r"{The td\_deep developers}",
        "title": rf"{{td\_deep}} results bundle {{{bundle.id}}}",
        "year": str(datetime.now(UTC).year),
        "note": latex_text(note),
    }
    lines = [f"  {name} = {{{value}}}," for name, value in fields.items()]
    return "\n".join([f"@misc{{td_deep_{bundle.id},", *lines, "}", ""])
