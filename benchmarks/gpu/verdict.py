"""How a check ends. It prints what it finds, and passes unless it raises an exception."""

from __future__ import annotations

import importlib.util
import shutil
from enum import Enum


class Verdict(Enum):
    PASSED = "passed"
    SKIPPED = "skipped"
    FAILED = "FAILED"


class Failure(Exception):
    """The check found a fault."""


class Skipped(Exception):
    """This machine lacks something that the check needs."""


def require(condition: bool, problem: str) -> None:
    if not condition:
        raise Failure(problem)


def skip_without_packages(*packages: str) -> None:
    missing = [name for name in packages if importlib.util.find_spec(name) is None]
    if missing:
        raise Skipped(f"Python has no {', '.join(missing)}.")


def skip_without_program(name: str) -> None:
    if shutil.which(name) is None:
        raise Skipped(f"There is no {name} on the PATH.")
