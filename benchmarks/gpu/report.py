"""The Markdown report, which is printed and saved as it grows."""

from __future__ import annotations

import textwrap
from collections import Counter
from pathlib import Path

from gpu.deadline import Outcome
from gpu.verdict import Verdict


class Report:
    def __init__(self, path: Path, device: str) -> None:
        self.path = path
        self.text = ""
        self.outcomes: list[Outcome] = []
        self.append(f"# pipe on this machine, with `--device {device}`\n")

    def start_part(self, number: int) -> None:
        self.append(f"\n## Part {number}\n")

    def add(self, outcome: Outcome) -> None:
        self.outcomes.append(outcome)
        section = f"\n### {outcome.title}: {outcome.verdict.value} in {outcome.seconds:.0f} s\n"
        section += code_block(outcome.findings)
        if outcome.verdict is Verdict.FAILED and outcome.log_tail:
            section += "\nThe end of its log:\n" + code_block(outcome.log_tail)
        self.append(section)

    def finish(self) -> None:
        rows = [f"| {outcome.title} | {outcome.verdict.value} | {outcome.seconds:.0f} |\n" for outcome in self.outcomes]
        counts = Counter(outcome.verdict for outcome in self.outcomes)
        totals = ", ".join(f"{counts[verdict]} {verdict.value.lower()}" for verdict in Verdict)
        self.append(f"\n## Summary\n\n| check | verdict | seconds |\n| --- | --- | --- |\n{''.join(rows)}\n{totals}.\n")

    def has_failure(self) -> bool:
        return any(outcome.verdict is Verdict.FAILED for outcome in self.outcomes)

    def append(self, text: str) -> None:
        self.text += text
        self.path.write_text(self.text, encoding="utf-8")
        print(text, end="", flush=True)


def code_block(text: str) -> str:
    return "\n" + textwrap.indent(text.rstrip(), "    ") + "\n"
