"""Pure arithmetic: games, rules, verdicts, pool shares, odds and fairness. No I/O, and no floats in money."""
