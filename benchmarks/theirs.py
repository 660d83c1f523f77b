"""Times PyTorch and CTranslate2, and lists the settings among which each one's best is sought."""

from __future__ import annotations

import json
import sys
from dataclasses import dataclass, field

import machine
from machine import HERE, Command, execute

# glibc otherwise returns each large tensor to the kernel, and faults its pages in again.
KEEP_MEMORY = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": "17179869184"}


@dataclass
class Settings:
    options: Command
    variables: dict[str, str] = field(default_factory=dict)

    def __str__(self) -> str:
        return " ".join([*(f"{name}={value}" for name, value in self.variables.items()), *map(str, self.options)])


def torch_settings(device: str, compiling: str) -> list[Settings]:
    # Without its instructions bf16 is emulated, and many times slower.
    precisions = ["bf16"] if device != "cpu" else ["f32", "bf16"] if machine.has("avx512_bf16") else ["f32"]
    modes: dict[str, list[Command]] = {"no": [[]], "also": [[], ["--compile"]], "only": [["--compile"]]}
    return [Settings(["--precision", name, *mode], KEEP_MEMORY) for name in precisions for mode in modes[compiling]]


def torch_train(
    work: Command, settings: Settings, updates: int, threads: int, script: str = "torch_train.py"
) -> tuple[float, int]:
    """Target tokens a second after warming up, and the peak memory."""
    untimed = 50 if "--compile" in settings.options else max(1, updates // 5)
    steps: Command = ["--steps", untimed + updates, "--untimed", untimed]
    command: Command = [sys.executable, HERE / "peers" / script, *work, *settings.options, *steps]
    finished = execute(command, variables={**settings.variables, "OMP_NUM_THREADS": str(threads)})
    return json.loads(finished.stdout)["target_tokens_per_second"], finished.peak_bytes


def ct2_settings(device: str, threads: int) -> list[Settings]:
    if device != "cpu":
        return [Settings(["--batch", batch, "--workers", workers]) for batch, workers in [(128, 2), (512, 1), (512, 2)]]
    splits = [(16, threads), (32, threads), (64, threads), (128, threads), (64, 1)]
    instructions = [{}, {"CT2_FORCE_CPU_ISA": "AVX512"}] if machine.has("avx512f") else [{}]
    return [
        Settings(["--batch", batch, "--workers", workers, "--threads", threads // workers], variables)
        for batch, workers in splits
        for variables in instructions
    ]


def ct2_seconds(work: Command, settings: Settings, text: str, script: str = "ct2_translate.py") -> float:
    command: Command = [sys.executable, HERE / "peers" / script, *work, *settings.options]
    return float(json.loads(execute(command, text, settings.variables).stderr.splitlines()[-1])["seconds"])
