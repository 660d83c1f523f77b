"""Times `pipe`."""

from __future__ import annotations

import json
import re
import subprocess
import threading
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from machine import Command, execute

BASE = """
[corpus]
source = "en"
target = "de"
train.europarl = {{ files = [{source}, {target}] }}

[bpe]
vocab_size = 37000

[batch]
tokens = {tokens}
max_length = 255

[train]
updates = 1
"""


@dataclass
class Training:
    tokens_per_second: float
    peak_bytes: int
    step: dict[str, Any]


@dataclass
class Pipe:
    binary: Path
    work: Path
    data: Path
    device: str
    base_tokens: int

    def base_pipeline(self) -> str:
        source, target = (json.dumps(str(self.data / f"europarl-20k/train.{side}")) for side in ("en", "de"))
        (self.work / "base.toml").write_text(BASE.format(source=source, target=target, tokens=self.base_tokens))
        return str(self.work / "base.toml")

    def news(self, count: int) -> str:
        """Returns `count` English lines, taken evenly from newstest2014."""
        sgml = (self.data / "newstest/newstest2014-deen-ref.en.sgm").read_text()
        sources = re.findall(r"<seg[^>]*>(.*)</seg>", sgml)
        stride = max(1, len(sources) // count)
        return "".join(f"{line}\n" for line in sources[::stride][:count])

    def run(self, pipeline: str, options: Command, store: str = "store", ranks: int = 1) -> tuple[dict[str, Any], int]:
        """The last step's JSON, and the peak memory."""
        places: Command = ["--store", self.work / store, "--mirror", self.data, "--device", self.device]
        launcher: Command = ["mpirun", "--oversubscribe", "--bind-to", "none", "-n", ranks] if ranks > 1 else []
        finished = execute([*launcher, self.binary, "run", pipeline, "--json", "--offline", *places, *options])
        return json.loads(finished.stdout)["steps"][-1], finished.peak_bytes

    def folder(self, pipeline: str, step: str) -> Path:
        return Path(self.run(pipeline, ["--until", step])[0]["path"])

    def shortlist(self) -> Path:
        """The file that a `shortlist` step with the default settings learns for `multi30k`."""
        pipeline = self.work / "shortlist.toml"
        pipeline.write_text('[pipeline]\nextends = "multi30k"\n\n[shortlist]\n')
        return self.folder(str(pipeline), "shortlist") / "shortlist.json"

    def train(self, pipeline: str, updates: int, threads: int, store: str = "timing", ranks: int = 1) -> Training:
        self.run(pipeline, ["--until", "batch"], store)
        options: Command = ["--only", "train", "--force", "train", "--set", f"train.updates={updates}"]
        step, peak_bytes = self.run(pipeline, [*options, "--threads", threads], store, ranks)
        if step["runtime"]["ranks"] != ranks:
            raise SystemExit(f"{self.binary} was built without MPI")
        execute([self.binary, "gc", "--store", self.work / store, "--model", step["key"]])
        return Training(step["metrics"]["target_tokens_per_second"], peak_bytes, step)

    def translate(self, model: Path, text: str, options: Command) -> tuple[float, float]:
        """Seconds from the start to a first line, and then for all of `text`, with the model loaded."""
        command = [
            str(word) for word in (self.binary, "translate", "--model", model, "--device", self.device, *options)
        ]
        start = time.perf_counter()
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
            keyboard, screen = process.stdin, process.stdout
            assert keyboard and screen

            def type_in(lines: str) -> None:
                keyboard.write(lines)
                keyboard.flush()

            type_in(text[: text.index("\n") + 1])
            screen.readline()
            loaded = time.perf_counter()
            threading.Thread(target=type_in, args=[text]).start()
            if not all(screen.readline() for _ in range(text.count("\n"))):
                raise SystemExit(f"{' '.join(command)} ended early")
            end = time.perf_counter()
            keyboard.close()
        return loaded - start, end - loaded
