"""The search for a regressor's settings."""
