"""Chances, Kelly fractions and fairness, from any rule."""
