/* One set of vector operations over SSE2, AVX2, AVX-512 and NEON; simd.pxd documents them.
 * Intrinsics, because MSVC has no vector extensions and no compiler reorders a sum unasked. */
#ifndef SRCL_SIMD_H
#define SRCL_SIMD_H

#if defined(_MSC_VER)
#define SIMD static __forceinline
#else
#define SIMD static inline __attribute__((always_inline))
#endif

#if defined(__x86_64__) || defined(_M_X64)
#include <immintrin.h>

#if defined(__AVX512F__)
#define VF_LANES 16
#define X86(op) _mm512_##op
#define X86_BITS_TO_FLOAT _mm512_castsi512_ps
#define X86_FLOAT_TO_BITS _mm512_castps_si512
typedef __m512 vf;
typedef __m512d vd;
#define X86_COMPARE(V, S)                                                                  \
    SIMD V V##_select_lt(V a, V b, V x, V y) {                                             \
        return X86(mask_blend_##S)(X86(cmp_##S##_mask)(a, b, _CMP_LT_OQ), y, x);           \
    }                                                                                      \
    SIMD int V##_mask_lt(V a, V b) { return X86(cmp_##S##_mask)(a, b, _CMP_LT_OQ); }
SIMD float vf_sum(vf a) { return _mm512_reduce_add_ps(a); }
SIMD double vd_sum(vd a) { return _mm512_reduce_add_pd(a); }
SIMD vd vd_load_floats(const float *p) { return _mm512_cvtps_pd(_mm256_loadu_ps(p)); }
SIMD void vd_store_floats(float *p, vd a) { _mm256_storeu_ps(p, _mm512_cvtpd_ps(a)); }

#else
SIMD float sum_4_floats(__m128 a) {
    a = _mm_add_ps(a, _mm_movehl_ps(a, a));
    return _mm_cvtss_f32(_mm_add_ss(a, _mm_shuffle_ps(a, a, 1)));
}
SIMD double sum_2_doubles(__m128d a) { return _mm_cvtsd_f64(_mm_add_sd(a, _mm_unpackhi_pd(a, a))); }

#if defined(__AVX2__)
#define VF_LANES 8
#define X86(op) _mm256_##op
#define X86_BITS_TO_FLOAT _mm256_castsi256_ps
#define X86_FLOAT_TO_BITS _mm256_castps_si256
typedef __m256 vf;
typedef __m256d vd;
#define X86_COMPARE(V, S)                                                                  \
    SIMD V V##_select_lt(V a, V b, V x, V y) {                                             \
        return X86(blendv_##S)(y, x, X86(cmp_##S)(a, b, _CMP_LT_OQ));                      \
    }                                                                                      \
    SIMD int V##_mask_lt(V a, V b) { return X86(movemask_##S)(X86(cmp_##S)(a, b, _CMP_LT_OQ)); }
SIMD float vf_sum(vf a) {
    return sum_4_floats(_mm_add_ps(_mm256_castps256_ps128(a), _mm256_extractf128_ps(a, 1)));
}
SIMD double vd_sum(vd a) {
    return sum_2_doubles(_mm_add_pd(_mm256_castpd256_pd128(a), _mm256_extractf128_pd(a, 1)));
}
SIMD vd vd_load_floats(const float *p) { return _mm256_cvtps_pd(_mm_loadu_ps(p)); }
SIMD void vd_store_floats(float *p, vd a) { _mm_storeu_ps(p, _mm256_cvtpd_ps(a)); }

