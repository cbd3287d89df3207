"""python -m tests.fuzz TARGET [libFuzzer's options]"""

import sys
import tempfile
from importlib import import_module
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["countroom", "indexer", "verifier", "tests"]):
    target = import_module(f"tests.fuzz.{sys.argv[1]}")

with tempfile.TemporaryDirectory() as corpus:
    for number, seed in enumerate(target.SEEDS):
        Path(corpus, str(number)).write_bytes(seed)
    atheris.Setup([sys.argv[0], corpus, *sys.argv[2:]], target.check)
    atheris.Fuzz()
