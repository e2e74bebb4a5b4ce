"""Arrays in, coefficients out. The public functions are exported from ``srcl``."""
