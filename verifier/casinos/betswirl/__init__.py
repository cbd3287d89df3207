"""BetSwirl, version 2."""
