"""Importing this loads our `indexer` and `verifier`, even if packages of those names come earlier on the path.

`python -m countroom.own_packages MODULE [ARGUMENT...]` then runs one of their modules, as `python -m` would.
"""

import runpy
import sys
from importlib import import_module
from pathlib import Path

# Only for these two imports: left in front, site-packages could hide parts of the standard library.
sys.path.insert(0, str(Path(__file__).parents[1]))
import_module("indexer")
import_module("verifier")
del sys.path[0]

if __name__ == "__main__":
    del sys.argv[0]
    runpy.run_module(sys.argv[0], run_name="__main__", alter_sys=True)
