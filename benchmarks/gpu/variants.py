"""Compiles variants of the kernels, and times base with each against the built-in kernels."""

from __future__ import annotations

import os
import re
import shlex
import subprocess
from dataclasses import dataclass
from pathlib import Path

from gpu.commands import attempt, logged_words
from gpu.doctor import check_kernels, doctor_command
from gpu.setup import Setup
from gpu.training import time_base
from gpu.verdict import Skipped, require, skip_without_program
from machine import HERE, Command

KERNEL_SOURCES = HERE.parent / "src/ops/kernels"
KERNELS_VARIABLE = "PIPE_CUDA_KERNELS"
# These compute capabilities, and the flags in `compile_kernels`, are those of src/ops/build.rs.
CAPABILITIES = {"f32": [75, 80, 90], "bf16": [80, 90]}


@dataclass
class Variant:
    name: str
    sources: Path
    flags: list[str]

    @classmethod
    def parse(cls, text: str) -> Variant:
        """Reads `[FOLDER] [FLAG ...]`. Without a folder, the flags apply to the unchanged sources."""
        words = shlex.split(text)
        if not words or words[0].startswith("-"):
            return cls(text.strip() or "unchanged", KERNEL_SOURCES, words)
        return cls(text, Path(words[0]).resolve(), words[1:])


def check_variant(setup: Setup, variant: Variant) -> None:
    skip_without_program("nvcc")
    fatbins = setup.new_folder()
    for precision in CAPABILITIES:
        compile_kernels(variant, precision, fatbins)
    if not setup.on_gpu:
        raise Skipped("The variant compiles, but the CPU loads no kernels.")
    require_kernels_are_loaded_from_files(setup)
    # Each check has its own process, so the variable reaches no other check.
    os.environ[KERNELS_VARIABLE] = str(fatbins)
    check_kernels(setup)
    changed = time_base(setup, "variant")
    del os.environ[KERNELS_VARIABLE]
    built_in = time_base(setup, "built-in")
    ratio = changed.tokens_per_second / built_in.tokens_per_second
    output = "the same" if changed.digest == built_in.digest else "other"
    print(f"The variant is {ratio:.3f} times as fast, and trains to {output} bytes.")


def compile_kernels(variant: Variant, precision: str, fatbins: Path) -> None:
    targets = [f"-gencode=arch=compute_{number},code=sm_{number}" for number in CAPABILITIES[precision]]
    targets.append("-gencode=arch=compute_90,code=compute_90")
    options = ["-fatbin", "-std=c++17", "-Xptxas=-v", f"-DBF16={int(precision == 'bf16')}", "--threads=0"]
    output = fatbins / f"{precision}.fatbin"
    command: Command = ["nvcc", variant.sources / "all.cu", *options, *targets, *variant.flags, "-o", output]
    finished = subprocess.run(logged_words(command), stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    require(finished.returncode == 0, f"nvcc failed for {precision}:\n{finished.stdout[:3000]}")
    spilled_bytes = [int(count) for count in re.findall(r"(\d+) bytes spill stores", finished.stdout)]
    spilling = sum(count > 0 for count in spilled_bytes)
    print(f"{precision}: {spilling} of {len(spilled_bytes)} kernels spill registers, over all architectures")


def require_kernels_are_loaded_from_files(setup: Setup) -> None:
    """A binary that ignored the variable would be timed against itself. It shows by accepting an empty folder."""
    os.environ[KERNELS_VARIABLE] = str(setup.new_folder())
    finished = attempt(doctor_command(setup))
    require(finished.returncode != 0, f"This binary ignores {KERNELS_VARIABLE}.")
