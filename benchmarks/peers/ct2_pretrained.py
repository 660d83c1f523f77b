"""Translate stdin with a model that CTranslate2's own converter made; speed goes to stderr as JSON."""

from __future__ import annotations

import argparse
import json
import sys
import time
from pathlib import Path

import ctranslate2
from tokenizers import Tokenizer


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path, help="the converted folder, with a tokenizer.json")
    parser.add_argument("--prefix", default="")
    parser.add_argument("--alpha", type=float, default=0.6, help="scores are divided by length^alpha")
    parser.add_argument("--batch", type=int, default=32)
    parser.add_argument("--precision", default="float32", help="a CTranslate2 compute type, such as int8")
    parser.add_argument("--workers", type=int, default=1, help="batches in parallel")
    parser.add_argument("--threads", type=int, default=1, help="threads for each worker")
    args = parser.parse_args()

    tokenizer = Tokenizer.from_file(str(args.model / "tokenizer.json"))
    translator = ctranslate2.Translator(
        str(args.model), compute_type=args.precision, inter_threads=args.workers, intra_threads=args.threads
    )
    vocabulary = tokenizer.get_vocab()
    lines = sys.stdin.buffer.read().decode().removesuffix("\n").split("\n")
    start = time.perf_counter()
    sources = [encoding.tokens for encoding in tokenizer.encode_batch([args.prefix + line for line in lines])]
    results = translator.translate_batch(sources, beam_size=4, length_penalty=args.alpha, max_batch_size=args.batch)
    ids = [[vocabulary[token] for token in result.hypotheses[0]] for result in results]
    texts = tokenizer.decode_batch(ids)
    seconds = time.perf_counter() - start
    print("\n".join(texts))
    print(json.dumps({"seconds": round(seconds, 3)}), file=sys.stderr)


if __name__ == "__main__":
    main()
