"""The checks of `scripts/test-models` on states: greedy tokens, and perplexity on 4 bits."""

from __future__ import annotations

from pydoc_data.topics import topics

import numpy as np
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

import fuse_mlir
from cases.decoders import SMOLLM2, encoder_and_decoder, genai_export, smollm2_checkpoint
from cases.generation import (
    Carried,
    Conversation,
    FedBack,
    compile_decoder,
    encoder_inputs,
    head_depth,
)
from cases.graph import Array, open_onnxruntime
from cases.models import FAMILIES, SENTENCES

TOKENS = 200
PERPLEXITY_MARGIN = 0.01
# The tokens that are scored in one call, and then those that are scored one at a time.
PROMPT, STEPS = 1024, 256


def tokenize(text: str) -> Array:
    tokenizer = Tokenizer.from_file(hf_hub_download(SMOLLM2, "tokenizer.json")).compile()
    return np.array([tokenizer.encode(text).ids], np.int64)


def compare(name: str, way: str, got: Array, want: Array) -> bool:
    same = int((got == want).sum())
    verdict = "ok" if same == want.size else "FAILED"
    print(f"{name:22} {way:16} {same} of {want.size} tokens are equal  {verdict}", flush=True)
    return same == want.size


def check_greedy(name: str) -> bool:
    path = FAMILIES["llama-past.dynamo"].path()
    model, session = compile_decoder(path), open_onnxruntime(path)
    prompt, short = tokenize(SENTENCES[6]), tokenize(SENTENCES[0])
    want, ours = FedBack(session).generate(prompt, TOKENS), Carried(model)
    verdicts = [compare(name, "one prompt", ours.generate(prompt, TOKENS), want)]

    ours.truncate(7)
    verdicts.append(compare(name, "cut back", ours.generate(prompt[:, 7:], TOKENS), want))

    padding = ((0, 0), (prompt.size - short.size, 0))
    ids = np.concatenate([prompt, np.pad(short, padding)])
    mask = np.concatenate([np.ones_like(prompt), np.pad(np.ones_like(short), padding)])
    got, want = (x.generate(ids, TOKENS, mask) for x in (Carried(model), FedBack(session)))
    return compare(name, "left padding", got, want) and all(verdicts)


def check_merged(name: str) -> bool:
    encoder, decoder = encoder_and_decoder(name.removesuffix("-greedy"))
    session = open_onnxruntime(encoder)
    feeds, fixed, start = encoder_inputs({port.name for port in session.get_inputs()})
    fixed["encoder_hidden_states"] = session.run(["last_hidden_state"], feeds)[0]
    ours = Carried(compile_decoder(decoder), fixed)
    theirs = FedBack(open_onnxruntime(decoder), fixed)
    return compare(name, "merged decoder", ours.generate(start, 64), theirs.generate(start, 64))


def perplexities(conversation: Conversation, ids: Array) -> Array:
    """Of the prompt and of the steps, which take different kernels."""
    steps = (ids[:, [position]] for position in range(PROMPT, PROMPT + STEPS))
    logits = np.concatenate([conversation.feed(x)[0] for x in (ids[:, :PROMPT], *steps)])
    logits -= logits.max(1, keepdims=True)
    wanted = np.take_along_axis(logits, ids[0, 1 : len(logits) + 1, None], 1)[:, 0]
    losses = np.log(np.exp(logits).sum(1)) - wanted
    return np.exp([losses[:PROMPT].mean(), losses[PROMPT:].mean()])


def check_perplexity(name: str) -> bool:
    path = genai_export("smollm2", smollm2_checkpoint, "int4")
    # Prose from Python's language reference.
    ids = tokenize(" ".join((topics["objects"] + topics["execmodel"]).split()))
    ours = perplexities(Carried(fuse_mlir.compile(path, carry="auto")), ids)
    theirs = perplexities(FedBack(open_onnxruntime(path), depth=head_depth(path)), ids)
    passes = np.abs(ours / theirs - 1) <= PERPLEXITY_MARGIN
    for way, got, want, is_near in zip(("prompt", "steps"), ours, theirs, passes, strict=True):
        verdict = "ok" if is_near else "FAILED"
        print(f"{name:22} {way:16} {got:.3f}, ONNX Runtime's {want:.3f}  {verdict}", flush=True)
    return bool(passes.all())


CHECKS = {
    "smollm2-greedy": check_greedy,
    "smollm2-perplexity": check_perplexity,
    "whisper-greedy": check_merged,
    "t5-greedy": check_merged,
}
