// Vectors as wide as the instruction set that this copy of the library is built for.
//
// The library is compiled with -ffp-contract=off, so a multiplication is fused with an addition only where `fma` says
// so. Every size of tile then rounds alike, and a token's result does not depend on its neighbours in the batch.
#pragma once

// GCC 12 warns of its own AVX-512 header (GCC bug 105593).
#pragma GCC diagnostic push
#ifndef __clang__
#pragma GCC diagnostic ignored "-Wmaybe-uninitialized"
#endif
#pragma GCC diagnostic ignored "-Wuninitialized"
#include <immintrin.h>
#pragma GCC diagnostic pop

#include <cstdint>
#include <cstring>

#define ALWAYS_INLINE inline __attribute__((always_inline))
// Tiles must be unrolled for their sums to live in registers.
#define UNROLL _Pragma("GCC unroll 16")
#define DO_NOT_UNROLL _Pragma("GCC unroll 1")

namespace nightmill {

#ifdef NIGHTMILL_AVX512
constexpr int kLanes = 16;
#else
constexpr int kLanes = 8;
#endif
constexpr int kCacheLine = 64;
// Added to the strides of floats, which would otherwise put every row into the same sets of the cache.
constexpr int kPadding = kCacheLine / sizeof(float);

typedef float Floats __attribute__((vector_size(4 * kLanes)));
typedef int32_t Ints __attribute__((vector_size(4 * kLanes)));
typedef uint32_t Words __attribute__((vector_size(4 * kLanes)));  // whose arithmetic wraps
using Half = uint16_t;                                            // the bits of a 16-bit float

// Compilers would regroup a chain of additions into a tree, which needs more registers than there are.
#if !defined(NIGHTMILL_AVX512) || defined(__AVX512F__)
template <class Vector>
ALWAYS_INLINE void keep_in_register(Vector& value) {
  asm("" : "+v"(value));
}
#else
template <class Vector>
ALWAYS_INLINE void keep_in_register(Vector&) {}  // no register is that wide
#endif
template <class Vector>
ALWAYS_INLINE void keep_in_memory(Vector& value) {
  asm("" : "+m"(value));
}

template <class T>
ALWAYS_INLINE T load(const void* from) {
  T value;
  std::memcpy(&value, from, sizeof value);
  return value;
}

template <class T>
ALWAYS_INLINE void store(void* to, T value) {
  std::memcpy(to, &value, sizeof value);
}

// Into the second cache, and into the first.
ALWAYS_INLINE void prefetch(const void* address) { __builtin_prefetch(address, 0, 2); }
ALWAYS_INLINE void prefetch_near(const void* address) { __builtin_prefetch(address, 0, 3); }

#ifdef NIGHTMILL_AVX512
constexpr Words repeat(uint32_t a, uint32_t b, uint32_t c, uint32_t d) {
  return Words{a, b, c, d, a, b, c, d, a, b, c, d, a, b, c, d};
}
ALWAYS_INLINE Floats splat(float value) { return _mm512_set1_ps(value); }
ALWAYS_INLINE Words splat_word(const void* from) { return (Words)_mm512_set1_epi32(load<int32_t>(from)); }
ALWAYS_INLINE Floats fma(Floats a, Floats b, Floats c) { return _mm512_fmadd_ps(a, b, c); }
ALWAYS_INLINE Floats max(Floats a, Floats b) { return _mm512_max_ps(a, b); }
ALWAYS_INLINE Floats min(Floats a, Floats b) { return _mm512_min_ps(a, b); }
ALWAYS_INLINE Floats load_floats(const Half* from) { return _mm512_cvtph_ps(load<__m256i>(from)); }
ALWAYS_INLINE Words widen_bytes(const void* from) { return (Words)_mm512_cvtepu8_epi32(load<__m128i>(from)); }
ALWAYS_INLINE Words look_up_bytes(Words table, Words indices) {
  return (Words)_mm512_shuffle_epi8((__m512i)table, (__m512i)indices);
}
#else
constexpr Words repeat(uint32_t a, uint32_t b, uint32_t c, uint32_t d) { return Words{a, b, c, d, a, b, c, d}; }
ALWAYS_INLINE Floats splat(float value) { return _mm256_set1_ps(value); }
// Broadcasts the word as a float, because that needs only a load port on every CPU.
ALWAYS_INLINE Words splat_word(const void* from) { return (Words)_mm256_set1_ps(load<float>(from)); }
ALWAYS_INLINE Floats fma(Floats a, Floats b, Floats c) { return _mm256_fmadd_ps(a, b, c); }
ALWAYS_INLINE Floats max(Floats a, Floats b) { return _mm256_max_ps(a, b); }
ALWAYS_INLINE Floats min(Floats a, Floats b) { return _mm256_min_ps(a, b); }
ALWAYS_INLINE Floats load_floats(const Half* from) { return _mm256_cvtph_ps(load<__m128i>(from)); }
ALWAYS_INLINE Words widen_bytes(const void* from) {
  return (Words)_mm256_cvtepu8_epi32(_mm_cvtsi64_si128(load<int64_t>(from)));
}
ALWAYS_INLINE Words look_up_bytes(Words table, Words indices) {
  return (Words)_mm256_shuffle_epi8((__m256i)table, (__m256i)indices);
}
#endif

ALWAYS_INLINE Floats load_floats(const float* from) { return load<Floats>(from); }
// Widens the 16-bit float in each word's low half.
ALWAYS_INLINE Floats from_low_halves(Words words) {
  typedef Half Halves __attribute__((vector_size(2 * kLanes)));
  Half halves[kLanes];
  store(halves, __builtin_convertvector(words, Halves));
  return load_floats(halves);
}
ALWAYS_INLINE Floats to_floats(Words integers) { return __builtin_convertvector((Ints)integers, Floats); }
ALWAYS_INLINE Floats magnitude(Floats values) { return (Floats)((Words)values & 0x7fffffff); }

ALWAYS_INLINE Floats swap_neighbours(Floats values) {
  return (Floats)look_up_bytes((Words)values, repeat(0x07060504, 0x03020100, 0x0f0e0d0c, 0x0b0a0908));
}

// Makes each word anew from its own bytes, lowest first. kNoByte gives zero.
constexpr uint32_t kNoByte = 0x80;
ALWAYS_INLINE Words pick_bytes(Words words, uint32_t first, uint32_t second, uint32_t third, uint32_t fourth) {
  return look_up_bytes(
      words, repeat(0, 0x04040404, 0x08080808, 0x0c0c0c0c) + (first | second << 8 | third << 16 | fourth << 24));
}

// Folds the lanes into one with `combine`, which takes two vectors of four.
template <class Combine>
ALWAYS_INLINE float fold(Floats values, Combine combine) {
  __m128 quarters[kLanes / 4];
  store(quarters, values);
  __m128 four = quarters[0];
  UNROLL for (int part = 1; part < kLanes / 4; part++) four = combine(four, quarters[part]);
  four = combine(four, _mm_movehl_ps(four, four));
  return _mm_cvtss_f32(combine(four, _mm_movehdup_ps(four)));
}

ALWAYS_INLINE float sum_of(Floats values) {
  return fold(values, [](__m128 a, __m128 b) { return _mm_add_ps(a, b); });
}

ALWAYS_INLINE float max_of(Floats values) {
  return fold(values, [](__m128 a, __m128 b) { return _mm_max_ps(a, b); });
}

// Adding this to a small float leaves the nearest integer in the low bits of the sum.
constexpr float kRounder = 0x1.8p23f;
constexpr float kLog2E = 1.44269504f;

// Two to the power, within three parts in a million. The power is held to ±80, so that neither the result nor its
// product with an ordinary number is infinite or denormal, which is slow.
ALWAYS_INLINE Floats power_of_two(Floats power) {
  power = min(splat(80), max(splat(-80), power));
  const Floats rounded = power + kRounder, fraction = power - (rounded - kRounder);
  Floats series = fma(splat(0.00134004f), fraction, splat(0.00967604f));
  series = fma(series, fraction, splat(0.05550327f));
  series = fma(series, fraction, splat(0.24022107f));
  series = fma(series, fraction, splat(0.69314719f));
  series = fma(series, fraction, splat(1.0f));
  return (Floats)((Words)series + ((Words)rounded << 23));
}

constexpr int ceil_div(int64_t count, int64_t size) { return static_cast<int>((count + size - 1) / size); }
constexpr int round_up(int count, int multiple) { return ceil_div(count, multiple) * multiple; }

}  // namespace nightmill
