"""Whisper in CTranslate2, as faster-whisper runs it, with the replies of `bench.decoding.merged`.

`python -m bench.ct2_whisper MODEL INPUTS THREADS END_OF_TEXT`
"""

from __future__ import annotations

import json
import sys
import time

import ctranslate2
import numpy as np

from bench.worker import open_replies


def main(folder: str, path: str, threads: str, end_of_text: str) -> None:
    replies, inputs = open_replies(), dict(np.load(path))
    model = ctranslate2.models.Whisper(folder, compute_type="float32", intra_threads=int(threads))
    features = ctranslate2.StorageView.from_array(inputs["features"])

    def generate(count: int) -> list[object]:
        began = time.perf_counter()
        audio = model.encode(features)
        encoded = time.perf_counter()
        (result,) = model.generate(
            audio,
            inputs["prompt"].tolist(),
            beam_size=1,
            # It generates at most half of this.
            max_length=2 * count,
            suppress_blank=False,
            suppress_tokens=[int(end_of_text)],
        )
        if (length := len(result.sequences_ids[0])) != count:
            raise SystemExit(f"it generated {length} tokens, not {count}")
        return [encoded - began, time.perf_counter() - encoded, result.sequences_ids]

    generate(8)
    print("{}", file=replies)
    for line in sys.stdin:
        print(json.dumps(generate(int(line))), file=replies)


if __name__ == "__main__":
    main(*sys.argv[1:])
