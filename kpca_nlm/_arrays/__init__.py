"""Stacks, windows, tiles and flat areas."""
