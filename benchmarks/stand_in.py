"""Makes a corpus of WMT's size from a small one, with as many word types as a real one has.

Each pair is a real pair in which a few words give way to coined compounds. Those are drawn by Zipf's law from ten
million, so types keep growing with the corpus, and a smaller stand-in is the beginning of a larger one.
"""

from __future__ import annotations

import argparse
import random
import re
from pathlib import Path

COINED_WORDS = 10_000_000
# German has about twice as many types as English.
REPLACED = {"en": 1, "de": 2}
WORD = re.compile(r"([^\W\d_]+)")


class Side:
    def __init__(self, path: Path, replaced: int) -> None:
        lines = path.read_bytes().decode().removesuffix("\n").split("\n")
        # Words stand at the odd places.
        self.sentences = [WORD.split(line) for line in lines]
        words = {word for sentence in self.sentences for word in sentence[1::2]}
        self.stems = sorted(word for word in words if 3 <= len(word) <= 8)
        random.Random(0).shuffle(self.stems)
        self.replaced = replaced

    def vary(self, row: int, chance: random.Random) -> str:
        pieces, stems = self.sentences[row].copy(), self.stems
        for _ in range(self.replaced if len(pieces) > 1 else 0):
            high, low = divmod(int(COINED_WORDS ** chance.random()), len(stems))
            ending = stems[(high + 7 * low) % len(stems)].lower()
            pieces[1 + 2 * int(chance.random() * (len(pieces) // 2))] = stems[low] + ending
        return "".join(pieces)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("seed", type=Path, help="a folder with train.en and train.de")
    parser.add_argument("pairs", type=int)
    parser.add_argument("output", type=Path, help="the folder to write train.en and train.de in")
    args = parser.parse_args()
    english, german = (Side(args.seed / f"train.{language}", count) for language, count in REPLACED.items())
    chance, seen = random.Random(1), set[int]()
    with (
        open(args.output / "train.en", "w", encoding="utf-8", newline="") as sources,
        open(args.output / "train.de", "w", encoding="utf-8", newline="") as targets,
    ):
        while len(seen) < args.pairs:
            row = int(chance.random() * len(english.sentences))
            pair = english.vary(row, chance), german.vary(row, chance)
            if hash(pair) not in seen:
                seen.add(hash(pair))
                sources.write(pair[0] + "\n")
                targets.write(pair[1] + "\n")


if __name__ == "__main__":
    main()
