"""Measures what documents, tags and a glossary do to a model's BLEU on newstest2014."""

from __future__ import annotations

import argparse
import random
import re
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import sacrebleu

from machine import Command, execute

TAG = re.compile(r"</?b>")
WORD = re.compile(r"\w+")
# A word and a term are taken for translations if this share of their sentences has both (Dice's coefficient).
LEAST_DICE = 0.6


@dataclass
class Model:
    command: Command
    work: Path

    def translate(self, lines: list[str], *options: str | Path) -> list[str]:
        return execute([*self.command, *options], "".join(f"{line}\n" for line in lines)).stdout.split("\n")[:-1]


def read_documents(path: Path, stride: int) -> list[list[str]]:
    documents = path.read_text().split("<doc ")[1:]
    return [re.findall(r"<seg[^>]*>(.*)</seg>", document) for document in documents[::stride]]


def bleu(hypotheses: list[str], references: list[str]) -> float:
    return float(sacrebleu.corpus_bleu(hypotheses, [references]).score)


def joined_like(lines: list[str], documents: list[list[str]]) -> list[str]:
    remaining = iter(lines)
    return [" ".join(next(remaining) for _ in document) for document in documents]


def with_tags(sentence: str, generator: random.Random) -> str:
    """Puts tags around one to three words."""
    words = sentence.split()
    first = generator.randrange(len(words))
    last = min(first + generator.randrange(3), len(words) - 1)
    words[first] = f"<b>{words[first]}"
    words[last] = f"{words[last]}</b>"
    return " ".join(words)


def draw_glossary(sources: list[str], references: list[str]) -> dict[str, str]:
    """Pairs each long source word with the word of the references that most often stands with it."""
    source_counts: Counter[str] = Counter()
    target_counts: Counter[str] = Counter()
    together: Counter[tuple[str, str]] = Counter()
    for source, reference in zip(sources, references, strict=True):
        words, terms = ({word for word in WORD.findall(text) if len(word) >= 5} for text in (source, reference))
        source_counts.update(words)
        target_counts.update(terms)
        together.update((word, term) for word in words for term in terms)
    dice = {pair: 2 * count / (source_counts[pair[0]] + target_counts[pair[1]]) for pair, count in together.items()}
    glossary: dict[str, str] = {}
    for word, term in sorted(dice, key=lambda pair: (-dice[pair], pair)):
        # The term is in the reference of every sentence that has the word, as with a client's own glossary.
        is_consistent = together[word, term] == source_counts[word] >= 3
        if is_consistent and dice[word, term] >= LEAST_DICE and word not in glossary and term not in glossary.values():
            glossary[word] = term
    return glossary


def measure_tags(model: Model, sources: list[str], references: list[str]) -> None:
    generator = random.Random(1)
    tagged = [with_tags(sentence, generator) for sentence in sources]
    translations = model.translate(tagged, "--document")
    kept = sum(TAG.findall(translation) == ["<b>", "</b>"] for translation in translations)
    print(f"with tags: {bleu([TAG.sub('', one) for one in translations], references):.2f}; {kept} sentences keep both")

    # Where the tags enclose words that the translation has once and unchanged, their right place is known.
    known = 0
    right = 0
    for source, translation in zip(tagged, translations, strict=True):
        enclosed = TAG.split(source)[1]
        if len(enclosed) > 3 and enclosed[0].isupper() and TAG.sub("", translation).count(enclosed) == 1:
            known += 1
            right += TAG.split(translation)[1] == enclosed
    print(f"  tags around copied names: {right} of {known} are placed exactly")


def measure_glossary(model: Model, sources: list[str], references: list[str], plain: list[str]) -> None:
    glossary = draw_glossary(sources, references)
    path = model.work / "glossary.tsv"
    path.write_text("source\ttarget\n" + "".join(f"{word}\t{term}\n" for word, term in glossary.items()))
    translations = model.translate(sources, "--glossary", path)
    wanted = [[glossary[word] for word in set(WORD.findall(source)) if word in glossary] for source in sources]

    def found_in(lines: list[str]) -> int:
        return sum(term in line for terms, line in zip(wanted, lines, strict=True) for term in terms)

    print(f"with a glossary of {len(glossary)} terms: {bleu(translations, references):.2f}")
    print(f"  it has {found_in(translations)} of {sum(map(len, wanted))} occurrences, and without it {found_in(plain)}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pipe", type=Path, help="the binary")
    parser.add_argument("data", type=Path, help="a folder with newstest/")
    parser.add_argument("--stride", type=int, default=1, help="takes only every Nth document")
    parser.add_argument("--work", type=Path, default=Path("."), help="for the glossary")
    parser.add_argument("options", nargs="+", help="for `pipe translate`, after --")
    args = parser.parse_args()

    model = Model([args.pipe, "translate", *args.options], args.work)
    source_documents = read_documents(args.data / "newstest/newstest2014-deen-ref.en.sgm", args.stride)
    reference_documents = read_documents(args.data / "newstest/newstest2014-deen-src.de.sgm", args.stride)
    sources = [sentence for document in source_documents for sentence in document]
    references = [sentence for document in reference_documents for sentence in document]

    plain = model.translate(sources)
    print(f"BLEU of {len(sources)} sentences: {bleu(plain, references):.2f}")
    whole_references = joined_like(references, source_documents)
    singly = bleu(joined_like(plain, source_documents), whole_references)
    joined = bleu(model.translate(joined_like(sources, source_documents), "--document"), whole_references)
    print(f"by document: {singly:.2f} a sentence at a time, and {joined:.2f} with each document as one paragraph")
    measure_tags(model, sources, references)
    measure_glossary(model, sources, references, plain)


if __name__ == "__main__":
    main()
