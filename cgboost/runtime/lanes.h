/* The vector primitives of the kernels, once for AVX2 and once in plain C. Both give the same bits.
   `Lanes` is a histogram bin held in one register, and `Half` is a half cell in one. The glossary
   in tree/_tree.pyx has the other terms. */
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

/* One row's gradient and hessian, and one bin's sums. `positive` sums the positive gradients. */
typedef struct { int64_t g, h; } Pair;
typedef struct { int64_t g, h, count, positive; } Cell;

static inline int64_t double_bits(double x) { int64_t bits; memcpy(&bits, &x, 8); return bits; }
static inline double bits_double(int64_t bits) { double x; memcpy(&x, &bits, 8); return x; }
static inline int32_t float_bits(float x) { int32_t bits; memcpy(&bits, &x, 4); return bits; }
static inline float bits_float(int32_t bits) { float x; memcpy(&x, &bits, 4); return x; }

/* When every row's hessian is 2**h_shift, the hessians' sum follows from the count, and a half
   cell holds all four sums in two words. The first is g. The second has the count in the bits of
   the mask `low`, and the positive gradients above them. Each of those is rounded up to leave the
   low bits free, which can only loosen a bound. With `low` of 0, nothing is rounded. */
static inline int64_t positive_part(int64_t g, int64_t low) { return ((g > 0 ? g : 0) + low) & ~low; }

/* How to read some bits of a record: load the four bytes from `byte`, shift them left by `up` and
   right by `down` with their sign, and apply the mask. */
typedef struct { int32_t byte, up, down, mask; } Field;

static inline int32_t read_field(const uint8_t *record, Field field) {
    uint32_t word;
    memcpy(&word, record + field.byte, 4);
    return (int32_t)(word << field.up) >> field.down & field.mask;
}

/* How `place_eight` turns each of eight neighbouring fields into (field << scale) + base. It loads
   16 bytes for each four fields. That is enough, since a field has at most 16 bits. */
typedef struct { int32_t bytes[8], ups[8], downs[8], masks[8], bases[8]; int64_t starts[2]; } Placer;

static inline void set_field(Placer *placer, int lane, Field field, int scale, int32_t base) {
    if (lane == 0) placer->starts[0] = field.byte;
    if (lane % 4 == 0) placer->starts[1] = field.byte;
    placer->bytes[lane] = ((field.byte - placer->starts[lane / 4]) & 15) * 0x01010101 + 0x03020100;
    placer->ups[lane] = field.up;
    placer->downs[lane] = field.down - scale;
    placer->masks[lane] = field.mask * (1 << scale);
    placer->bases[lane] = base;
}

#ifdef __AVX2__
#include <immintrin.h>

typedef __m256i Lanes;

static inline Lanes lanes_zero(void) { return _mm256_setzero_si256(); }
static inline Lanes lanes_load(const Cell *cell) { return _mm256_loadu_si256((const Lanes *)cell); }
static inline void lanes_store(Cell *cell, Lanes x) { _mm256_storeu_si256((Lanes *)cell, x); }
static inline Lanes lanes_add(Lanes a, Lanes b) { return _mm256_add_epi64(a, b); }
static inline Lanes lanes_subtract(Lanes a, Lanes b) { return _mm256_sub_epi64(a, b); }

/* The cell of one row is (g, h, 1, max(g, 0)). */
static inline Lanes lanes_of_row(const Pair *row) {
    Lanes spread = _mm256_castpd_si256(_mm256_permute_pd(_mm256_broadcast_pd((const __m128d *)row), 2));
    Lanes dropped = _mm256_cmpgt_epi64(_mm256_setr_epi64x(INT64_MIN, INT64_MIN, 0, 0), spread);
    return _mm256_blend_epi32(_mm256_andnot_si256(dropped, spread), _mm256_set1_epi64x(1), 0x30);
}

typedef __m128i Half;

static inline Half half_load(const Pair *cell) { return _mm_loadu_si128((const Half *)cell); }
static inline void half_store(Pair *cell, Half x) { _mm_storeu_si128((Half *)cell, x); }
static inline Half half_add(Half a, Half b) { return _mm_add_epi64(a, b); }

static inline Half half_of_row(const Pair *row, int64_t low) {
    Half g = _mm_set1_epi64x(row->g), lows = _mm_set_epi64x(low, 0);
    Half kept = _mm_andnot_si128(_mm_cmpgt_epi64(_mm_set_epi64x(0, INT64_MIN), g), g);
    return _mm_or_si128(_mm_andnot_si128(lows, _mm_add_epi64(kept, lows)), _mm_set_epi64x(1, 0));
}

static inline Lanes lanes_of_half(const Pair *cell, int64_t low, int h_shift) {
    Lanes spread = _mm256_castpd_si256(_mm256_permute_pd(_mm256_broadcast_pd((const __m128d *)cell), 14));
    return _mm256_sllv_epi64(_mm256_and_si256(spread, _mm256_setr_epi64x(-1, low, low, ~low)),
                             _mm256_setr_epi64x(0, h_shift, 0, 0));
}

static inline Lanes narrow_two(const Cell *cells, int first, Lanes shifts) {
    __m256 a = _mm256_castsi256_ps(_mm256_srlv_epi64(lanes_load(cells + first), shifts));
    __m256 b = _mm256_castsi256_ps(_mm256_srlv_epi64(lanes_load(cells + first + 1), shifts));
    return _mm256_castps_si256(_mm256_shuffle_ps(a, b, 0x88));
}

