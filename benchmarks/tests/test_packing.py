"""A packed folder is complete, holds nothing else, and keeps to its limit."""

from __future__ import annotations

import io
import os
import subprocess
import sys
import tempfile
import unittest
from collections.abc import Sequence
from contextlib import redirect_stdout
from pathlib import Path

from gpu.packing import DATA_FILES, LIMIT_BYTES, MIB, PackingError, pack, unpack_binary

# Any small program that `strip` accepts can stand in for pipe.
PROGRAM = Path("/bin/echo")


class PackingTest(unittest.TestCase):
    def setUp(self) -> None:
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.work = Path(folder.name)
        self.data = self.work / "data"
        self.packed = self.work / "packed"
        for name in [*DATA_FILES, "multi30k/train.fr.gz"]:
            (self.data / name).parent.mkdir(parents=True, exist_ok=True)
            (self.data / name).write_text(f"the text of {name}\n")

    def pack(self, extras: Sequence[Path] = (), limit_bytes: int = LIMIT_BYTES) -> None:
        with redirect_stdout(io.StringIO()):
            pack(PROGRAM, self.data, extras, self.packed, limit_bytes)

    def test_the_packed_script_restores_the_binary_and_the_data(self) -> None:
        self.pack()
        unpacked = self.work / "unpacked"
        command = [sys.executable, "benchmarks/gpu_check.py", "pipe.xz", "data", "--unpack", str(unpacked)]
        subprocess.run(command, cwd=self.packed, check=True, stdout=subprocess.DEVNULL)
        self.assertEqual(subprocess.check_output([unpacked / "pipe", "hello"]), b"hello\n")
        for name in DATA_FILES:
            self.assertEqual((unpacked / "data" / name).read_bytes(), (self.data / name).read_bytes())
        self.assertTrue((self.packed / "src/ops/kernels/all.cu").is_file())

    def test_data_that_no_check_reads_is_left_out(self) -> None:
        self.pack()
        self.assertEqual(list(self.packed.rglob("train.fr*")), [])

    def test_included_folders_count_towards_the_limit(self) -> None:
        corpus = self.work / "corpus"
        corpus.mkdir()
        (corpus / "train.xz").write_bytes(os.urandom(2 * MIB))
        with self.assertRaisesRegex(PackingError, "the limit is 2 MiB"):
            self.pack([corpus], limit_bytes=2 * MIB)
        self.packed = self.work / "without"
        self.pack(limit_bytes=2 * MIB)

    def test_a_missing_file_is_named_before_anything_is_written(self) -> None:
        (self.data / "europarl-20k/train.de").unlink()
        with self.assertRaisesRegex(PackingError, "train.de does not exist"):
            self.pack()
        self.assertFalse(self.packed.exists())

    def test_nothing_is_overwritten(self) -> None:
        with self.assertRaisesRegex(PackingError, "the name data is taken"):
            self.pack([self.data])
        with self.assertRaisesRegex(PackingError, "is not empty"):
            self.pack()

    def test_a_truncated_binary_is_refused(self) -> None:
        self.pack()
        binary = self.packed / "pipe.xz"
        binary.write_bytes(binary.read_bytes()[:-100])
        with self.assertRaisesRegex(PackingError, "is damaged"):
            unpack_binary(binary, self.work)
