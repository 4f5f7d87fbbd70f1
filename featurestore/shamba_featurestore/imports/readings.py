"""Import readings from a file of any size and layout."""

import tempfile
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, field
from typing import IO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from shamba_featurestore.errors import ShambaError
from shamba_featurestore.files import Column, Problem, Source, TableReader
from shamba_featurestore.files.rows import (
    ROW,
    as_mask,
    bad_rows_error,
    listed,
    no_rows_error,
    quoted,
)
from shamba_featurestore.imports.assignments import DEVICE_HEADERS
from shamba_featurestore.imports.merging import KNOWN_AT
from shamba_featurestore.imports.outcome import DEFAULTS, MEND_OR_SKIP, Imported, ImportOptions
from shamba_featurestore.ordering import integers, sort_order
from shamba_featurestore.parallel import in_parallel
from shamba_featurestore.readings import add_readings
from shamba_featurestore.settings import Settings
from shamba_featurestore.store import Store

TIME_HEADERS = ("timestamp", "date time", "time", "date")
BATCH_ROWS = 1_000_000
PROBLEMS_KEPT = 1_000
REJECTS_SHOWN = 5
_COMPRESSED = pa.ipc.IpcWriteOptions(compression="lz4")

Progress = Callable[[str, int, int | None], None]
"""Takes a stage, the rows done, and the rows in all if that is known yet."""


@dataclass(frozen=True)
class ReadingColumns:
    """Where a file has what, if not under the usual names: each a header or a position from 1."""

    device: str | None = None
    """Not a column: the id of the one device that the whole file is from."""
    device_column: str | None = None
    time: tuple[str, ...] = ()
    channels: Mapping[str, str] = field(default_factory=dict)
    """The column of each channel."""


def import_readings(
    store: Store,
    source: Source,
    options: ImportOptions = DEFAULTS,
    columns: ReadingColumns | None = None,
    progress: Progress = lambda stage, done, total: None,
) -> Imported:
    """Store a source's readings. The caller brings the days up to date.

    A value that its channel does not allow goes to `rejects`, as it would from a gateway.
    """
    columns = columns or ReadingColumns()
    reader = _open(source, store.settings, options, columns)
    channels = [name for name in store.settings.channels if reader.has(name)]
    counts = Counter({"stored": 0, "rejected": 0})
    rejected: list[Problem] = []

    def prepare(rows: pa.Table) -> tuple[pa.Table, Counter[str]]:
        table = rows.filter(np.logical_or.reduce([as_mask(rows[c].is_valid()) for c in channels]))
        if columns.device is not None:
            table = table.append_column("device", pa.repeat(columns.device.strip(), len(table)))
        distinct = _merge_repeats(table, channels, reader.note)
        repeated, empty = len(table) - len(distinct), len(rows) - len(table)
        return distinct, Counter(repeated=repeated, without_values=empty)

    # Nothing is stored until every row has been checked, so the parsed rows wait in a file.
    with tempfile.TemporaryFile() as waiting:
        total, counts["bad"], skipped = _check(reader, options, progress, waiting)
        for distinct, left_out in in_parallel(prepare, _batches(waiting)):
            readings = distinct.select(["device", "t", "known_at", *channels])
            added = add_readings(store, readings, correct=options.correct, dry_run=options.dry_run)
            counts.update(left_out, stored=added.stored, rejected=added.rejected)
            for index in sorted(added.reasons)[: REJECTS_SHOWN - len(rejected)]:
                rejected.append(Problem(distinct[ROW][index].as_py(), added.reasons[index]))
            progress("Storing", counts.total(), total)

    notes = [*reader.notes, *(f"Rejected, {problem}." for problem in rejected)]
    if rejected and not options.dry_run:
        notes.append("A rejected value is kept in the view `rejects`; its row's others are stored.")
    shown = {name: n for name, n in counts.items() if n or name in ("stored", "rejected")}
    return Imported(shown, skipped, notes)


