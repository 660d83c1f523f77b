"""Checks a prebuilt pipe on a GPU, in three parts of under ten minutes each, and writes a report.

It needs no network and no Rust. A check whose tool is missing is skipped. docs/gpu-check.md describes the checks.
"""

from __future__ import annotations

import argparse
import signal
import sys
import tempfile
from pathlib import Path

from gpu.commands import find_cuda
from gpu.deadline import run_checks
from gpu.packing import PackingError, pack, unpack_binary, unpack_data
from gpu.parts import PART_NUMBERS, PART_SECONDS, checks_by_part
from gpu.report import Report
from gpu.setup import Setup
from gpu.variants import Variant
from ours import Pipe


def absolute_path(text: str) -> Path:
    return Path(text).resolve()


def positive(text: str) -> int:
    number = int(text)
    if number < 1:
        raise argparse.ArgumentTypeError("must be at least 1")
    return number


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pipe", type=absolute_path, help="the binary, built with --features cuda, or a packed pipe.xz")
    parser.add_argument("data", type=absolute_path, help="a folder with multi30k/, europarl-20k/ and newstest/")

    checks = parser.add_argument_group("checking")
    checks.add_argument("--part", type=int, choices=PART_NUMBERS, action="append", help="repeatable (default: all)")
    checks.add_argument(
        "--report", type=absolute_path, default="gpu-report.md", help="written after each check (default: %(default)s)"
    )
    checks.add_argument("--seconds", type=positive, help=f"for all parts together (default: {PART_SECONDS} a part)")
    checks.add_argument("--device", default="cuda", choices=["cuda", "cpu"], help="cpu rehearses the script")
    checks.add_argument(
        "--variant",
        type=Variant.parse,
        action="append",
        metavar="'[FOLDER] [FLAG ...]'",
        help="a changed copy of src/ops/kernels, flags for nvcc, or both; repeatable (default: the unchanged kernels)",
    )

    sizes = parser.add_argument_group("sizes")
    sizes.add_argument("--updates", type=int, default=3000, help="of multi30k, at least 30 (default: %(default)s)")
    sizes.add_argument("--base-tokens", type=positive, default=25_000, help="in an update (default: %(default)s)")
    sizes.add_argument("--base-updates", type=positive, default=200, help="in each timing (default: %(default)s)")
    sizes.add_argument("--base-sentences", type=positive, default=3003, help="of newstest2014 (default: %(default)s)")

    packing = parser.add_argument_group("packing, which runs no check")
    action = packing.add_mutually_exclusive_group()
    action.add_argument("--pack", type=absolute_path, metavar="DIR", help="put all that the checks need into DIR")
    action.add_argument("--unpack", type=absolute_path, metavar="DIR", help="write the binary and the data into DIR")
    packing.add_argument(
        "--include",
        type=absolute_path,
        action="append",
        default=[],
        metavar="PATH",
        help="a further file or folder to pack, such as a variant or a corpus; repeatable",
    )
    return parser


def parse_args() -> argparse.Namespace:
    parser = make_parser()
    args = parser.parse_args()
    if not args.pipe.is_file():
        parser.error(f"{args.pipe} is not a file")
    if not args.data.is_dir():
        parser.error(f"{args.data} is not a folder")
    if args.updates < 30:
        parser.error("--updates must be at least 30")
    if args.include and not args.pack:
        parser.error("--include needs --pack")
    if args.variant and args.pack:
        parser.error("--variant packs nothing; pack its folder with --include")
    for variant in args.variant or []:
        if not (variant.sources / "all.cu").is_file():
            parser.error(f"--variant: {variant.sources} has no all.cu")
    return args


def run_parts(args: argparse.Namespace, work: Path) -> Report:
    report = Report(args.report, args.device)
    pipe = Pipe(unpack_binary(args.pipe, work), work, unpack_data(args.data, work), args.device, args.base_tokens)
    setup = Setup(pipe, args.updates, args.base_updates, args.base_sentences)
    checks = checks_by_part(setup, args.variant or [Variant.parse("")])
    numbers = sorted(set(args.part or PART_NUMBERS))
    part_seconds = args.seconds / len(numbers) if args.seconds else PART_SECONDS
    for number in numbers:
        report.start_part(number)
        for outcome in run_checks(checks[number], part_seconds):
            report.add(outcome)
    report.finish()
    return report


def main() -> int:
    args = parse_args()
    if args.pack:
        pack(args.pipe, args.data, args.include, args.pack)
        return 0
    if args.unpack:
        print(unpack_binary(args.pipe, args.unpack))
        print(unpack_data(args.data, args.unpack))
        return 0
    # The running check has its own process group, so it only ends with this script if the script unwinds.
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda received, _: sys.exit(128 + received))
    find_cuda()
    with tempfile.TemporaryDirectory() as work:
        report = run_parts(args, Path(work))
    return 1 if report.has_failure() else 0


if __name__ == "__main__":
    try:
        sys.exit(main())
    except (PackingError, OSError) as error:
        sys.exit(f"error: {error}")
