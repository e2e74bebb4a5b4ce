"""Intervals, chances, and whether an image is like the references."""
