"""The three parts: their checks in order, and each check's share of the time."""

from __future__ import annotations

from functools import partial

from gpu import doctor, profiler, sanitizer, speed, training
from gpu.deadline import Check
from gpu.setup import Setup
from gpu.variants import Variant, check_variant

PART_NUMBERS = [1, 2, 3]
# This leaves half a minute of ten for unpacking and cleaning up.
PART_SECONDS = 570


def checks_by_part(setup: Setup, variants: list[Variant]) -> dict[int, list[Check]]:
    return {1: first_part(setup), 2: second_part(setup), 3: third_part(setup, variants)}


def first_part(setup: Setup) -> list[Check]:
    return [
        Check("Kernels", 50, partial(doctor.check_kernels, setup)),
        Check("Training base twice", 120, partial(training.check_base_twice, setup)),
        Check("Time by kernel", 160, partial(profiler.check_profile, setup)),
        Check("multi30k", 150, partial(training.check_multi30k, setup)),
        Check("Kill and resume", 90, partial(training.check_kill_and_resume, setup)),
    ]


def second_part(setup: Setup) -> list[Check]:
    """The longest allowance comes first, so that the others can use what it leaves."""
    return [
        Check("An update of base against the reference", 240, partial(doctor.check_whole_update, setup)),
        Check("memcheck of the kernels", 50, partial(sanitizer.check_kernels_for_bad_accesses, setup)),
        Check("racecheck of the kernels", 60, partial(sanitizer.check_kernels_for_races, setup)),
        Check("memcheck of an update of base", 50, partial(sanitizer.check_update_for_bad_accesses, setup)),
        Check("Beam search", 40, partial(speed.check_decoding, setup)),
        Check("Beam search against CTranslate2", 45, partial(speed.check_against_ctranslate2, setup)),
        Check("Training base against eager PyTorch", 85, partial(speed.check_against_pytorch, setup, [])),
    ]


def third_part(setup: Setup, variants: list[Variant]) -> list[Check]:
    """With more than two variants the allowances add up to more than the part has, and all shrink alike."""
    checks = [Check(f"Kernel variant `{each.name}`", 130, partial(check_variant, setup, each)) for each in variants]
    compiled = partial(speed.check_against_pytorch, setup, ["--compile"])
    return [*checks, Check("Training base against compiled PyTorch", 310, compiled)]
