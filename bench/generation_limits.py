"""The least time of generating text, from a model's configuration on the hub."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from bench.limits import Limit, least_time, split_flops
from bench.rows import Options

Config = Mapping[str, Any]
FLOAT_BYTES = 4


def _llama_sizes(config: Config) -> tuple[int, int, int]:
    """The layers, the width, and the width of keys and values together."""
    width = config["hidden_size"]
    cached = 2 * width * config["num_key_value_heads"] // config["num_attention_heads"]
    return config["num_hidden_layers"], width, cached


def _llama_flops(config: Config, arithmetic: str, tokens: int, past: int) -> dict[str, float]:
    """For the last token's logits, so the last layer makes only keys and values of the others."""
    layers, width, cached = _llama_sizes(config)
    others = width * (2 * width + 3 * config["intermediate_size"])
    weights = tokens * layers * width * cached + (tokens * (layers - 1) + 1) * others
    dense = 2 * (weights + width * config["vocab_size"])
    pairs = (layers - 1) * tokens * (past + (tokens + 1) / 2) + past + tokens
    return split_flops(arithmetic, dense, dense + 4 * width * pairs)


def prefill_limit(options: Options, config: Config, arithmetic: str, size: int, n: int) -> Limit:
    """Of `n` tokens, with `size` bytes of weights."""
    return least_time(options, _llama_flops(config, arithmetic, n, 0), size)


def decoding_limit(options: Options, config: Config, arithmetic: str, size: int, n: int) -> Limit:
    """Of one token after `n`, with caches in f32."""
    layers, _, cached = _llama_sizes(config)
    caches = FLOAT_BYTES * layers * cached * n
    return least_time(options, _llama_flops(config, arithmetic, 1, n), size + caches)


def whisper_limit(options: Options, config: Config, tokens: int) -> Limit:
    """That of reading the audio, and then that of each step. The longer part names the bound."""
    width, frames = config["d_model"], config["max_source_positions"]
    convolutions = 3 * width * (2 * config["num_mel_bins"] + width)
    encoder = config["encoder_layers"] * width * (4 * width + 2 * config["encoder_ffn_dim"])
    crossed = config["decoder_layers"] * 2 * width
    weights = convolutions + encoder + crossed * width
    attention = config["encoder_layers"] * 2 * width * frames
    once = least_time(options, {"f32": 2 * frames * (weights + attention)}, FLOAT_BYTES * weights)

    decoder = config["decoder_layers"] * width * (6 * width + 2 * config["decoder_ffn_dim"])
    read = decoder + width * config["vocab_size"] + crossed * frames
    step = least_time(options, {"f32": 2 * read}, FLOAT_BYTES * read)
    steps = tokens * step.seconds
    bound = once.bound if once.seconds > steps else step.bound
    return Limit(once.seconds + steps, bound, step.rates, step.bytes)
