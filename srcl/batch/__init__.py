"""What ``srcl grade`` and ``srcl fit`` do to many files. `_grade` and `_fit` are the ways in."""
