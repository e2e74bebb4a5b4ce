"""The grading estimators; import them from ``srcl``."""
