/* Comes before every module of the Windows build in .ci/platforms. It has clang read cgboost's
   headers as MSVC would: by their MSVC branches, and with no extension that only GCC has. */

/* These need to know the real compiler. Reading them first makes their later includes empty. */
#include <immintrin.h>
#include <intrin.h>
#include <math.h>
#include <stdint.h>
#include <string.h>
#include <time.h>
#define __INTRIN_H /* Clang's own guard, which it sets only for MSVC. */

#pragma push_macro("__GNUC__")
#pragma push_macro("__clang__")
#pragma push_macro("__SSE2__")
#undef __GNUC__
#undef __clang__
#undef __SSE2__
#undef __forceinline /* MinGW's macro hides clang's keyword. */
#define _MSC_VER 1930
#define __attribute__(x) msvc has no attributes
#pragma clang diagnostic push
#pragma clang diagnostic error "-Wpedantic"
#pragma clang diagnostic ignored "-Wlanguage-extension-token"

#include "lanes.h"
#include "machine.h"
#include "vectors.h"

#pragma clang diagnostic pop
#undef __attribute__
#undef _MSC_VER
#pragma pop_macro("__SSE2__")
#pragma pop_macro("__clang__")
#pragma pop_macro("__GNUC__")
