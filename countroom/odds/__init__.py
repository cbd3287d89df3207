"""What a bet is worth, and whether results follow their chances."""
