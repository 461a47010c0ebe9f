"""Print the seconds that a loaded CTranslate2 model takes to decode a fixed number of steps.

GROUPS is a JSON file with a list of [sources as pieces, steps].
"""

import argparse
import json
import time
from pathlib import Path

import ctranslate2

from tools.benchmarks.peers.translate import BEAM


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("export")
    parser.add_argument("groups", type=Path)
    parser.add_argument("cores", type=int)
    parser.add_argument("--workers", type=int, required=True)
    parser.add_argument("--batch-tokens", type=int, required=True)
    options = parser.parse_args()
    groups = json.loads(options.groups.read_bytes())
    workers = options.workers
    translator = ctranslate2.Translator(
        options.export, inter_threads=workers, intra_threads=options.cores // workers
    )
    warm_up = groups[0][0][:workers]
    translator.translate_batch(warm_up, beam_size=BEAM, max_batch_size=1, max_decoding_length=2)
    started = time.perf_counter()
    pending = [
        (result, steps)
        for sources, steps in groups
        for result in translator.translate_batch(
            sources,
            beam_size=BEAM,
            max_batch_size=options.batch_tokens,
            batch_type="tokens",
            min_decoding_length=steps,
            max_decoding_length=steps,
            asynchronous=True,
        )
    ]
    assert all(len(result.result().hypotheses[0]) == steps for result, steps in pending)
    print(time.perf_counter() - started)


if __name__ == "__main__":
    main()
