"""The rows of the published race, in the groups that a geometric mean is taken over."""

from __future__ import annotations

import fnmatch

from bench import generation
from bench.rows import ROWS
from cases.workloads import WORKLOADS

NAMES = [*ROWS, *generation.ROWS]
GROUPS = {
    group: [name for pattern in patterns for name in fnmatch.filter(NAMES, pattern)]
    for group, patterns in {
        "Encoders in f32": (
            *(f"minilm_{shape}" for shape in ("1x16", "8x128", "1x512")),
            *(f"bert-base_{shape}" for shape in ("1x16", "1x128", "8x128")),
            "vit-base",
        ),
        "Encoders in int8": ("minilm-int8_1x16", "minilm-int8_8x128", "bert-base-int8_1x128"),
        "Encoders in bf16": ("minilm-bf16_1x16", "minilm-bf16_8x128", "bert-base-bf16_1x128"),
        "Padded batches": (
            "minilm-padded_longest",
            "minilm-padded_256",
            "minilm-mean-padded_longest",
            # At 256, its peers would take two minutes. `fuse-256` has Fuse's time there.
            "bert-base-padded_longest",
        ),
        "Reranker": ("reranker-padded_longest",),
        "Peers sort, or nothing is padded": (
            "minilm-padded_sorted",
            "reranker-padded_sorted",
            "bert-base-padded_sorted",
            "minilm-padded_none",
        ),
        "Prefill in f32": ("smollm2_prefill*",),
        "Decoding in f32": ("smollm2_decode*",),
        "Prefill in 4 bits": ("smollm2-4bit_prefill*",),
        "Decoding in 4 bits": ("smollm2-4bit_decode*",),
        "Whisper": ("whisper-tiny",),
        "ResNet-50": ("resnet-50",),
        "Single products": ("dense_*x*", "vector_*"),
        "Reference workloads": tuple(WORKLOADS),
    }.items()
}
PUBLISHED = [name for names in GROUPS.values() for name in names]
