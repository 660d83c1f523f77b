"""Packs what the checks need into a small folder, and unpacks it on the machine with the GPU."""

from __future__ import annotations

import lzma
import shutil
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path

from gpu.variants import KERNEL_SOURCES
from machine import HERE

MIB = 1 << 20
LIMIT_BYTES = 60 * MIB
DATA_FILES = [
    "multi30k/train.en.gz",
    "multi30k/train.de.gz",
    "multi30k/val.en.gz",
    "multi30k/val.de.gz",
    "multi30k/test_2016_flickr.en.gz",
    "multi30k/test_2016_flickr.de.gz",
    "europarl-20k/train.en",
    "europarl-20k/train.de",
    "newstest/newstest2014-deen-ref.en.sgm",
]
# The first filter makes the targets of x86 calls absolute, so that calls of one function become equal bytes.
BINARY_FILTERS = [{"id": lzma.FILTER_X86}, {"id": lzma.FILTER_LZMA2, "preset": 9}]


class PackingError(Exception):
    """The message tells the user what is wrong."""


def pack(binary: Path, data: Path, extras: Sequence[Path], folder: Path, limit_bytes: int = LIMIT_BYTES) -> None:
    """Fills `folder` with the binary, the data, these scripts, the kernels' sources and `extras`, and prints sizes."""
    for path in [binary, *extras, *(data / name for name in DATA_FILES)]:
        if not path.exists():
            raise PackingError(f"{path} does not exist")
    if folder.exists() and any(folder.iterdir()):
        raise PackingError(f"{folder} is not empty")
    copy(HERE, folder / "benchmarks")
    copy(KERNEL_SOURCES, folder / "src/ops/kernels")
    pack_data(data, folder / "data")
    for extra in extras:
        if (folder / extra.name).exists():
            raise PackingError(f"{extra} cannot be packed, since the name {extra.name} is taken")
        copy(extra, folder / extra.name)
    pack_binary(binary, folder / "pipe.xz")
    for entry in sorted(folder.iterdir()):
        print(f"{size_of(entry) / MIB:6.2f} MiB  {entry.name}")
    total = size_of(folder)
    print(f"{total / MIB:6.2f} MiB  in all")
    if total > limit_bytes:
        raise PackingError(f"{folder} holds {total / MIB:.2f} MiB, and the limit is {limit_bytes / MIB:g} MiB")


def pack_data(data: Path, folder: Path) -> None:
    for name in DATA_FILES:
        if name.endswith(".gz"):
            # The pipeline pins these files' checksums, so they stay as they are.
            copy(data / name, folder / name)
        else:
            packed = folder / f"{name}.xz"
            packed.parent.mkdir(parents=True, exist_ok=True)
            packed.write_bytes(lzma.compress((data / name).read_bytes()))


def pack_binary(binary: Path, packed: Path) -> None:
    with tempfile.TemporaryDirectory() as work:
        stripped = Path(work) / "pipe"
        finished = subprocess.run(["strip", "-o", stripped, binary], capture_output=True, text=True)
        if finished.returncode != 0:
            raise PackingError(f"cannot strip {binary}: {finished.stderr.strip()}")
        packed.write_bytes(lzma.compress(stripped.read_bytes(), filters=BINARY_FILTERS))


def unpack_binary(binary: Path, folder: Path) -> Path:
    """Returns a binary that can be run: `binary` itself, or its contents in `folder` if it is compressed."""
    if binary.suffix != ".xz":
        return binary
    unpacked = folder / "pipe"
    decompress(binary, unpacked)
    unpacked.chmod(0o755)
    return unpacked


def unpack_data(data: Path, folder: Path) -> Path:
    """Returns a copy of the data in `folder`. A missing file fails only the checks that read it."""
    unpacked = folder / "data"
    unpacked.mkdir(parents=True, exist_ok=True)
    for name in DATA_FILES:
        if (data / name).exists():
            copy(data / name, unpacked / name)
        elif (data / f"{name}.xz").exists():
            decompress(data / f"{name}.xz", unpacked / name)
    return unpacked


def decompress(packed: Path, unpacked: Path) -> None:
    unpacked.parent.mkdir(parents=True, exist_ok=True)
    try:
        with lzma.open(packed) as source, unpacked.open("wb") as target:
            shutil.copyfileobj(source, target)
    except (lzma.LZMAError, EOFError) as cause:
        raise PackingError(f"{packed} is damaged: {cause}") from cause


def copy(source: Path, target: Path) -> None:
    """Copies a file or a folder without its permissions, so that the copy of read-only data can be removed."""
    if source.is_dir():
        # The list is made first, in case the target lies inside the source.
        files = [path for path in source.rglob("*") if path.is_file() and "__pycache__" not in path.parts]
        for path in files:
            copy(path, target / path.relative_to(source))
    else:
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(source, target)


def size_of(path: Path) -> int:
    if path.is_dir():
        return sum(size_of(entry) for entry in path.iterdir())
    return path.stat().st_size
