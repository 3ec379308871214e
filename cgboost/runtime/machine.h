/* What the kernels need from the compiler and the system: atomics, a clock, the CPU's features. */
#ifndef CGBOOST_MACHINE_H
#define CGBOOST_MACHINE_H

#include <stdint.h>
#include <time.h>

#ifdef _MSC_VER
#include <intrin.h>
__declspec(dllimport) int __stdcall SwitchToThread(void);

static inline int64_t atomic_read(volatile int64_t *word) { return _InterlockedOr64(word, 0); }
static inline int64_t atomic_swap(volatile int64_t *word, int64_t value) {
    return _InterlockedExchange64(word, value);
}
static inline int64_t atomic_add(volatile int64_t *word, int64_t step) {
    return _InterlockedExchangeAdd64(word, step) + step;
}
static inline int atomic_replace(volatile int64_t *word, int64_t expected, int64_t value) {
    return _InterlockedCompareExchange64(word, value, expected) == expected;
}
static inline void yield_core(void) { SwitchToThread(); }
static inline int lowest_bit(uint64_t word) {
    unsigned long position;
    _BitScanForward64(&position, word);
    return (int)position;
}
#ifdef _M_X64
#define prefetch(address) _mm_prefetch((const char *)(address), _MM_HINT_T0)
/* 1 for AVX2, and 2 for AVX-512, which MSVC's vectors of one lane could not use. */
static inline int vector_level(void) {
    int info[4];
    __cpuid(info, 1);
    if (!(info[2] & (1 << 27)) || (_xgetbv(0) & 6) != 6) return 0; /* the OS saves the registers */
    __cpuidex(info, 7, 0);
    return (info[1] & (1 << 5)) && (info[1] & (1 << 8));
}
#else
#define prefetch(address) __prefetch(address)
static inline int vector_level(void) { return 0; }
#endif

#else
#include <sched.h>

static inline int64_t atomic_read(int64_t *word) { return __atomic_load_n(word, __ATOMIC_SEQ_CST); }
static inline int64_t atomic_swap(int64_t *word, int64_t value) {
    return __atomic_exchange_n(word, value, __ATOMIC_SEQ_CST);
}
static inline int64_t atomic_add(int64_t *word, int64_t step) {
    return __atomic_add_fetch(word, step, __ATOMIC_SEQ_CST);
}
static inline int atomic_replace(int64_t *word, int64_t expected, int64_t value) {
    return __sync_bool_compare_and_swap(word, expected, value);
}
static inline void yield_core(void) { sched_yield(); }
static inline int lowest_bit(uint64_t word) { return __builtin_ctzll(word); }
#define prefetch(address) __builtin_prefetch(address)
static inline int vector_level(void) {
#ifdef __x86_64__
    if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("bmi2")) return 0;
    return 1 + (__builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq")
                && __builtin_cpu_supports("avx512vl"));
#else
    return 0;
#endif
}
#endif

#ifdef __linux__
#include <sys/mman.h>
#define ask_for_huge_pages(memory, size) madvise(memory, size, MADV_HUGEPAGE)
#else
#define ask_for_huge_pages(memory, size)
#endif

static inline int64_t microseconds(void) {
    struct timespec now;
#ifdef _MSC_VER
    timespec_get(&now, TIME_UTC);
#else
    clock_gettime(CLOCK_MONOTONIC, &now);
#endif
    return (int64_t)now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

#endif
