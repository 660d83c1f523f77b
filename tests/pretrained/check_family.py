"""Compares `pipe` with `transformers` on one family, in the working folder.

The arguments are the program, a family of `random_models.py` or a model on the Hub, the folder of real data, and
optionally the number of lines to translate.
"""

import gzip
import json
import subprocess
import sys
from pathlib import Path

import model_card
import pyarrow.parquet
import random_models
import torch
import transformers as hf
from huggingface_hub import snapshot_download
from safetensors.torch import load_file

PIPE, FAMILY, DATA = sys.argv[1], sys.argv[2], Path(sys.argv[3])
TRANSLATED_LINES = int(sys.argv[4]) if len(sys.argv) > 4 else 20
IS_REAL = "/" in FAMILY
MAX_LENGTH = 60 if IS_REAL else 12
ODD_LINES = [
    "  Two  spaces,\ta tab and a trailing one ",
    "Caf\u00e9 and cafe\u0301, \ufb01ne \uff21\uff22\u0301 \u00bd \u2460 \u2122",
    "no\u00a0break, thin\u2009space, zero\u200bwidth, soft\u00adhyphen, \u3000wide",
    "\U0001f600 \U0001f468\u200d\U0001f469\u200d\U0001f467 \u2764\ufe0f \U0001f1e9\U0001f1ea",
    "\u0645\u0631\u062d\u0628\u0627 \u0928\u092e\u0938\u094d\u0924\u0947 \u1112\u1161\u11ab \uff76\uff9e",
    "{name} %d <b>bold</b> C:\\path \u2581 \x01 \u201equoted\u201c\u2026",
]
PIPELINE = """
[pretrained]
{pretrained}

[corpus]
source = "en"
target = "de"
train.few = {{ files = ["few.en", "few.de"] }}

[all]
stage = "corpus"
source = "en"
target = "de"
dev.all = {{ files = ["all.en", "all.de"] }}

[batch]

[ids]
stage = "batch"
inputs = {{ text = "corpus:train", dev = "all:dev" }}

[train]
from = "pretrained"
inputs = {{ batches = "batch" }}
updates = 1
peak_learning_rate = 1e-6
dropout = 0
label_smoothing = 0
exact_gradients = true
precision = "f32"

[decode]
inputs = {{ text = "corpus:train" }}
beam = 1
max_length = {max_length}
"""


def pipe(*arguments: object, text: str = "") -> str:
    command = [PIPE, *map(str, arguments)]
    return subprocess.run(command, input=text, stdout=subprocess.PIPE, text=True, check=True).stdout


def lines_of(name: str) -> list[str]:
    content = (DATA / name).read_bytes()
    return (gzip.decompress(content) if name.endswith(".gz") else content).decode().strip().split("\n")


def write_lines(name: str, lines: list[str]) -> None:
    Path(name).write_text("".join(f"{line}\n" for line in lines))


def prompt() -> dict[str, str]:
    if "t5" in FAMILY:
        return {"prefix": "translate English to German: "}
    if FAMILY == "marian-bytes":
        return {"target_language": "deu"}
    return dict(zip(["source_language", "target_language"], random_models.LANGUAGES.get(FAMILY, ()), strict=False))


class Reference:
    """The model as `transformers` runs it."""

    def __init__(self, folder: Path) -> None:
        self.model = hf.AutoModelForSeq2SeqLM.from_pretrained(folder, dtype=torch.float32).eval()
        self.tokenizer = hf.AutoTokenizer.from_pretrained(folder)
        self.prefix = ">>deu<< " if FAMILY == "marian-bytes" else prompt().get("prefix", "")
        if FAMILY in random_models.LANGUAGES:
            self.tokenizer.src_lang, self.tokenizer.tgt_lang = random_models.LANGUAGES[FAMILY]

    def log_probs(self, source: str, target: str) -> torch.Tensor:
        pair = self.tokenizer(self.prefix + source, text_target=target, return_tensors="pt")
        labels = pair["labels"][0]
        log_probs = self.model(**pair).logits[0].log_softmax(-1)[range(len(labels)), labels]
        # The first mBART's labels repeat the language after EOS, where a translation has ended.
        return log_probs[:-1] if FAMILY == "mbart-25" else log_probs

    def greedy(self, source: str) -> str:
        labels = self.tokenizer(text_target="")["input_ids"]
        eos = self.tokenizer.eos_token_id
        start = labels[-1] if FAMILY == "mbart-25" else self.model.config.decoder_start_token_id
        ids = [eos if start is None else start, *labels[: labels.index(eos)]]
        self.model.generation_config = hf.GenerationConfig(
            eos_token_id=eos,
            pad_token_id=self.tokenizer.pad_token_id,
            decoder_start_token_id=ids[0],
            suppress_tokens=sorted({self.tokenizer.pad_token_id, ids[0]} - {eos}),
            min_new_tokens=1,
            max_new_tokens=MAX_LENGTH - 1,
        )
        encoded = self.tokenizer(self.prefix + source, return_tensors="pt")
        [found] = self.model.generate(**encoded, decoder_input_ids=torch.tensor([ids]))
        return self.tokenizer.decode(found[len(ids) :], skip_special_tokens=True, clean_up_tokenization_spaces=False)


