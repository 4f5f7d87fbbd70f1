"""A program that prints readings, one JSON object a line."""

import json
import os
import select
import signal
import subprocess
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

from shamba_edge_agent.errors import AgentError
from shamba_edge_agent.options import Options
from shamba_edge_agent.sources import fields
from shamba_edge_agent.sources.source import TICK_S, Chunk, Sample, idle_until
from shamba_edge_agent.wire.reading import MAX_CHANNELS, Reading


class CommandSource:
    """Runs the program without a shell, and again every `every_s` if it ends well."""

    def __init__(self, options: Options) -> None:
        wanted = 'a list like ["./probe", "--json"]'
        self._command = options.items("command", str, wanted)
        if not self._command:
            options.fail("command", f"is missing. Add it, as {wanted}")
        self._folder = options.file.parent
        self._device = options.text("device", "")
        self._every_s = options.number("every_s", 300, least=0.01)
        self._silence_s = options.number("silence_s", 900, least=0.01)
        self.name = Path(self._command[0]).name

    def read(self, position: str | None, *, follow: bool, stop: threading.Event) -> Iterator[Chunk]:
        while not stop.is_set():
            again_at = time.monotonic() + self._every_s
            with self._process() as (process, output):
                yield from self._listen(output, stop)
                if stop.is_set():
                    return
                self._check_exit(process)
            if not follow:
                return
            yield from idle_until(again_at, stop)

    @contextmanager
    def _process(self) -> Iterator[tuple[subprocess.Popen[bytes], IO[bytes]]]:
        try:
            process = subprocess.Popen(
                self._command,
                cwd=self._folder,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                # Python would otherwise keep its lines back until it had a pipe's worth.
                env=os.environ | {"PYTHONUNBUFFERED": "1"},
                start_new_session=True,
            )
        except OSError as error:
            raise AgentError(f"{self._command[0]}: {error.strerror}. Check the command.") from error
        assert process.stdout is not None
        with process:
            try:
                yield process, process.stdout
            finally:
                # The whole group, since a hung child of a script would keep its port open.
                with suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)

    def _listen(self, output: IO[bytes], stop: threading.Event) -> Iterator[Chunk]:
        """Yield what the program prints, until it closes its output or falls silent."""
        unfinished = b""
        heard_at = time.monotonic()
        waiting = select.poll()
        waiting.register(output, select.POLLIN)
        while not stop.is_set() and time.monotonic() - heard_at < self._silence_s:
            if not waiting.poll(1000 * TICK_S):
                yield Chunk()
                continue
            data = os.read(output.fileno(), fields.MAX_LINE_BYTES)
            if not data:
                yield self._parse([unfinished])
                return
            *lines, unfinished = (unfinished + data).split(b"\n")
            if len(unfinished) > fields.MAX_LINE_BYTES:
                lines, unfinished = [*lines, unfinished], b""
            chunk = self._parse(lines)
            yield chunk
            if chunk.readings or chunk.samples:
                heard_at = time.monotonic()
        if not stop.is_set():
            yield self._parse([unfinished])
            raise AgentError(f"{self.name} gave no reading for {self._silence_s:g} s. Check it.")

    def _check_exit(self, process: subprocess.Popen[bytes]) -> None:
        try:
            status = process.wait(timeout=5)
        except subprocess.TimeoutExpired:
            raise AgentError(f"{self.name} closed its output but did not end. Check it.") from None
        if status != 0:
            raise AgentError(f"{self.name} ended with status {status}. Run it by hand to see why.")

    def _parse(self, lines: list[bytes]) -> Chunk:
        readings, samples, problems = [], [], []
        texts = [line.decode(errors="surrogateescape").strip() for line in lines if line.strip()]
        for text in texts:
            # Objects are flat, so what precedes the last brace is noise or half of another line.
            noise, brace, rest = text.rpartition("{")
            try:
                device, t_us, values, faults = _parse_object(brace + rest, self._device)
            except ValueError as error:
                problems.append(f"{self.name} printed {fields.quoted(text)}: {error}")
                continue
            if noise:
                faults.append("it begins with noise")
            if faults:
                problems.append(f"{self.name} printed {fields.quoted(text)}: {faults[0]}")
            if t_us is None:
                samples.append(Sample(device, values))
            else:
                readings.append(Reading(device, t_us, values))
        return Chunk(readings, samples, problems, raw=[repr(text[:200]) for text in texts])


def _parse_object(text: str, device: str) -> tuple[str, int | None, dict[str, float], list[str]]:
    """Return a line's device, its time if it has one, its good values, and its faults."""
    try:
        found = json.loads(text)
    except (ValueError, RecursionError):
        found = None
    if not isinstance(found, dict):
        raise ValueError("it is not a flat JSON object")
    named, t = found.pop("device", device), found.pop("t", None)
    if not named or not isinstance(named, str):
        raise ValueError('it names no "device". Print one, or set it on the source')
    t_us = None if t is None else fields.time_us(str(t))
    values, faults = {}, []
    for channel, printed in found.items():
        try:
            if (value := fields.value(str(printed))) is not None:
                values[fields.name(channel)] = value
        except ValueError as error:
            faults.append(str(error))
    if not 0 < len(values) <= MAX_CHANNELS:
        raise ValueError(faults[0] if faults else f"it must have 1 to {MAX_CHANNELS} values")
    return fields.name(named), t_us, values, faults
