/* Counters that threads share, and ways to wait for one. MSVC's C has no stdatomic.h by default. */
#ifndef SRCL_ATOMIC_H
#define SRCL_ATOMIC_H

#if defined(_WIN32)
#define WIN32_LEAN_AND_MEAN
#define NOMINMAX
#include <windows.h>
static inline long counter_get(long *counter) { return InterlockedCompareExchange(counter, 0, 0); }
static inline void counter_set(long *counter, long value) { InterlockedExchange(counter, value); }
static inline long counter_add(long *counter, long step) {
    return InterlockedExchangeAdd(counter, step);
}
static inline void spin_once(void) { YieldProcessor(); }
static inline void yield_core(void) { SwitchToThread(); }
static inline void sleep_briefly(void) { Sleep(1); }

#else
#include <sched.h>
#include <time.h>
static inline long counter_get(long *counter) { return __atomic_load_n(counter, __ATOMIC_ACQUIRE); }
static inline void counter_set(long *counter, long value) {
    __atomic_store_n(counter, value, __ATOMIC_RELEASE);
}
static inline long counter_add(long *counter, long step) {
    return __atomic_fetch_add(counter, step, __ATOMIC_ACQ_REL);
}
static inline void spin_once(void) {
#if defined(__x86_64__)
    __builtin_ia32_pause();
#else
    __asm__ volatile("yield");
#endif
}
static inline void yield_core(void) { sched_yield(); }
static inline void sleep_briefly(void) {
    const struct timespec span = {0, 100000};
    nanosleep(&span, NULL);
}
#endif

#endif
