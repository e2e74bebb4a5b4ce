"""The outlines of the disc and the cup."""
