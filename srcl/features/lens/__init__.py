"""Slit-lamp photographs: find the lens and describe it."""
