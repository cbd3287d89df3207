"""Providers of randomness whose evidence lies in other contracts' logs."""
