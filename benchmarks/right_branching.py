"""Prints a right-branching tree for each sentence of a treebank corpus: the baseline that a parser must beat.

The root takes the label that is most frequent there in training. The other brackets take the one that matches most
often on the training sentences' right edge. Closing punctuation changes nothing, since EVALB deletes it.
"""

import argparse
from collections import Counter
from pathlib import Path

import pyarrow.parquet as parquet


def labels(sequences: list[str]) -> tuple[str, str]:
    roots: Counter[str] = Counter()
    edges: Counter[str] = Counter()
    for sequence in sequences:
        root, *symbols, _ = sequence.split()
        roots[root[1:]] += 1
        if symbols[-1] == "XX":
            symbols.pop()
        while symbols and symbols[-1].startswith(")"):
            edges[symbols.pop()[1:]] += 1
    return roots.most_common(1)[0][0], edges.most_common(1)[0][0]


def tree(words: list[str], root: str, inner: str) -> str:
    # One bracket fewer for a closing full stop, so that no word is left alone in one once that is deleted.
    brackets = max(1, len(words) - 1 - (words[-1] == "."))
    opening = [f"({root}", *[f"({inner}"] * (brackets - 1), *[""] * (len(words) - brackets)]
    return " ".join(f"{start} (XX {word})" for start, word in zip(opening, words, strict=True)) + ")" * brackets


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path, help="what `pipe path PIPELINE corpus` prints")
    parser.add_argument("--gold", type=Path, required=True, help="the file to write the test set's own trees to")
    arguments = parser.parse_args()
    chosen = labels(parquet.read_table(arguments.corpus / "train.parquet")["target"].to_pylist())
    test = parquet.read_table(arguments.corpus / "test.parquet").to_pylist()
    arguments.gold.write_text("".join(row["tree"] + "\n" for row in test))
    for row in test:
        print(tree(row["source"].split(" "), *chosen))
