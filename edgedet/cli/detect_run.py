"""Run `detect` over its sources, and print and save what it finds."""

from __future__ import annotations

import itertools
import time
from collections import Counter
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Mapping, Sequence

import click

from edgedet.cli.interrupts import uninterrupted
from edgedet.cli.output import print_json, printable
from edgedet.errors import InputError
from edgedet.runtime import Detections, Detector
from edgedet.runtime.addresses import Address
from edgedet.runtime.parallel import DetectorPool, ordered_map
from edgedet.runtime.pictures import save_picture
from edgedet.runtime.records import Record, RecordFile
from edgedet.runtime.streams import Stream
from edgedet.runtime.video_writer import VideoWriter


@dataclass
class Run:
    detector: Detector
    call_options: Mapping[str, Any]
    stream_options: Mapping[str, Any]
    annotated: Mapping[Path | Address, Path]
    records: RecordFile | None
    masks: str | None
    as_json: bool
    failures: int = 0
    results: int = 0

    def over(self, sources: Sequence[Path | Address]) -> None:
        """A source that cannot be read is reported, and the rest still run."""
        for _, alike in itertools.groupby(sources, type):
            group = list(alike)
            if images := [source for source in group if isinstance(source, Path)]:
                self._images(images)
            for video in (source for source in group if isinstance(source, Address)):
                self._video(video)

    def _images(self, paths: list[Path]) -> None:
        pool = self.detector.pool if len(paths) > 1 else DetectorPool(self.detector, workers=1)

        def detect(path: Path) -> Detections | InputError:
            try:
                found = pool(path, **self.call_options)
                if self.annotated:
                    save_picture(found.draw(path), self.annotated[path])
            except InputError as error:
                return error
            return found

        with closing(ordered_map(detect, paths, pool.workers)) as results:
            for path, found in zip(paths, results):
                if isinstance(found, InputError):
                    self._fail(found)
                    continue
                with uninterrupted():
                    record = self._record(found, {"source": str(path)})
                self._print(record)

    def _video(self, address: Address) -> None:
        source = address.name if address.kind == "file" else address.target
        try:
            with self.detector.stream(source, **self.stream_options, **self.call_options) as stream:
                self._frames(stream, self.annotated.get(address))
        except InputError as error:
            self._fail(error)

    def _frames(self, stream: Stream, annotated: Path | None) -> None:
        video = VideoWriter(annotated, stream.rate, live=stream.live) if annotated else None
        started = time.monotonic()
        try:
            for frame in stream:
                picture = frame.draw() if video else None
                place = {"source": stream.name, "frame": frame.index, "time": round(frame.time, 3)}
                with uninterrupted():
                    if video:
                        video.write(picture, frame.arrived if stream.live else frame.time)
                    record = self._record(frame.detections, place)
                self._print(record)
        finally:
            if video:
                with uninterrupted():
                    video.close()
            summary = f"{stream.frames} frames, {stream.frames / max(time.monotonic() - started, 0.001):.1f} a second"
            if stream.live:
                summary += f"; dropped: {stream.dropped}, reconnects: {stream.reconnects}"
            click.echo(printable(f"{stream.name}: {summary}"), err=True)

    def _record(self, found: Detections, place: Record) -> Record:
        self.results += 1
        record = {**place, **found.to_dict(self.masks)}
        if self.records:
            self.records.write(record)
        return record

    def _print(self, record: Record) -> None:
        if self.as_json:
            print_json(record)
            return
        where = record["source"] + (f" frame {record['frame']}" if "frame" in record else "")
        labels = Counter(found["label"] for found in record["detections"])
        counts = ", ".join(f"{count} {label}" for label, count in labels.items())
        click.echo(printable(f"{where}: {counts or 'nothing found'}"))

    def _fail(self, error: InputError) -> None:
        self.failures += 1
        click.echo(printable(f"Error: {error}"), err=True)
