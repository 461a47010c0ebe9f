"""Run a command under int8 arithmetic other than this machine's own.

CTranslate2's int8 products are exact with VNNI, and their sums can saturate without it. Which
setting gives the other kind depends on the CPU, so each is tried on a small stored model.
"""

import json
import os
import subprocess
import sys
from pathlib import Path

import ctranslate2

MODEL = Path(__file__).parent / "stored/1/export"
SETTINGS = [
    # With VNNI: an AVX2 machine, for torch and numba too. Intel's CPUs use MKL unless told not to.
    {
        "CT2_USE_MKL": "0",
        "ONEDNN_MAX_CPU_ISA": "AVX2",
        "ATEN_CPU_CAPABILITY": "avx2",
        "NUMBA_CPU_NAME": "haswell",
        "NUMBA_CPU_FEATURES": "+avx,+avx2,+fma",
    },
    # AMD's CPUs without VNNI: on them, MKL's products do not saturate.
    {"CT2_USE_MKL": "1"},
]
# Elsewhere only the float32 sums between the products can change, and with them the rounding.
LAST_RESORT = {"CT2_FORCE_CPU_ISA": "GENERIC"}
CLEAR_DIFFERENCE = 1.0  # nats; saturation moves this model's scores by up to 6


def print_scores():
    pieces = json.loads((MODEL / "shared_vocabulary.json").read_bytes())
    lines = [pieces[start : start + 8] for start in range(0, len(pieces), 4)]
    results = ctranslate2.Translator(str(MODEL)).score_batch(lines, lines[::-1])
    print(json.dumps([score for result in results for score in result.log_probs]))


def scores_under(setting):
    """None if this build of CTranslate2 lacks what the setting asks for."""
    done = subprocess.run([sys.executable, __file__], env=os.environ | setting, capture_output=True)
    return json.loads(done.stdout) if done.returncode == 0 else None


def other_setting():
    own = scores_under({})
    for setting in SETTINGS:
        scores = scores_under(setting)
        if scores and max(abs(a - b) for a, b in zip(own, scores, strict=True)) > CLEAR_DIFFERENCE:
            return setting
    return LAST_RESORT


if __name__ == "__main__":
    if command := sys.argv[1:]:
        setting = other_setting()
        print(*(f"{name}={value}" for name, value in setting.items()), flush=True)
        sys.exit(subprocess.run(command, env=os.environ | setting).returncode)
    print_scores()
