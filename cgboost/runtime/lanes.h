/* The vector primitives of the kernels, for registers of 256 bits and of 128. Both give the same
   bits. `Lanes` is a histogram bin held in registers, and `Half` is a half cell in one. The glossary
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
static inline int64_t positive_part(int64_t g, int64_t low) {
    int64_t if_positive = (int64_t)((uint64_t)g >> 63) - 1; /* SSE2 cannot compare 64 bits */
    return ((g & if_positive) + low) & ~low;
}

/* How to read some bits of a record: load the four bytes from `byte`, shift them left by `up` and
   right by `down` with their sign, and apply the mask. */
typedef struct { int32_t byte, up, down, mask; } Field;

static inline int32_t read_field(const uint8_t *record, Field field) {
    uint32_t word;
    memcpy(&word, record + field.byte, 4);
    return (int32_t)(word << field.up) >> field.down & field.mask;
}

/* The places of a burst of rows are an array, with row i's in strand k at
   i * ROW_STEP + k * STRAND_STEP. `place_eight` begins a row's, and `finish_places` ends them all. */
enum { BURST = 32 };

/* How `place_eight` turns each of eight neighbouring fields into (field << scale) + base. It loads
   16 bytes for each four fields. That is enough, since a field has at most 16 bits. */
typedef struct {
    int32_t bytes[8], ups[8], downs[8], masks[8], bases[8];
    int64_t starts[2], n_fields; /* at least the first four fields are always read */
} Placer;

static inline void set_field(Placer *placer, int lane, Field field, int scale, int32_t base) {
    if (lane == 0) placer->starts[0] = field.byte;
    if (lane % 4 == 0) placer->starts[1] = field.byte;
    placer->bytes[lane] = ((field.byte - placer->starts[lane / 4]) & 15) * 0x01010101 + 0x03020100;
    placer->ups[lane] = field.up;
    placer->downs[lane] = field.down - scale;
    placer->masks[lane] = field.mask * (1 << scale);
    placer->bases[lane] = base;
    placer->n_fields = lane < 4 ? 4 : lane + 1;
}

#ifdef __AVX2__
#include <immintrin.h>

enum { ROW_STEP = 8, STRAND_STEP = 1 };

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
    __m128i low = _mm_loadu_si128((const __m128i *)(record + placer->starts[0]));
    __m128i high = _mm_loadu_si128((const __m128i *)(record + placer->starts[1]));
    Lanes x = _mm256_inserti128_si256(_mm256_castsi128_si256(low), high, 1);
    x = _mm256_sllv_epi32(_mm256_shuffle_epi8(x, load_eight(placer->bytes)), load_eight(placer->ups));
    x = _mm256_and_si256(_mm256_srav_epi32(x, load_eight(placer->downs)), load_eight(placer->masks));
    _mm256_storeu_si256((Lanes *)places, _mm256_add_epi32(x, load_eight(placer->bases)));
}

static inline void finish_places(const Placer *placer, int width, uint32_t *places) {}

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

#else /* 128 bits, which the compiler turns into SSE2 or NEON. */

enum { ROW_STEP = 1, STRAND_STEP = BURST };

#ifdef __GNUC__
typedef uint64_t Half __attribute__((vector_size(16)));
typedef int32_t Four __attribute__((vector_size(16)));
typedef float FourFloats __attribute__((vector_size(16), aligned(4), may_alias));

static inline Half half_add(Half a, Half b) { return a + b; }
static inline Half half_subtract(Half a, Half b) { return a - b; }

/* Writes the low 32 bits of one sum of four cells, shifted right. */
static inline void narrow_four(const int64_t *sum, int shift, int32_t *out) {
    Four low = (Four)((Half){sum[0], sum[4]} >> shift), high = (Four)((Half){sum[8], sum[12]} >> shift);
#if defined(__clang__)
    Four narrow = __builtin_shufflevector(low, high, 0, 2, 4, 6);
#else
    Four narrow = __builtin_shuffle(low, high, (Four){0, 2, 4, 6});
#endif
    memcpy(out, &narrow, sizeof narrow);
}

