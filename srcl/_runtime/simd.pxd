# Vectors of float32 (vf) and float64 (vd) at the width of the build. Loads and stores need no
# alignment. Where the first argument of min or max is NaN, the result is the second.

cdef extern from "simd.h" nogil:
    enum:
        VF_LANES
        VD_LANES

    ctypedef struct vf:
        pass

    ctypedef struct vd:
        pass

    vf vf_load(const float *p)
    void vf_store(float *p, vf a)
    vf vf_set(float a)
    vf vf_add(vf a, vf b)
    vf vf_sub(vf a, vf b)
    vf vf_mul(vf a, vf b)
    vf vf_div(vf a, vf b)
    vf vf_min(vf a, vf b)
    vf vf_max(vf a, vf b)
    vf vf_sqrt(vf a)
    vf vf_abs(vf a)
    vf vf_fma(vf a, vf b, vf c)  # c + a b
    vf vf_fnma(vf a, vf b, vf c)  # c - a b
    vf vf_select_lt(vf a, vf b, vf x, vf y)  # x where a < b, else y
    int vf_mask_lt(vf a, vf b)  # bit i is set where a < b in lane i
    float vf_sum(vf a)
    vf vf_exp2(vf x)  # 2^x to 1e-5 relative, for x < 127; exactly 0 below -126.5
    vf vf_int_as_bits(vf a)  # the float whose bit pattern is the integer part of a
    vf vf_bits_as_int(vf a)  # the bit pattern of a, read as a signed integer
    vf vf_set_bits(unsigned a)  # the float with this bit pattern
    vf vf_add_bits(vf a, vf b)  # the bit patterns added as integers, modulo 2^32
    vf vf_sub_bits(vf a, vf b)
    vf vf_shift_bits(vf a, int count)  # the bit pattern shifted left
    vf vf_keep_lt(vf a, vf b, vf x)  # x where a < b, else 0
    vf vf_keep_lt_bits(vf a, vf b, vf x)  # the same, with a and b read as signed integers
    vf vf_exp2_fixed(vf a)  # 2^x to 1e-5, where the bits of a are (x + 127) 2^23; 0 below -126

    vd vd_load(const double *p)
    void vd_store(double *p, vd a)
    vd vd_set(double a)
    vd vd_add(vd a, vd b)
    vd vd_sub(vd a, vd b)
    vd vd_mul(vd a, vd b)
    vd vd_div(vd a, vd b)
    vd vd_min(vd a, vd b)
    vd vd_max(vd a, vd b)
    vd vd_sqrt(vd a)
    vd vd_abs(vd a)
    vd vd_fma(vd a, vd b, vd c)  # c + a b
    vd vd_fnma(vd a, vd b, vd c)  # c - a b
    vd vd_select_lt(vd a, vd b, vd x, vd y)  # x where a < b, else y
    int vd_mask_lt(vd a, vd b)  # bit i is set where a < b in lane i
    double vd_sum(vd a)
    vd vd_load_floats(const float *p)
    void vd_store_floats(float *p, vd a)

    void prefetch(const void *p)  # a hint that p will be read soon; any address is allowed

    # For the calling thread. Pass the first one's result to the second before returning.
    unsigned flush_denormals()
    void restore_denormals(unsigned mode)
