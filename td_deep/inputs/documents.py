"""YAML and JSON files that map keys to nested lists of numbers."""

import contextlib
import json
import math
import reprlib
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from td_deep.core.errors import InputError
from td_deep.core.model import Array
from td_deep.inputs.limits import MAX_ENTRIES, check_limit

MAX_BYTES = {".json": 64_000_000, ".yaml": 8_000_000, ".yml": 8_000_000}
MAX_DIMENSIONS = 3
MAX_LISTS = 500_000
TOO_DEEP = f"lists are nested more than {MAX_DIMENSIONS} deep"


class _Mapping(tuple[tuple[Any, Any], ...]):
    """Keys and values as written, so that a key given twice can be refused."""


def read_document(path: Path) -> list[tuple[str, Any]]:
    """Keys and their values, without those set to null."""
    suffix = path.suffix.lower()
    check_limit("too large (use .npz)", path.stat().st_size, "bytes", MAX_BYTES[suffix])
    text = path.read_text(encoding="utf-8-sig")
    try:
        if suffix == ".json":
            document = json.loads(text, object_pairs_hook=_Mapping, parse_int=float)
        else:
            document = _parse_yaml(text)
    except RecursionError:
        raise InputError(TOO_DEEP) from None
    except (json.JSONDecodeError, yaml.YAMLError) as error:
        cause = str(error).replace('in "<unicode string>",', "at")
        raise InputError(f"not valid {suffix[1:].upper()}: {cause}") from None
    if not isinstance(document, _Mapping) or not all(isinstance(key, str) for key, _ in document):
        raise InputError("expected keys and their values, such as 'transitions' and 'rewards'")
    return [(key, value) for key, value in document if value is not None]


class _Loader(yaml.CBaseLoader):
    """YAML 1.1's own types would read 1e-3 as text and 010 as eight. An alias shares its list, at no cost."""

    def construct_scalar(self, node: Any) -> Any:
        return None if node.value.lower() in ("", "~", "null") else _number(node.value)

    def construct_mapping(self, node: Any, deep: bool = False) -> Any:
        return _Mapping(self.construct_pairs(node, deep))


def _parse_yaml(text: str) -> Any:
    depth = 0
    for event in yaml.parse(text, _Loader):  # the loader recurses in C, where too deep a file would crash it
        depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
        if depth > MAX_DIMENSIONS + 1:
            raise InputError(f"line {event.start_mark.line + 1}: {TOO_DEEP}")
    documents = [document for document in yaml.load_all(text, _Loader) if document is not None]
    if len(documents) > 1:
        raise InputError("holds several YAML documents, separated by ---; keep one")
    return documents[0] if documents else None


def _number(text: str) -> float | str:
    """A decimal number or a fraction such as 1/3; other text stays as it is."""
    top, slash, bottom = text.partition("/")
    with contextlib.suppress(ValueError, ZeroDivisionError):
        return float(top) / float(bottom) if slash else float(top)
    return text


def to_array(key: str, value: Any) -> Array:
    """The first entry at each depth sets the shape, which is checked before the lists are walked."""
    shape: list[int] = []
    first = value
    while isinstance(first, list):
        if len(shape) == MAX_DIMENSIONS:
            raise InputError(f"{key}: {TOO_DEEP}")
        shape.append(len(first))
        first = first[0] if first else None
    check_limit(key, math.prod(shape), "numbers", MAX_ENTRIES)
    check_limit(key, math.prod(shape[:-1]), "lists", MAX_LISTS)
    array = np.empty(shape)
    _fill(array, value, key)
    return array


def _fill(array: Array, value: Any, place: str) -> None:
    if array.ndim == 0:
        number = _number(value) if isinstance(value, str) else value
        if not isinstance(number, float):
            raise InputError(f"{place}: expected a number, but found {_describe(value)}")
        array[...] = number
    elif not isinstance(value, list) or len(value) != len(array):
        expected = f"a list of {len(array)}, like the first"
        raise InputError(f"{place}: expected {expected}, but found {_describe(value)}")
    elif array.ndim == 1 and set(map(type, value)) <= {float}:
        array[:] = value
    else:
        for index, item in enumerate(value):
            _fill(array[index, ...], item, f"{place}[{index}]")


def _describe(value: Any) -> str:
    if isinstance(value, list):
        return f"a list of {len(value)}"
    if isinstance(value, _Mapping):
        return "keys and values"
    return "nothing" if value is None else reprlib.repr(value)
