from srcl._runtime.simd cimport VF_LANES


def float_lanes():
    """How many float32 values one vector of this build holds."""
    return VF_LANES
