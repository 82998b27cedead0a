"""Detections as lines of JSON or rows of CSV. A frame is written at once, so the file is valid while it grows."""

from __future__ import annotations

import csv
import io
import json
from contextlib import suppress
from pathlib import Path
from typing import Any, Mapping

from edgedet.errors import InputError

Record = Mapping[str, Any]
"""`Detections.to_dict()` with a "source", and for a video a "frame" and a "time"."""

_SUFFIXES = (".csv", ".jsonl", ".ndjson")
_PLACE = ("source", "frame", "time")
_COLUMNS = (*_PLACE, "left", "top", "right", "bottom", "score", "class_id", "label")
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


class RecordFile:
    """It is created with the first record: a run that cannot start leaves, and replaces, nothing."""

    def __init__(self, path: Path, *, masks: bool, replace: bool) -> None:
        if path.suffix.lower() not in _SUFFIXES:
            raise InputError(f"The format of '{path}' is unknown. End its name with .jsonl or .csv.")
        if path.exists() and not replace:
            raise InputError(f"'{path}' exists. Name another file, or pass --force to replace it.")
        self._path, self._mode, self._is_csv = path, "w" if replace else "x", path.suffix.lower() == ".csv"
        self._columns = (*_COLUMNS, "mask") if masks else _COLUMNS
        self._file: io.FileIO | None = None

    def write(self, record: Record) -> None:
        text = self._rows(record) if self._is_csv else json.dumps(record) + "\n"
        if self._file is None:
            self._path.parent.mkdir(parents=True, exist_ok=True)
            self._file = io.FileIO(self._path, self._mode)
        data, written = text.encode(errors="backslashreplace"), 0
        try:
            while written < len(data):
                written += self._file.write(data[written:])
        except OSError:
            # A full disk takes part of a line.
            with suppress(OSError):
                self._file.truncate(self._file.tell() - written)
            raise

    def close(self) -> None:
        if self._file is not None:
            self._file.close()

    def _rows(self, record: Record) -> str:
        text = io.StringIO()
        table = csv.writer(text)
        if self._file is None:
            table.writerow(self._columns)
        place = [record.get(key) for key in _PLACE]
        for found in record["detections"]:
            mask = [json.dumps(found["mask"], separators=(",", ":"))] if "mask" in found else []
            row = (*place, *found["box"], found["score"], found["class_id"], found["label"], *mask)
            table.writerow(map(_plain, row))
        return text.getvalue()


def _plain(cell: Any) -> Any:
    """A spreadsheet would run a label or file name that starts like a formula."""
    return f"'{cell}" if isinstance(cell, str) and cell.startswith(_FORMULA_STARTS) else cell