/* Writes eight cells as one array of 32-bit integers for each sum, shifted right. A shift is at
   most 32, so the bits that are kept do not depend on how the sign is extended. */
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

static inline Lanes load_eight(const void *words) { return _mm256_loadu_si256((const Lanes *)words); }

static inline void place_eight(const uint8_t *record, const Placer *placer, uint32_t *places) {
    Lanes x = _mm256_loadu2_m128i((const __m128i *)(record + placer->starts[1]),
                                  (const __m128i *)(record + placer->starts[0]));
    x = _mm256_sllv_epi32(_mm256_shuffle_epi8(x, load_eight(placer->bytes)), load_eight(placer->ups));
    x = _mm256_and_si256(_mm256_srav_epi32(x, load_eight(placer->downs)), load_eight(placer->masks));
    _mm256_storeu_si256((Lanes *)places, _mm256_add_epi32(x, load_eight(placer->bases)));
}

static inline int any_at_least(const float *eight, float least) {
    return _mm256_movemask_ps(_mm256_cmp_ps(_mm256_loadu_ps(eight), _mm256_set1_ps(least), _CMP_GE_OQ));
}

/* For each mask of eight bits, this table lists the set ones, one to a hexadecimal digit. */
#define AFTER(rest, bit, position) ((rest) << ((bit) ? 4 : 0) | ((bit) ? (position) : 0))
#define SET_BITS(m) AFTER(AFTER(AFTER(AFTER(AFTER(AFTER(AFTER(AFTER(0u, m & 128, 7), m & 64, 6), \
    m & 32, 5), m & 16, 4), m & 8, 3), m & 4, 2), m & 2, 1), m & 1, 0)
#define MASKS_4(m) SET_BITS((m)), SET_BITS((m + 1)), SET_BITS((m + 2)), SET_BITS((m + 3))
#define MASKS_16(m) MASKS_4(m), MASKS_4(m + 4), MASKS_4(m + 8), MASKS_4(m + 12)
#define MASKS_64(m) MASKS_16(m), MASKS_16(m + 16), MASKS_16(m + 32), MASKS_16(m + 48)
static const uint32_t set_bits[256] = {MASKS_64(0), MASKS_64(64), MASKS_64(128), MASKS_64(192)};

static inline void store_chosen(uint32_t *out, Lanes rows, unsigned mask) {
    Lanes digits = _mm256_setr_epi32(0, 4, 8, 12, 16, 20, 24, 28);
    Lanes order = _mm256_srlv_epi32(_mm256_set1_epi32((int)set_bits[mask]), digits);
    _mm256_storeu_si256((Lanes *)out, _mm256_permutevar8x32_epi32(rows, order));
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

typedef Pair Half;

/* These use memcpy because the same memory is also read as whole cells. */
static inline Half half_load(const Pair *cell) { Half x; memcpy(&x, cell, sizeof x); return x; }
static inline void half_store(Pair *cell, Half x) { memcpy(cell, &x, sizeof x); }
static inline Half half_add(Half a, Half b) {
    Half sum = {a.g + b.g, a.h + b.h};
    return sum;
}
static inline Half half_of_row(const Pair *row, int64_t low) {
    Half cell = {row->g, positive_part(row->g, low) | 1};
    return cell;
}
static inline Lanes lanes_of_half(const Pair *cell, int64_t low, int h_shift) {
    Lanes sums = {cell->g, (cell->h & low) << h_shift, cell->h & low, cell->h & ~low};
    return sums;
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
static inline void place_eight(const uint8_t *record, const Placer *placer, uint32_t *places) {
    for (int i = 0; i < 8; i++) {
        Field field = {placer->starts[i / 4] + (placer->bytes[i] & 255), placer->ups[i],
                       placer->downs[i], placer->masks[i]};
        places[i] = (uint32_t)(read_field(record, field) + placer->bases[i]);
    }
}
static inline int any_at_least(const float *eight, float least) {
    int found = 0;
    for (int i = 0; i < 8; i++) found |= eight[i] >= least;
    return found;
}
#endif

/* Lists the rows whose flags have the top bit set, and the others, and returns how many were set.
   It writes past the end of each list, but never past the row that it has reached. So both need
   room for n rows, and `set` may be `rows`. */
static inline int64_t divide_by_top_bit(const uint8_t *flags, const uint32_t *rows, int64_t n,
                                        uint32_t *set, uint32_t *clear) {
    int64_t i = 0, n_set = 0;
#ifdef __AVX2__
    for (; i + 8 <= n; i += 8) {
        unsigned mask = (unsigned)_mm_movemask_epi8(_mm_loadl_epi64((const __m128i *)(flags + i)));
        Lanes numbers = load_eight(rows + i);
        store_chosen(set + n_set, numbers, mask);
        store_chosen(clear + (i - n_set), numbers, mask ^ 255);
        n_set += _mm_popcnt_u32(mask);
    }
#endif
    for (; i < n; i++) {
        set[n_set] = clear[i - n_set] = rows[i];
        n_set += flags[i] >> 7;
    }
    return n_set;
}

#endif
