"""Datasets in CSV and Parquet files."""

import csv
import math
import reprlib
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet

from td_deep.core.errors import InputError
from td_deep.core.model import Array
from td_deep.inputs.columns import FLAGS, ColumnLayout, Named, Recording, familiarity, find_layout
from td_deep.inputs.limits import MAX_NUMBERS, check_limit, check_rows

HEAD_CHARACTERS, HEAD_LINES = 100_000, 50  # the header lies within both
NUMBER = r"(?i)^[-+]?((\d+[.,]?\d*|[.,]\d+)(e[-+]?\d+)?|nan|inf|infinity)$"
ISO_DATE = r"^\d{4}-\d\d-\d\d"
MAYBE_THOUSANDS = r"^[-+]?[1-9]\d{0,2}[.,]\d{3}$"
TRUTHS = (("false", "true"), ("no", "yes"), ("f", "t"), ("n", "y"))
MISSING = ("na", "<na>", "null", "none")  # as R, pandas, SQL and Python write it
PARQUET_BATCH = 8_192  # rows
ERRORS = (pa.ArrowException, csv.Error)


def read_csv(path: Path, named: Named) -> Recording:
    header_row, delimiter, names = _header(path, named)
    layout = find_layout(names, named)
    skipped: list[int] = []

    def on_ragged_row(row: pyarrow.csv.InvalidRow) -> str:
        if row.text.replace(delimiter, "").strip():
            return "error"
        skipped.append(row.number)
        return "skip"

    stream = pyarrow.csv.open_csv(
        path,
        pyarrow.csv.ReadOptions(skip_rows=header_row, column_names=names, use_threads=False),
        pyarrow.csv.ParseOptions(
            delimiter=delimiter,
            newlines_in_values=True,
            ignore_empty_lines=False,
            invalid_row_handler=on_ragged_row,
        ),
        pyarrow.csv.ConvertOptions(
            include_columns=layout.names, column_types=dict.fromkeys(layout.names, pa.string())
        ),
    )
    table = _gather(stream)
    rows = np.setdiff1d(header_row + 1 + np.arange(len(table) + len(skipped)), skipped, assume_unique=True)
    return _recording(layout, table, rows, points_may_group=delimiter == ";")


def _header(path: Path, named: Named) -> tuple[int, str, list[str]]:
    """The first of the lines, and the delimiter, that give the most known names. Titles may stand above."""
    with path.open(encoding="utf-8-sig") as file:
        lines = file.read(HEAD_CHARACTERS).split("\n")[:HEAD_LINES]
    # numpy.savetxt writes the header as a comment, and by default separates with spaces.
    candidates = (
        (
            row,
            delimiter,
            next(csv.reader([line.removeprefix("# ")], delimiter=delimiter, skipinitialspace=True)),
        )
        for row, line in enumerate(lines, 1)
        for delimiter in ",;\t|" + " " * line.startswith("# ")
    )
    return max(
        candidates,
        key=lambda found: (familiarity(found[2], named), found[1] != " ", -found[0], len(found[2])),
    )


def read_parquet(path: Path, named: Named) -> Recording:
    with pyarrow.parquet.ParquetFile(path) as file:
        layout = find_layout(file.schema_arrow.names, named)
        check_rows("too large", file.metadata.num_rows, len(layout.names))
        table = _gather(file.iter_batches(PARQUET_BATCH, columns=layout.names))
    return _recording(layout, table, np.arange(len(table)), points_may_group=False)


def _gather(stream: Iterable[pa.RecordBatch]) -> pa.Table:
    """Read on only while the table is within the limits."""
    batches, rows, size = [], 0, 0
    for batch in stream:
        batches.append(batch)
        rows, size = rows + len(batch), size + batch.get_total_buffer_size()
        check_rows("too large", rows, batch.num_columns)
        check_limit("too large", size, "bytes in memory", 8 * MAX_NUMBERS)
    if not rows:
        raise InputError("no rows below the header")
    return pa.Table.from_batches(batches)


def _recording(layout: ColumnLayout, table: pa.Table, rows: Array, points_may_group: bool) -> Recording:
    cells = {name: _tidy(table[name]) for name in layout.names}
    filled = np.logical_or.reduce([column.is_valid().to_numpy() for column in cells.values()])
    if not filled.all():
        cells, rows = {name: column.filter(filled) for name, column in cells.items()}, rows[filled]
    if episode := layout.roles.get("episode"):
        cells[episode] = pc.index_in(cells[episode], cells[episode].unique(), skip_nulls=True)
    if (clock := layout.roles.get("time")) and clock not in layout.observations:
        cells[clock] = _ranks(clock, cells[clock], rows)
    texts = {name: column for name, column in cells.items() if pa.types.is_string(column.type)}
    _check_decimal_marks(texts, rows, points_may_group)
    flags = {layout.roles.get(role) for role in FLAGS}
    return Recording(
        layout, {name: _numbers(name, column, rows, name in flags) for name, column in cells.items()}, rows
    )


