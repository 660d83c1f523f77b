"""What all checks share: the binary, the data, the sizes, and how `pipe run` is called."""

from __future__ import annotations

import json
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ours import Pipe

from gpu.commands import output_of
from gpu.verdict import require
from machine import Command

# One entry of `steps` in the output of `pipe run --json`.
Step = dict[str, Any]


@dataclass
class Setup:
    pipe: Pipe
    multi30k_updates: int
    base_updates: int
    base_sentences: int

    @property
    def on_gpu(self) -> bool:
        return self.pipe.device != "cpu"

    @property
    def precision(self) -> str:
        """The precision in which decoding and PyTorch are timed."""
        return "bf16" if self.on_gpu else "f32"

    def new_folder(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self.pipe.work))

    def run_command(self, pipeline: str, store: Path, options: Command) -> Command:
        places: Command = ["--store", store, "--mirror", self.pipe.data, "--device", self.pipe.device]
        return [self.pipe.binary, "run", pipeline, "--json", "--offline", *places, *options]

    def base_command(self, store: Path, updates: int) -> Command:
        options: Command = ["--until", "train", "--set", f"train.updates={updates}"]
        return self.run_command(self.pipe.base_pipeline(), store, options)

    def run(self, command: Command) -> dict[str, Step]:
        """Runs a `pipe run` command, and returns its steps by name."""
        return self.read_steps(output_of(command))

    def read_steps(self, output: str) -> dict[str, Step]:
        """Parses the output of `pipe run --json`. A training that fell back to another engine fails the check."""
        steps = {step["name"]: step for step in json.loads(output)["steps"]}
        engine = steps["train"]["runtime"]["engine"]
        is_ours = engine.startswith(self.pipe.device) and "portable" not in engine
        require(is_ours, f"The training ran on `{engine}`, not on our kernels for {self.pipe.device}.")
        return steps