#else
#define VF_LANES 4
#define X86(op) _mm_##op
#define X86_BITS_TO_FLOAT _mm_castsi128_ps
#define X86_FLOAT_TO_BITS _mm_castps_si128
typedef __m128 vf;
typedef __m128d vd;
#define X86_COMPARE(V, S)                                                                  \
    SIMD V V##_select_lt(V a, V b, V x, V y) {                                             \
        V less = X86(cmplt_##S)(a, b);                                                     \
        return X86(or_##S)(X86(and_##S)(less, x), X86(andnot_##S)(less, y));               \
    }                                                                                      \
    SIMD int V##_mask_lt(V a, V b) { return X86(movemask_##S)(X86(cmplt_##S)(a, b)); }
SIMD float vf_sum(vf a) { return sum_4_floats(a); }
SIMD double vd_sum(vd a) { return sum_2_doubles(a); }
SIMD vd vd_load_floats(const float *p) { return _mm_set_pd(p[1], p[0]); }
SIMD void vd_store_floats(float *p, vd a) { _mm_storel_pi((__m64 *)p, _mm_cvtpd_ps(a)); }
#endif
#endif

#if VF_LANES > 4
#define X86_FUSED(V, S)                                                                    \
    SIMD V V##_fma(V a, V b, V c) { return X86(fmadd_##S)(a, b, c); }                      \
    SIMD V V##_fnma(V a, V b, V c) { return X86(fnmadd_##S)(a, b, c); }
#else
#define X86_FUSED(V, S)                                                                    \
    SIMD V V##_fma(V a, V b, V c) { return X86(add_##S)(c, X86(mul_##S)(a, b)); }          \
    SIMD V V##_fnma(V a, V b, V c) { return X86(sub_##S)(c, X86(mul_##S)(a, b)); }
#endif

#define X86_OPERATIONS(V, T, S)                                                            \
    SIMD V V##_load(const T *p) { return X86(loadu_##S)(p); }                              \
    SIMD void V##_store(T *p, V a) { X86(storeu_##S)(p, a); }                              \
    SIMD V V##_set(T a) { return X86(set1_##S)(a); }                                       \
    SIMD V V##_add(V a, V b) { return X86(add_##S)(a, b); }                                \
    SIMD V V##_sub(V a, V b) { return X86(sub_##S)(a, b); }                                \
    SIMD V V##_mul(V a, V b) { return X86(mul_##S)(a, b); }                                \
    SIMD V V##_div(V a, V b) { return X86(div_##S)(a, b); }                                \
    SIMD V V##_min(V a, V b) { return X86(min_##S)(a, b); }                                \
    SIMD V V##_max(V a, V b) { return X86(max_##S)(a, b); }                                \
    SIMD V V##_sqrt(V a) { return X86(sqrt_##S)(a); }                                      \
    SIMD V V##_abs(V a) { return X86(andnot_##S)(V##_set((T)-0.0), a); }                   \
    X86_FUSED(V, S)                                                                        \
    X86_COMPARE(V, S)
X86_OPERATIONS(vf, float, ps)
X86_OPERATIONS(vd, double, pd)

SIMD vf vf_int_as_bits(vf a) { return X86_BITS_TO_FLOAT(X86(cvttps_epi32)(a)); }
SIMD vf vf_bits_as_int(vf a) { return X86(cvtepi32_ps)(X86_FLOAT_TO_BITS(a)); }
SIMD vf vf_add_bits(vf a, vf b) {
    return X86_BITS_TO_FLOAT(X86(add_epi32)(X86_FLOAT_TO_BITS(a), X86_FLOAT_TO_BITS(b)));
}
SIMD vf vf_sub_bits(vf a, vf b) {
    return X86_BITS_TO_FLOAT(X86(sub_epi32)(X86_FLOAT_TO_BITS(a), X86_FLOAT_TO_BITS(b)));
}
SIMD vf vf_set_bits(unsigned a) { return X86_BITS_TO_FLOAT(X86(set1_epi32)((int)a)); }
SIMD vf vf_keep_lt(vf a, vf b, vf x) {
#if VF_LANES == 16
    return _mm512_maskz_mov_ps(_mm512_cmp_ps_mask(a, b, _CMP_LT_OQ), x);
#elif VF_LANES == 8
    return _mm256_and_ps(_mm256_cmp_ps(a, b, _CMP_LT_OQ), x);
#else
    return _mm_and_ps(_mm_cmplt_ps(a, b), x);
#endif
}
SIMD vf vf_keep_lt_bits(vf a, vf b, vf x) {
#if VF_LANES == 16
    return _mm512_maskz_mov_ps(
        _mm512_cmplt_epi32_mask(X86_FLOAT_TO_BITS(a), X86_FLOAT_TO_BITS(b)), x);
#else
    return X86(and_ps)(
        X86_BITS_TO_FLOAT(X86(cmpgt_epi32)(X86_FLOAT_TO_BITS(b), X86_FLOAT_TO_BITS(a))), x);
#endif
}
SIMD vf vf_and_bits(vf a, vf b) { return X86(and_ps)(a, b); }
SIMD vf vf_or_bits(vf a, vf b) { return X86(or_ps)(a, b); }
SIMD vf vf_shift_bits(vf a, int count) {
    return X86_BITS_TO_FLOAT(X86(slli_epi32)(X86_FLOAT_TO_BITS(a), count));
}
SIMD void prefetch(const void *p) { _mm_prefetch((const char *)p, _MM_HINT_T0); }
SIMD unsigned flush_denormals(void) {
    unsigned mode = _mm_getcsr();
    _mm_setcsr(mode | 0x8040);
    return mode;
}
SIMD void restore_denormals(unsigned mode) { _mm_setcsr(mode); }

#elif defined(__aarch64__) || defined(_M_ARM64)
#include <arm_neon.h>
#define VF_LANES 4
typedef float32x4_t vf;
typedef float64x2_t vd;

#define NEON_OPERATIONS(V, T, S)                                                           \
    SIMD V V##_load(const T *p) { return vld1q_##S(p); }                                   \
    SIMD void V##_store(T *p, V a) { vst1q_##S(p, a); }                                    \
    SIMD V V##_set(T a) { return vdupq_n_##S(a); }                                         \
    SIMD V V##_add(V a, V b) { return vaddq_##S(a, b); }                                   \
    SIMD V V##_sub(V a, V b) { return vsubq_##S(a, b); }                                   \
    SIMD V V##_mul(V a, V b) { return vmulq_##S(a, b); }                                   \
    SIMD V V##_div(V a, V b) { return vdivq_##S(a, b); }                                   \
    SIMD V V##_min(V a, V b) { return vminnmq_##S(a, b); }                                 \
    SIMD V V##_max(V a, V b) { return vmaxnmq_##S(a, b); }                                 \
    SIMD V V##_sqrt(V a) { return vsqrtq_##S(a); }                                         \
    SIMD V V##_abs(V a) { return vabsq_##S(a); }                                           \
    SIMD V V##_fma(V a, V b, V c) { return vfmaq_##S(c, a, b); }                           \
    SIMD V V##_fnma(V a, V b, V c) { return vfmsq_##S(c, a, b); }                          \
    SIMD V V##_select_lt(V a, V b, V x, V y) { return vbslq_##S(vcltq_##S(a, b), x, y); }  \
    SIMD T V##_sum(V a) { return vaddvq_##S(a); }
NEON_OPERATIONS(vf, float, f32)
NEON_OPERATIONS(vd, double, f64)

SIMD int vf_mask_lt(vf a, vf b) {
    const uint32_t bits[4] = {1, 2, 4, 8};
    return (int)vaddvq_u32(vandq_u32(vcltq_f32(a, b), vld1q_u32(bits)));
}
SIMD int vd_mask_lt(vd a, vd b) {
    const uint64_t bits[2] = {1, 2};
    return (int)vaddvq_u64(vandq_u64(vcltq_f64(a, b), vld1q_u64(bits)));
}
SIMD vd vd_load_floats(const float *p) { return vcvt_f64_f32(vld1_f32(p)); }
SIMD void vd_store_floats(float *p, vd a) { vst1_f32(p, vcvt_f32_f64(a)); }
SIMD vf vf_int_as_bits(vf a) { return vreinterpretq_f32_s32(vcvtq_s32_f32(a)); }
SIMD vf vf_bits_as_int(vf a) { return vcvtq_f32_s32(vreinterpretq_s32_f32(a)); }
SIMD vf vf_add_bits(vf a, vf b) {
    return vreinterpretq_f32_u32(vaddq_u32(vreinterpretq_u32_f32(a), vreinterpretq_u32_f32(b)));
}
SIMD vf vf_sub_bits(vf a, vf b) {
    return vreinterpretq_f32_u32(vsubq_u32(vreinterpretq_u32_f32(a), vreinterpretq_u32_f32(b)));
}
SIMD vf vf_set_bits(unsigned a) { return vreinterpretq_f32_u32(vdupq_n_u32(a)); }
SIMD vf vf_keep_lt(vf a, vf b, vf x) {
    return vreinterpretq_f32_u32(vandq_u32(vcltq_f32(a, b), vreinterpretq_u32_f32(x)));
}
SIMD vf vf_keep_lt_bits(vf a, vf b, vf x) {
    uint32x4_t less = vcltq_s32(vreinterpretq_s32_f32(a), vreinterpretq_s32_f32(b));
    return vreinterpretq_f32_u32(vandq_u32(less, vreinterpretq_u32_f32(x)));
}
SIMD vf vf_and_bits(vf a, vf b) {
    return vreinterpretq_f32_u32(vandq_u32(vreinterpretq_u32_f32(a), vreinterpretq_u32_f32(b)));
}
SIMD vf vf_or_bits(vf a, vf b) {
    return vreinterpretq_f32_u32(vorrq_u32(vreinterpretq_u32_f32(a), vreinterpretq_u32_f32(b)));
}
SIMD vf vf_shift_bits(vf a, int count) {
    return vreinterpretq_f32_s32(vshlq_s32(vreinterpretq_s32_f32(a), vdupq_n_s32(count)));
}
SIMD void prefetch(const void *p) { (void)p; }
/* Denormals cost little on 64-bit Arm. */
SIMD unsigned flush_denormals(void) { return 0; }
SIMD void restore_denormals(unsigned mode) { (void)mode; }

#else
#error "srcl's kernels need an x86-64 or 64-bit Arm processor."
#endif

#define VD_LANES (VF_LANES / 2)

SIMD vf vf_exp2_fixed(vf a) {
    /* The whole part already lies in the exponent's bits, and the fraction in the mantissa's. */
    vf m = vf_or_bits(vf_and_bits(a, vf_set_bits(0x007fffff)), vf_set(1.0f));
    vf p = vf_fma(vf_set(1.3430606e-02f), m, vf_set(-1.4868560e-03f));
    p = vf_fma(p, m, vf_set(1.6516047e-01f));
    p = vf_fma(p, m, vf_set(3.1346176e-01f));
    p = vf_fma(p, m, vf_set(5.0943403e-01f));
    return vf_mul(p, vf_and_bits(a, vf_set_bits(0x7f800000)));
}

SIMD vf vf_exp2(vf x) {
    /* Adding 1.5 * 2^23 rounds to an integer and leaves it, plus the bias, in the low bits. */
    const vf rounder = vf_set(12582912.0f + 127.0f);
    x = vf_max(x, vf_set(-127.0f));
    vf rounded = vf_add(x, rounder);
    vf f = vf_sub(x, vf_sub(rounded, rounder));
    vf p = vf_fma(vf_set(9.5828530e-3f), f, vf_set(5.5906424e-2f));
    p = vf_fma(p, f, vf_set(2.4024099e-1f));
    p = vf_fma(p, f, vf_set(6.9312419e-1f));
    return vf_mul(vf_fma(p, f, vf_set(1.0f)), vf_shift_bits(rounded, 23));
}

#endif
