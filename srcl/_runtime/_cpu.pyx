cdef extern from *:
    """
    #if defined(_M_X64) && defined(_MSC_VER)
    #include <intrin.h>
    static void read_cpuid(unsigned leaf, unsigned *r) { __cpuidex((int *)r, (int)leaf, 0); }
    static unsigned saved_registers(void) { return (unsigned)_xgetbv(0); }
    #elif defined(__x86_64__)
    #include <cpuid.h>
    static void read_cpuid(unsigned leaf, unsigned *r) {
        __cpuid_count(leaf, 0, r[0], r[1], r[2], r[3]);
    }
    static unsigned saved_registers(void) {
        unsigned low, high;
        __asm__ volatile("xgetbv" : "=a"(low), "=d"(high) : "c"(0));
        return low;
    }
    #else
    static void read_cpuid(unsigned leaf, unsigned *r) { r[0] = r[1] = r[2] = r[3] = 0; }
    static unsigned saved_registers(void) { return 0; }
    #endif
    """
    void read_cpuid(unsigned leaf, unsigned *registers)
    unsigned saved_registers()


def has_bits(word, *bits):
    return all(word >> bit & 1 for bit in bits)


def supported_isas():
    """The instruction sets that the CPU has and whose registers the OS saves, slowest first."""
    cdef unsigned[4] registers
    isas = ["baseline"]
    read_cpuid(0, registers)
    if registers[0] < 7:
        return isas
    read_cpuid(1, registers)
    if not has_bits(registers[2], 12, 27, 28):  # FMA, OSXSAVE, AVX
        return isas
    saved = saved_registers()
    read_cpuid(7, registers)
    if has_bits(registers[1], 5) and has_bits(saved, 1, 2):
        isas.append("avx2")
        if has_bits(registers[1], 16, 17, 30, 31) and has_bits(saved, 5, 6, 7):  # F, DQ, BW, VL
            isas.append("avx512")
    return isas
