"""Compares `pipe serve` with `pipe translate` on the same sentences, and watches the server's latency and memory."""

from __future__ import annotations

import argparse
import asyncio
import json
import re
import statistics
import subprocess
import time
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import cycle, islice
from pathlib import Path

from machine import Command, execute

CLIENTS = 32


@dataclass
class Load:
    seconds: float
    latencies: list[float]
    translations: dict[str, str]

    def describe(self) -> str:
        milliseconds = [1000 * seconds for seconds in self.latencies]
        slow = statistics.quantiles(milliseconds, n=100)[98]
        return f"median {statistics.median(milliseconds):,.1f} ms, 99th percentile {slow:,.1f} ms"


async def run_client(port: int, sentences: Iterator[str], load: Load) -> None:
    """Speaks HTTP itself, since a library's work would take the cores from the server."""
    reader, writer = await asyncio.open_connection("127.0.0.1", port)
    for sentence in sentences:
        body = json.dumps({"q": sentence, "source": "en", "target": "de"})
        head = "POST /translate HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n"
        start = time.perf_counter()
        writer.write(f"{head}Content-Length: {len(body)}\r\n\r\n{body}".encode())
        [length] = re.findall(rb"content-length: (\d+)", await reader.readuntil(b"\r\n\r\n"))
        answer = json.loads(await reader.readexactly(int(length)))
        load.latencies.append(time.perf_counter() - start)
        load.translations[sentence] = answer["translatedText"]
    writer.close()


async def run_clients(port: int, sentences: list[str], clients: int) -> Load:
    load = Load(0, [], {})
    remaining = iter(sentences)
    start = time.perf_counter()
    await asyncio.gather(*(run_client(port, remaining, load) for _ in range(clients)))
    load.seconds = time.perf_counter() - start
    return load


def time_translate(command: Command, sentences: list[str]) -> tuple[float, list[str]]:
    """Returns the seconds without start-up, and the translations."""
    start = time.perf_counter()
    execute(command, f"{sentences[0]}\n")
    started = time.perf_counter()
    output = execute(command, "".join(f"{sentence}\n" for sentence in sentences)).stdout
    return time.perf_counter() - started - (started - start), output.split("\n")[:-1]


def resident_megabytes(process_id: int) -> float:
    [kilobytes] = re.findall(r"VmRSS:\s+(\d+)", Path(f"/proc/{process_id}/status").read_text())
    return int(kilobytes) / 1000


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pipe", type=Path, help="the binary")
    parser.add_argument("sentences", type=Path, help="English text, one sentence a line")
    parser.add_argument("--rounds", type=int, default=3, help="turns that each side gets")
    parser.add_argument("--requests", type=int, default=50_000, help="over which the memory is watched")
    parser.add_argument("options", nargs="+", help="for both commands, after --")
    args = parser.parse_args()
    sentences = args.sentences.read_text().splitlines()

    with subprocess.Popen(
        [args.pipe, "serve", "--port", "0", *args.options], stderr=subprocess.PIPE, text=True
    ) as server:
        assert server.stderr
        port = next(int(line.rsplit(":", 1)[1]) for line in server.stderr if "listening" in line)
        try:
            for _ in range(args.rounds):
                seconds, expected = time_translate([args.pipe, "translate", "--document", *args.options], sentences)
                load = asyncio.run(run_clients(port, sentences, CLIENTS))
                same = sum(load.translations[one] == other for one, other in zip(sentences, expected, strict=True))
                rate = len(sentences) / load.seconds
                print(f"{CLIENTS} clients: {rate:,.1f} sentences/s, {seconds / load.seconds:.0%} of translate's")
                print(f"  {load.describe()}; {same} of {len(sentences)} translations are the same")
            print(f"1 client: {asyncio.run(run_clients(port, sentences[:200], 1)).describe()}")
            for done in range(5000, args.requests + 1, 5000):
                asyncio.run(run_clients(port, list(islice(cycle(sentences), 5000)), CLIENTS))
                print(f"after {done:,} more requests: {resident_megabytes(server.pid):.1f} MB")
        finally:
            server.terminate()


if __name__ == "__main__":
    main()