def check_ids(reference: Reference, folders: dict[str, Path]) -> None:
    texts = pyarrow.parquet.read_table(folders["all"] / "dev.parquet").to_pydict()
    ids = pyarrow.parquet.read_table(folders["ids"] / "dev.parquet").to_pydict()
    expected = {
        "source": reference.tokenizer(texts["source"], add_special_tokens=False)["input_ids"],
        "target": reference.tokenizer(text_target=texts["target"], add_special_tokens=False)["input_ids"],
    }
    for side, theirs in expected.items():
        rows = zip(texts[side], ids[f"{side}_ids"], theirs, strict=True)
        differing = [row for row in rows if row[1] != row[2]]
        print(f"{side} ids differ on {len(differing)} of {len(theirs)} lines")
        assert len(theirs) > 3000 and not differing, differing[:3]


def check_log_probs(reference: Reference, options: list[str], pairs: list[tuple[str, str]]) -> None:
    ours = [float(line) for line in pipe("rescore", *options, "few.en", "few.de").split()]
    with torch.no_grad():
        theirs = [reference.log_probs(*pair) for pair in pairs]
    errors = [abs(one - other.double().sum().item()) for one, other in zip(ours, theirs, strict=True)]
    per_token = max(error / len(other) for error, other in zip(errors, theirs, strict=True))
    print(f"log-probabilities differ by at most {max(errors):.1e} a sentence, and {per_token:.1e} a token")
    # That file has the sinusoids rounded to f16, which `transformers` reads and we compute.
    assert per_token < 1e-3 if FAMILY == "marian" else max(errors) < 1e-3


def check_gradients(reference: Reference, folders: dict[str, Path], pairs: list[tuple[str, str]]) -> None:
    tokens = 0
    for pair in pairs:
        log_probs = reference.log_probs(*pair)
        (-log_probs.sum()).backward()
        tokens += len(log_probs)
    [means_file] = Path("artifacts").glob("shelves/*/final-*/adam_means.safetensors")
    means, weights = load_file(means_file), load_file(folders["pretrained"] / "model.safetensors")
    trained = [values for values in reference.model.parameters() if values.grad is not None]
    largest = max(values.grad.norm().item() for values in trained) / tokens

    worst = 0.0
    for name, values in weights.items():
        # `transformers` does not train this one.
        if name == "lm_head.bias":
            continue
        # Tensors are paired by their values, so that the test does not repeat the table of names.
        [match] = [other for other in trained if torch.equal(other.data[-len(values) :], values)]
        expected = match.grad[-len(values) :] / tokens
        # After one update, Adam's mean is a tenth of the gradient.
        difference = 10 * means[name] - expected
        if name == "shared.weight" and FAMILY.startswith("marian"):
            # `transformers` gives padding no gradient as an input, though it starts the decoder.
            difference[reference.tokenizer.pad_token_id] = 0
        worst = max(worst, difference.norm().item() / max(expected.norm().item(), 1e-4 * largest))
    print(f"the gradients of {len(weights)} tensors differ by at most {worst:.1e} of their size")
    assert worst < (2e-2 if FAMILY == "marian" else 2e-3)


def check_translations(name: str, ours: list[str], theirs: list[str]) -> None:
    differing = [(one, other) for one, other in zip(ours, theirs, strict=True) if one.split() != other.split()]
    print(f"{name}: greedy output differs on {len(differing)} of {len(ours)} lines")
    assert len(set(ours)) > len(ours) / 2, ours
    assert len(differing) <= len(ours) / 100, differing[:3]


def main() -> None:
    hf.logging.set_verbosity_error()
    # Several of these checks run at once, and PyTorch is many times slower when its threads compete.
    torch.set_num_threads(1)
    if IS_REAL:
        folder = Path(snapshot_download(FAMILY, allow_patterns=["*.json", "*.safetensors", "*.model", "*.txt"]))
    else:
        folder = Path("model")
        random_models.save(FAMILY, DATA, folder)
    reference = Reference(folder)

    english, german = lines_of("newstest/newstest2013.en"), lines_of("newstest/newstest2013.de")
    others = ODD_LINES + lines_of("wmt22/en-zh.ref.A.zh.gz")[:1000] + lines_of("kftt/dev.ja")[:1000]
    write_lines("all.en", english + others)
    write_lines("all.de", german + others)
    pairs = list(zip(english[:8], german[:8], strict=True))
    write_lines("few.en", english[:8])
    write_lines("few.de", german[:8])

    settings = {"hub": FAMILY} if IS_REAL else {"folder": "model"}
    pretrained = "\n".join(f"{name} = {json.dumps(value)}" for name, value in {**settings, **prompt()}.items())
    Path("check.toml").write_text(PIPELINE.format(pretrained=pretrained, max_length=MAX_LENGTH))
    folders = {step["name"]: Path(step["path"]) for step in json.loads(pipe("run", "check.toml", "--json"))["steps"]}
    options = ["--model", str(folder), *(f"--{name.replace('_', '-')}={value}" for name, value in prompt().items())]

    check_log_probs(reference, options, pairs)
    check_gradients(reference, folders, pairs)

    sources = english[:TRANSLATED_LINES]
    greedy = ["translate", "--beam", 1, "--max-length", MAX_LENGTH]
    text = "".join(f"{line}\n" for line in sources)
    ours = pipe(*greedy, *options, text=text).split("\n")[:-1]
    check_translations("import", ours, [reference.greedy(line) for line in sources])
    ours = pipe(*greedy, "--model", folders["train"], text=text).split("\n")[:-1]
    for library in ("transformers", "ctranslate2"):
        pipe("export", "check.toml", f"for-{library}", "--format", library)
        check_translations(library, ours, model_card.translate(Path(f"for-{library}"), sources))
    check_ids(reference, folders)


main()
