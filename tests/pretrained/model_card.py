"""Translates a file with the very code that an export's model card shows. The arguments are the folder and the file."""

import contextlib
import io
import json
import os
import sys
from pathlib import Path

EXAMPLE = "A dog runs."


def translate(folder: Path, lines: list[str]) -> list[str]:
    code = (folder / "README.md").read_text().split("```python\n")[1].split("\n```")[0]
    # The lines before the example's sentence load the model, and need to run only once.
    start = code.rindex("\n", 0, code.index(EXAMPLE))
    names: dict[str, object] = {}
    printed = io.StringIO()
    before = Path.cwd()
    os.chdir(folder)
    exec(code[:start], names)
    with contextlib.redirect_stdout(printed):
        for line in lines:
            exec(code[start:].replace(EXAMPLE, json.dumps(line, ensure_ascii=False)[1:-1]), names)
    os.chdir(before)
    return printed.getvalue().split("\n")[:-1]


if __name__ == "__main__":
    print("\n".join(translate(Path(sys.argv[1]), Path(sys.argv[2]).read_text().splitlines())))