def _ranks(name: str, times: pa.ChunkedArray, rows: Array) -> pa.ChunkedArray:
    """Dates and nanoseconds do not fit a float, and only their order matters. ISO dates sort as text."""
    if pa.types.is_string(times.type) and not pc.all(pc.match_substring_regex(times, ISO_DATE)).as_py():
        if culprit := _first(name, times, rows, pc.invert(pc.match_substring_regex(times, NUMBER))):
            raise InputError(
                f"{culprit} is neither a number nor a date such as 2024-01-31; write it so, or if the rows "
                f"are in order set '+replay.columns.ignore=[{name}]'"
            )
        return times
    return pc.if_else(times.is_valid(), pa.chunked_array([pc.rank(times, tiebreaker="dense")]), None)


def _tidy(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Text loses its padding, and empty text becomes null."""
    if pa.types.is_dictionary(column.type):
        column = column.cast(column.type.value_type)
    if column.type not in (pa.string(), pa.large_string(), pa.string_view()):
        return column
    text = pc.utf8_trim_whitespace(column.cast(pa.string()))
    return pc.if_else(pc.equal(text, ""), None, text)


def _first(name: str, column: pa.ChunkedArray, rows: Array, where: pa.ChunkedArray) -> str | None:
    index = pc.index(where, True).as_py()
    return None if index < 0 else f"row {rows[index]}, column {name!r}: {reprlib.repr(column[index].as_py())}"


def _check_decimal_marks(texts: dict[str, pa.ChunkedArray], rows: Array, points_may_group: bool) -> None:
    """A file uses one decimal mark, and some number in it must show that it does not separate thousands."""

    def first_with(mark: str) -> str | None:
        found = (_first(name, text, rows, pc.match_substring(text, mark)) for name, text in texts.items())
        return next(filter(None, found), None)

    def always_groups(mark: str, columns: Iterable[pa.ChunkedArray]) -> bool:
        marked = (text.filter(pc.match_substring(text, mark)) for text in columns)
        return all(
            pc.all(pc.match_substring_regex(text, MAYBE_THOUSANDS), min_count=0).as_py() for text in marked
        )

    comma, point = first_with(","), first_with(".")
    if comma and point:
        raise InputError(
            f"numbers have both commas ({comma}) and points ({point}); use one decimal mark only"
        )
    if (comma or (point and points_may_group)) and always_groups("," if comma else ".", texts.values()):
        raise InputError(
            f"{comma or point} may have a decimal mark or a thousands separator; remove the separator, "
            "or write one more decimal"
        )


def _numbers(name: str, column: pa.ChunkedArray, rows: Array, flag: bool) -> Array:
    shape = [len(column)]
    while pa.types.is_nested(column.type) and hasattr(column.type, "value_type"):
        lengths = pc.list_value_length(column).fill_null(0).to_numpy()
        if (uneven := lengths != lengths[:1]).any():
            row = rows[uneven.argmax() // math.prod(shape[1:])]
            raise InputError(f"row {row}, column {name!r}: the list differs in length from the first")
        shape.append(lengths.max(initial=0))
        column = pc.list_flatten(column)
    if pa.types.is_string(column.type) and len(shape) == 1:
        return _parse(name, column, rows, flag).to_numpy()
    if pa.types.is_temporal(column.type) or pa.types.is_nested(column.type):
        raise InputError(f"the column {name!r} holds {column.type}, not numbers")
    return column.cast(pa.float64(), safe=False).to_numpy().reshape(shape)


def _parse(name: str, text: pa.ChunkedArray, rows: Array, flag: bool) -> pa.ChunkedArray:
    """Outside a flag, words count only if the whole column is one pair: N and F are not both false."""
    try:
        return text.cast(pa.float64())
    except pa.ArrowInvalid:
        lower = pc.utf8_lower(text)
        missing = pc.is_in(lower, pa.array(MISSING))
        text, lower = pc.if_else(missing, None, text), pc.if_else(missing, None, lower)
        for pair in TRUTHS:
            truth = pc.index_in(lower, pa.array(pair))
            if flag or truth.null_count == lower.null_count:
                text = pc.coalesce(truth.cast(pa.string()), text)
        if culprit := _first(name, text, rows, pc.invert(pc.match_substring_regex(text, NUMBER))):
            raise InputError(f"{culprit} is not a number" + ", or true or false" * flag) from None
        return pc.replace_substring(text, ",", ".").cast(pa.float64())