def _open(
    source: Source, settings: Settings, options: ImportOptions, given: ReadingColumns
) -> TableReader:
    channels = listed(list(settings.channels), 50)
    if unknown := given.channels.keys() - settings.channels.keys():
        raise ShambaError(
            f"{quoted(min(unknown))} is not a channel. Choose from {channels}, "
            "or add it to shamba.toml."
        )
    if given.device is not None and (given.device_column or not given.device.strip()):
        raise ShambaError("Pass either --device with an id, or --device-column.")
    device = Column(
        "device",
        "id",
        required=True,
        headers=DEVICE_HEADERS,
        source=(given.device_column,) if given.device_column else (),
        hint="Pass --device-column COL, or --device ID if it is all from one device.",
    )
    wanted = [
        *([device] if given.device is None else []),
        Column("t", "time", True, TIME_HEADERS, given.time, hint="Pass --time COL."),
        KNOWN_AT,
        *(
            Column(
                name,
                "flag" if channel.kind == "state" else "number",
                headers=channel.aliases,
                source=(given.channels[name],) if name in given.channels else (),
                unit=channel.unit,
            )
            for name, channel in settings.channels.items()
        ),
    ]
    reader = TableReader(source, wanted, options, zone=settings.timezone)
    if not any(map(reader.has, settings.channels)):
        raise ShambaError(
            f"{reader.name} has no column for any of the channels {channels}. "
            "Pass --map COL=CHANNEL, or list its channels in shamba.toml."
        )
    reader.note_unused()
    return reader


def _check(
    reader: TableReader, options: ImportOptions, progress: Progress, good_rows: IO[bytes]
) -> tuple[int, int, list[Problem]]:
    """Read to the end. Give the number of rows, that of bad ones, and the first of those."""
    total = bad = 0
    problems: list[Problem] = []
    with ExitStack() as closing:
        writer = None
        for chunk in reader.chunks():
            if writer is None:
                writer = pa.ipc.new_stream(good_rows, chunk.table.schema, options=_COMPRESSED)
                closing.enter_context(writer)
            writer.write_table(chunk.table)
            total, bad = total + len(chunk.table) + len(chunk.problems), bad + len(chunk.problems)
            problems += sorted(chunk.problems)[: PROBLEMS_KEPT - len(problems)]
            if bad > PROBLEMS_KEPT and not options.skip_bad_rows:
                raise bad_rows_error(reader.name, problems, f"There may be more. {MEND_OR_SKIP}")
            progress("Checking", total, None)
    if bad and not options.skip_bad_rows:
        raise bad_rows_error(reader.name, problems, MEND_OR_SKIP)
    if not total:
        raise no_rows_error(reader.name)
    return total, bad, problems


def _batches(good_rows: IO[bytes]) -> Iterator[pa.Table]:
    """Read the rows back, in batches that are worth a commit each."""
    good_rows.seek(0)
    blocks: list[pa.RecordBatch] = []
    for block in pa.ipc.open_stream(good_rows):
        blocks.append(block)
        if sum(map(len, blocks)) >= BATCH_ROWS:
            yield pa.Table.from_batches(blocks)
            blocks = []
    if blocks:
        yield pa.Table.from_batches(blocks)


def _merge_repeats(table: pa.Table, channels: list[str], note: Callable[[str], None]) -> pa.Table:
    """Make one reading of the rows that share a device and time. A later row's value wins."""
    keys = [integers(table[name]) for name in ("device", "t")]
    order = sort_order(keys)
    order = np.arange(len(table)) if order is None else order
    same = np.logical_and.reduce([np.diff(key[order]) == 0 for key in keys])
    if not same.any():
        return table
    repeated = np.zeros(len(table), bool)
    repeated[order[1:][same]] = repeated[order[:-1][same]] = True
    groups = table.filter(repeated).group_by(["device", "t", "known_at"], use_threads=False)
    merged = groups.aggregate(
        [(ROW, "last"), *((c, how) for c in channels for how in ("last", "count_distinct"))]
    )
    values = pc.max_element_wise(*(merged[f"{c}_count_distinct"] for c in channels))
    if rows := merged[f"{ROW}_last"].filter(pc.greater(values, 1)).to_pylist():
        note(
            f"Rows that repeat a device and time with another value: {len(rows):,}, "
            f"such as row {min(rows)}. The later value was kept."
        )
    merged = merged.rename_columns({f"{name}_last": name for name in (ROW, *channels)})
    names = ["device", "t", "known_at", ROW, *channels]
    return pa.concat_tables([table.filter(~repeated).select(names), merged.select(names)])
