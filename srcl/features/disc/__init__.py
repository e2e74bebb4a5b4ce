"""Fundus photographs: find the optic disc and describe it."""
