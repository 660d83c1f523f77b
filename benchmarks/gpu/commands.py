"""Starts the commands of a check. Each command line and its stderr go to the check's log."""

from __future__ import annotations

import os
import shlex
import site
import subprocess
import sys
from pathlib import Path

from gpu.verdict import require
from machine import Command

TOOLKIT = Path("/usr/local/cuda")


def find_cuda() -> None:
    """Adds the toolkit's usual folders to the search paths, and PyTorch's copies of CUDA's libraries."""
    for root in site.getsitepackages():
        for folder in sorted(Path(root).glob("nvidia/*/lib")):
            append_to_path("LD_LIBRARY_PATH", folder)
    append_to_path("LD_LIBRARY_PATH", TOOLKIT / "lib64")
    append_to_path("PATH", TOOLKIT / "bin")


def append_to_path(variable: str, folder: Path) -> None:
    earlier = os.environ.get(variable)
    os.environ[variable] = f"{earlier}:{folder}" if earlier else str(folder)


def logged_words(command: Command) -> list[str]:
    words = [str(word) for word in command]
    print(f"$ {shlex.join(words)}", file=sys.stderr)
    return words


def attempt(command: Command) -> subprocess.CompletedProcess[str]:
    """Runs the command, and returns its status and stdout even if it fails."""
    words = logged_words(command)
    return subprocess.run(words, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, encoding="utf-8", errors="replace")


def require_success(finished: subprocess.CompletedProcess[str]) -> None:
    program = Path(finished.args[0]).name
    require(finished.returncode == 0, f"{program} ended with status {finished.returncode}.")


def output_of(command: Command) -> str:
    """Returns the command's stdout. The check fails if the command does."""
    finished = attempt(command)
    require_success(finished)
    return finished.stdout
