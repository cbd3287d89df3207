"""What a rule is written with. docs/rules.md is the reference."""

from verifier.rules import *  # noqa: F403
from verifier.rules import __all__ as __all__
