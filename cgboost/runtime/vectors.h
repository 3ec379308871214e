/* Vectors as wide as the instruction set has: SSE2 or NEON, AVX2, or AVX-512. C's own operators
   work on each lane, and repeat a plain number for every lane. A compiler without such types gets
   vectors of one lane, so a kernel's results must never depend on their width. */
#ifndef CGBOOST_VECTORS_H
#define CGBOOST_VECTORS_H

#include <math.h>
#include <stdint.h>

#ifndef VECTOR_BYTES
#if !defined(__GNUC__)
#define VECTOR_BYTES 8
#elif defined(__AVX512F__)
#define VECTOR_BYTES 64
#elif defined(__AVX2__)
#define VECTOR_BYTES 32
#else
#define VECTOR_BYTES 16
#endif
#endif

/* `Words` are never wider than a mask of 256 rows. */
enum { DOUBLE_LANES = VECTOR_BYTES / 8, WORD_LANES = VECTOR_BYTES < 32 ? VECTOR_BYTES / 8 : 4 };

#if VECTOR_BYTES == 8
typedef double Doubles;
typedef uint64_t Words;

static inline void take_roots(Doubles *x) { *x = sqrt(*x); }
#else
/* Either may point into any array of its lanes' type. */
typedef double Doubles __attribute__((vector_size(8 * DOUBLE_LANES), aligned(8), may_alias));
typedef uint64_t Words __attribute__((vector_size(8 * WORD_LANES), aligned(8), may_alias));

static inline void take_roots(Doubles *x) {
    Doubles roots = *x;
    for (int lane = 0; lane < DOUBLE_LANES; lane++) roots[lane] = sqrt(roots[lane]);
    *x = roots;
}
#endif

#endif
