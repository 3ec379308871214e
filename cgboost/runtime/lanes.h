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

/* 4 * (code >> shift) + base, for eight codes. */
static inline void place_eight(const int16_t *codes, const int32_t *shifts, const int32_t *bases,
                               uint32_t *places) {
    Lanes wide = _mm256_cvtepi16_epi32(_mm_loadu_si128((const __m128i *)codes));
    Lanes cells = _mm256_srav_epi32(wide, _mm256_loadu_si256((const Lanes *)shifts));
    _mm256_storeu_si256((Lanes *)places, _mm256_add_epi32(_mm256_slli_epi32(cells, 2),
                                                          _mm256_loadu_si256((const Lanes *)bases)));
}

static inline int any_at_least(const float *eight, float least) {
    return _mm256_movemask_ps(_mm256_cmp_ps(_mm256_loadu_ps(eight), _mm256_set1_ps(least), _CMP_GE_OQ));
}

/* For each mask, the positions of its set bits, one to a hexadecimal digit. */
#define AFTER(rest, bit, position) ((rest) << ((bit) ? 4 : 0) | ((bit) ? (position) : 0))
#define SET_BITS(m) AFTER(AFTER(AFTER(AFTER(AFTER(AFTER(AFTER(AFTER(0u, m & 128, 7), m & 64, 6), \
    m & 32, 5), m & 16, 4), m & 8, 3), m & 4, 2), m & 2, 1), m & 1, 0)
#define MASKS_4(m) SET_BITS((m)), SET_BITS((m + 1)), SET_BITS((m + 2)), SET_BITS((m + 3))
#define MASKS_16(m) MASKS_4(m), MASKS_4(m + 4), MASKS_4(m + 8), MASKS_4(m + 12)
#define MASKS_64(m) MASKS_16(m), MASKS_16(m + 16), MASKS_16(m + 32), MASKS_16(m + 48)
static const uint32_t set_bits[256] = {MASKS_64(0), MASKS_64(64), MASKS_64(128), MASKS_64(192)};

static inline void store_chosen(uint32_t *out, Lanes rows, int mask) {
    Lanes digits = _mm256_setr_epi32(0, 4, 8, 12, 16, 20, 24, 28);
    Lanes order = _mm256_srlv_epi32(_mm256_set1_epi32((int)set_bits[mask]), digits);
    _mm256_storeu_si256((Lanes *)out, _mm256_permutevar8x32_epi32(rows, order));
}

/* Sends eight rows left if low <= code < stop, else right, and returns how many went left. Either
   list may be written eight long. Returns -1, leaving them to the caller, if a code is `unsure`. */
static inline int part_eight(const uint32_t *rows, const int16_t *codes, int low, int stop,
                             int unsure, uint32_t *left, uint32_t *right) {
    __m128i code = _mm_setr_epi16(codes[rows[0]], codes[rows[1]], codes[rows[2]], codes[rows[3]],
                                  codes[rows[4]], codes[rows[5]], codes[rows[6]], codes[rows[7]]);
    __m128i inside = _mm_andnot_si128(_mm_cmpgt_epi16(_mm_set1_epi16((short)low), code),
                                      _mm_cmpgt_epi16(_mm_set1_epi16((short)stop), code));
    __m128i doubt = _mm_cmpeq_epi16(code, _mm_set1_epi16((short)unsure));
    int mask = _mm_movemask_epi8(_mm_packs_epi16(inside, doubt));
    Lanes numbers = _mm256_loadu_si256((const Lanes *)rows);
    if (mask > 255) return -1;
    store_chosen(left, numbers, mask);
    store_chosen(right, numbers, 255 - mask);
    return _mm_popcnt_u32(mask);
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
static inline void place_eight(const int16_t *codes, const int32_t *shifts, const int32_t *bases,
                               uint32_t *places) {
    for (int i = 0; i < 8; i++) places[i] = (uint32_t)(4 * (codes[i] >> shifts[i]) + bases[i]);
}
static inline int any_at_least(const float *eight, float least) {
    int found = 0;
    for (int i = 0; i < 8; i++) found |= eight[i] >= least;
    return found;
}
static inline int part_eight(const uint32_t *rows, const int16_t *codes, int low, int stop,
                             int unsure, uint32_t *left, uint32_t *right) {
    return -1;
}
#endif

#endif
