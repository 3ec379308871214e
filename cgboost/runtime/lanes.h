/* A cell of four 64-bit sums held in one vector register, and the bits of floats. */
#ifndef CGBOOST_LANES_H
#define CGBOOST_LANES_H

#include <stdint.h>
#include <string.h>

/* Kernels specialise on constant arguments and vectorise only when their helpers are inlined. */
#undef CYTHON_INLINE
#ifdef _MSC_VER
#define CYTHON_INLINE __forceinline
#else
#define CYTHON_INLINE inline __attribute__((always_inline))
#endif

typedef struct { int64_t g, h; } Pair;
typedef struct { int64_t g, h, count, positive; } Cell;

static inline int64_t double_bits(double x) { int64_t bits; memcpy(&bits, &x, 8); return bits; }
static inline double bits_double(int64_t bits) { double x; memcpy(&x, &bits, 8); return x; }
static inline int32_t float_bits(float x) { int32_t bits; memcpy(&bits, &x, 4); return bits; }
static inline float bits_float(int32_t bits) { float x; memcpy(&x, &bits, 4); return x; }

#ifdef __AVX2__
#include <immintrin.h>

typedef __m256i Lanes;

static inline Lanes lanes_zero(void) { return _mm256_setzero_si256(); }
static inline Lanes lanes_load(const Cell *cell) { return _mm256_loadu_si256((const Lanes *)cell); }
static inline void lanes_store(Cell *cell, Lanes x) { _mm256_storeu_si256((Lanes *)cell, x); }
static inline Lanes lanes_add(Lanes a, Lanes b) { return _mm256_add_epi64(a, b); }
static inline Lanes lanes_subtract(Lanes a, Lanes b) { return _mm256_sub_epi64(a, b); }

/* One row's cell: (g, h, 1, max(g, 0)). */
static inline Lanes lanes_of_row(const Pair *row) {
    Lanes pair = _mm256_castsi128_si256(_mm_loadu_si128((const __m128i *)row));
    Lanes spread = _mm256_permute4x64_epi64(pair, 0x04);
    Lanes dropped = _mm256_cmpgt_epi64(_mm256_setr_epi64x(INT64_MIN, INT64_MIN, 0, 0), spread);
    return _mm256_blend_epi32(_mm256_andnot_si256(dropped, spread), _mm256_set1_epi64x(1), 0x30);
}

static inline Lanes narrow_two(const Cell *cells, int first, Lanes shifts) {
    __m256 a = _mm256_castsi256_ps(_mm256_srlv_epi64(lanes_load(cells + first), shifts));
    __m256 b = _mm256_castsi256_ps(_mm256_srlv_epi64(lanes_load(cells + first + 1), shifts));
    return _mm256_castps_si256(_mm256_shuffle_ps(a, b, 0x88));
}

/* Eight cells, shifted right (by at most 32), as one array of 32-bit integers for each sum. */
static inline void narrow_eight(const Cell *cells, int g_shift, int h_shift, int32_t *g,
                                int32_t *h, int32_t *count, int32_t *positive) {
    Lanes shifts = _mm256_setr_epi64x(g_shift, h_shift, 0, g_shift);
    __m256 a = _mm256_castsi256_ps(narrow_two(cells, 0, shifts));
    __m256 b = _mm256_castsi256_ps(narrow_two(cells, 2, shifts));
    __m256 c = _mm256_castsi256_ps(narrow_two(cells, 4, shifts));
    __m256 d = _mm256_castsi256_ps(narrow_two(cells, 6, shifts));
    __m256 even_low = _mm256_shuffle_ps(a, b, 0x88), odd_low = _mm256_shuffle_ps(a, b, 0xDD);
    __m256 even_high = _mm256_shuffle_ps(c, d, 0x88), odd_high = _mm256_shuffle_ps(c, d, 0xDD);
    _mm256_storeu_ps((float *)g, _mm256_permute2f128_ps(even_low, even_high, 0x20));
    _mm256_storeu_ps((float *)h, _mm256_permute2f128_ps(odd_low, odd_high, 0x20));
    _mm256_storeu_ps((float *)count, _mm256_permute2f128_ps(even_low, even_high, 0x31));
    _mm256_storeu_ps((float *)positive, _mm256_permute2f128_ps(odd_low, odd_high, 0x31));
}

#else /* Plain C, which compilers turn into SSE2 or NEON. */

typedef Cell Lanes;

static inline Lanes lanes_zero(void) { Lanes zero = {0, 0, 0, 0}; return zero; }
static inline Lanes lanes_load(const Cell *cell) { return *cell; }
static inline void lanes_store(Cell *cell, Lanes x) { *cell = x; }
static inline Lanes lanes_add(Lanes a, Lanes b) {
    Lanes sum = {a.g + b.g, a.h + b.h, a.count + b.count, a.positive + b.positive};
    return sum;
}
static inline Lanes lanes_subtract(Lanes a, Lanes b) {
    Lanes rest = {a.g - b.g, a.h - b.h, a.count - b.count, a.positive - b.positive};
    return rest;
}
static inline Lanes lanes_of_row(const Pair *row) {
    Lanes cell = {row->g, row->h, 1, row->g > 0 ? row->g : 0};
    return cell;
}
static inline void narrow_eight(const Cell *cells, int g_shift, int h_shift, int32_t *g,
                                int32_t *h, int32_t *count, int32_t *positive) {
    for (int i = 0; i < 8; i++) {
        g[i] = (int32_t)(cells[i].g >> g_shift);
        h[i] = (int32_t)(cells[i].h >> h_shift);
        count[i] = (int32_t)cells[i].count;
        positive[i] = (int32_t)(cells[i].positive >> g_shift);
    }
}
#endif

#endif
