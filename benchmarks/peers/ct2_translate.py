"""Translate stdin with CTranslate2 from a `pipe` model folder; speed goes to stderr as JSON."""

from __future__ import annotations

import argparse
import json
import os
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import ctranslate2
import torch
from tokenizers import Tokenizer
from torch import nn

from model import Transformer


def fill(spec: Any, *linears: nn.Linear) -> None:
    spec.weight = torch.cat([linear.weight for linear in linears]).detach().numpy()
    spec.bias = torch.cat([linear.bias for linear in linears]).detach().numpy()


def fill_norm(spec: Any, norm: nn.LayerNorm) -> None:
    spec.gamma, spec.beta = norm.weight.detach().numpy(), norm.bias.detach().numpy()


def convert(model: Transformer, vocabulary: list[str], folder: str) -> None:
    config = model.config
    if config.positions != "sinusoidal" or not config.scale_attention or config.pre_norm or config.decoder_layers:
        sys.exit("only the paper's kind of model is converted")
    spec = ctranslate2.specs.TransformerSpec.from_config(config.layers, config.heads, pre_norm=False)
    table = model.shared.weight.detach().numpy()
    spec.encoder.embeddings[0].weight = spec.decoder.embeddings.weight = spec.decoder.projection.weight = table
    for stack_spec, stack in ((spec.encoder, model.encoder), (spec.decoder, model.decoder)):
        stack_spec.position_encodings.encodings = model.positions.numpy()
        for out, layer in zip(stack_spec.layer, stack.layers, strict=True):
            own = layer.self_attn
            fill(out.self_attention.linear[0], own.q_proj, own.k_proj, own.v_proj)
            fill(out.self_attention.linear[1], own.out_proj)
            fill_norm(out.self_attention.layer_norm, layer.self_attn_layer_norm)
            if stack is model.decoder:
                cross = layer.encoder_attn
                fill(out.attention.linear[0], cross.q_proj)
                fill(out.attention.linear[1], cross.k_proj, cross.v_proj)
                fill(out.attention.linear[2], cross.out_proj)
                fill_norm(out.attention.layer_norm, layer.encoder_attn_layer_norm)
            fill(out.ffn.linear_0, layer.fc1)
            fill(out.ffn.linear_1, layer.fc2)
            fill_norm(out.ffn.layer_norm, layer.final_layer_norm)
    spec.register_source_vocabulary(vocabulary)
    spec.register_target_vocabulary(vocabulary)
    spec.config.bos_token = spec.config.decoder_start_token = vocabulary[config.bos_id]
    spec.config.eos_token, spec.config.add_source_eos = vocabulary[config.eos_id], True
    # Without one, CTranslate2 adds a token that the model lacks, and every vocabulary map lists it.
    spec.config.unk_token = vocabulary[config.pad_id]
    spec.validate()
    spec.optimize()
    spec.save(folder)


def write_vmap(shortlist_file: Path, vocabulary: list[str], folder: str) -> None:
    """Writes a `pipe` shortlist as a vocabulary map. The line with no source token holds for every sentence."""
    shortlist = json.loads(shortlist_file.read_text())
    lists = {"": shortlist["frequent"]}
    for source, translations in enumerate(shortlist["translations"]):
        lists[vocabulary[source]] = [source, *translations]
    with open(Path(folder) / "vmap.txt", "w", encoding="utf-8") as file:
        for token, ids in lists.items():
            print(token, " ".join(vocabulary[target] for target in ids), sep="\t", file=file)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("--beam", type=int, default=4)
    parser.add_argument("--alpha", type=float, default=1.0, help="scores are divided by length^alpha")
    parser.add_argument("--batch", type=int, default=32)
    parser.add_argument("--precision", default="float32", help="a CTranslate2 compute type, such as int8")
    parser.add_argument("--workers", type=int, default=os.cpu_count(), help="batches in parallel")
    parser.add_argument("--threads", type=int, default=1, help="threads for each worker")
    parser.add_argument("--length", type=int, help="force this many tokens, to time an untrained model")
    parser.add_argument("--shortlist", type=Path, help="a shortlist.json, to use as a vocabulary map")
    parser.add_argument("--device", default="cpu")
    args = parser.parse_args()

    model = Transformer.load(args.model)
    tokenizer = Tokenizer.from_file(str(args.model / "tokenizer.json"))
    # Tokens go by their ids, since a vocabulary map cannot hold the spaces in their text.
    vocabulary = [str(i) for i in range(model.config.vocab_size)]
    with tempfile.TemporaryDirectory() as folder:
        convert(model, vocabulary, folder)
        if args.shortlist:
            write_vmap(args.shortlist, vocabulary, folder)
        translator = ctranslate2.Translator(
            folder, args.device, compute_type=args.precision, inter_threads=args.workers, intra_threads=args.threads
        )
    lines = sys.stdin.buffer.read().decode().removesuffix("\n").split("\n")
    start = time.perf_counter()
    results = translator.translate_batch(
        [[vocabulary[i] for i in encoding.ids] for encoding in tokenizer.encode_batch(lines, add_special_tokens=False)],
        beam_size=args.beam,
        length_penalty=args.alpha,
        max_batch_size=args.batch,
        min_decoding_length=args.length or 1,
        max_decoding_length=args.length or 256,
        use_vmap=args.shortlist is not None,
    )
    texts = tokenizer.decode_batch([[int(token) for token in result.hypotheses[0]] for result in results])
    seconds = time.perf_counter() - start
    print("\n".join(texts))
    tokens = sum(len(result.hypotheses[0]) for result in results)
    print(
        json.dumps({"target_tokens_per_second": round(tokens / seconds), "seconds": round(seconds, 3)}), file=sys.stderr
    )


if __name__ == "__main__":
    main()