static inline int any_at_least(const float *eight, float least) {
    const FourFloats *four = (const FourFloats *)eight;
    Half found = (Half)((four[0] >= least) | (four[1] >= least));
    return (found[0] | found[1]) != 0;
}
#else /* A compiler without vector types. */
typedef Pair Half;

static inline Half half_add(Half a, Half b) { return (Half){a.g + b.g, a.h + b.h}; }
static inline Half half_subtract(Half a, Half b) { return (Half){a.g - b.g, a.h - b.h}; }

static inline void narrow_four(const int64_t *sum, int shift, int32_t *out) {
    for (int i = 0; i < 4; i++) out[i] = (int32_t)(sum[4 * i] >> shift);
}

static inline int any_at_least(const float *eight, float least) {
    int found = 0;
    for (int i = 0; i < 8; i++) found |= eight[i] >= least;
    return found;
}
#endif

/* These use memcpy because the same memory is read both as halves and as whole cells. */
static inline Half half_load(const Pair *cell) { Half x; memcpy(&x, cell, sizeof x); return x; }
static inline void half_store(Pair *cell, Half x) { memcpy(cell, &x, sizeof x); }
static inline Half half_of_row(const Pair *row, int64_t low) {
    return (Half){row->g, positive_part(row->g, low) | 1};
}

typedef struct { Half sums, extras; } Lanes;

static inline Lanes lanes_zero(void) { return (Lanes){{0, 0}, {0, 0}}; }
static inline Lanes lanes_load(const Cell *cell) {
    return (Lanes){half_load((const Pair *)cell), half_load((const Pair *)cell + 1)};
}
static inline void lanes_store(Cell *cell, Lanes x) {
    half_store((Pair *)cell, x.sums);
    half_store((Pair *)cell + 1, x.extras);
}
static inline Lanes lanes_add(Lanes a, Lanes b) {
    return (Lanes){half_add(a.sums, b.sums), half_add(a.extras, b.extras)};
}
static inline Lanes lanes_subtract(Lanes a, Lanes b) {
    return (Lanes){half_subtract(a.sums, b.sums), half_subtract(a.extras, b.extras)};
}
static inline Lanes lanes_of_row(const Pair *row) {
    return (Lanes){half_load(row), {1, positive_part(row->g, 0)}};
}
static inline Lanes lanes_of_half(const Pair *cell, int64_t low, int h_shift) {
    return (Lanes){{cell->g, (cell->h & low) << h_shift}, {cell->h & low, cell->h & ~low}};
}

static inline void narrow_eight(const Cell *cells, int g_shift, int h_shift, int32_t *g,
                                int32_t *h, int32_t *count, int32_t *positive) {
    for (int i = 0; i < 8; i += 4) {
        const int64_t *sums = (const int64_t *)(cells + i);
        narrow_four(sums, g_shift, g + i);
        narrow_four(sums + 1, h_shift, h + i);
        narrow_four(sums + 2, 0, count + i);
        narrow_four(sums + 3, g_shift, positive + i);
    }
}

/* SSE2 shifts all lanes alike. So each strand's words are first put side by side. */
static inline void place_eight(const uint8_t *record, const Placer *placer, uint32_t *places) {
    for (int k = 0; k < 8; k++) {
        if (k >= 4 && k == placer->n_fields) break;
        memcpy(places + k * STRAND_STEP, record + placer->starts[k / 4] + (placer->bytes[k] & 255), 4);
    }
}

static inline void finish_places(const Placer *placer, int width, uint32_t *places) {
    for (int k = 0; k < width; k++, places += STRAND_STEP) {
        int32_t up = placer->ups[k], down = placer->downs[k];
        int32_t mask = placer->masks[k], base = placer->bases[k];
        for (int i = 0; i < BURST; i++) places[i] = ((int32_t)(places[i] << up) >> down & mask) + base;
    }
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
    for (clear += i; i < n; i++, clear++) {
        int64_t is_set = flags[i] >> 7;
        set[n_set] = clear[-n_set] = rows[i];
        n_set += is_set;
    }
    return n_set;
}

#endif
