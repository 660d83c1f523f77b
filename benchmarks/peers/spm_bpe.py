"""Trains a SentencePiece BPE on some files and encodes them. Prints the seconds of each, without Python's reading."""

from __future__ import annotations

import argparse
import io
import json
import time
from pathlib import Path

import sentencepiece


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", type=Path, nargs="+")
    parser.add_argument("--vocab", type=int, required=True)
    parser.add_argument("--threads", type=int, required=True)
    args = parser.parse_args()
    model, start = io.BytesIO(), time.perf_counter()
    sentencepiece.SentencePieceTrainer.train(
        input=[str(file) for file in args.files],
        model_writer=model,
        model_type="bpe",
        vocab_size=args.vocab,
        num_threads=args.threads,
        minloglevel=2,
    )
    training, encoding = time.perf_counter() - start, 0.0
    processor = sentencepiece.SentencePieceProcessor(model_proto=model.getvalue())
    for path in args.files:
        with open(path, "rb") as file:
            while lines := file.readlines(8 << 20):
                start = time.perf_counter()
                processor.encode(lines, return_type="numpy", num_threads=args.threads)
                encoding += time.perf_counter() - start
    print(json.dumps({"training": training, "encoding": encoding}))


if __name__ == "__main__":
    main()
