"""The speckle filters."""
