// The AVX-512 instructions that the kernels name, lane by lane as Intel's manual defines them, for CPUs without.
// The compiler itself splits the rest of their 512-bit arithmetic.
#pragma once
#pragma GCC system_header

#include_next <immintrin.h>

#include <algorithm>
#include <cmath>
#include <cstdint>

namespace emulated {

typedef int32_t Ints __attribute__((vector_size(64)));
typedef uint32_t Words __attribute__((vector_size(64)));
typedef int16_t Shorts __attribute__((vector_size(64)));
typedef int8_t SignedBytes __attribute__((vector_size(64)));
typedef uint8_t Bytes __attribute__((vector_size(64)));

template <class Vector, class Lane>
Vector each_lane(Lane lane) {
  Vector result;
  for (unsigned at = 0; at < sizeof(Vector) / sizeof(result[0]); at++) result[at] = lane(at);
  return result;
}

inline __m512 set1_ps(float value) {
  return each_lane<__m512>([&](int) { return value; });
}
inline __m512i set1_epi32(int value) {
  return (__m512i)each_lane<Ints>([&](int) { return value; });
}
inline __m512 fmadd_ps(__m512 a, __m512 b, __m512 c) {
  return each_lane<__m512>([&](int at) { return std::fma(a[at], b[at], c[at]); });
}
inline __m512 max_ps(__m512 a, __m512 b) { return a > b ? a : b; }
inline __m512 min_ps(__m512 a, __m512 b) { return a < b ? a : b; }
inline __m512 cvtph_ps(__m256i halves) {
  return each_lane<__m512>([&](int at) { return _cvtsh_ss(((__v16hu)halves)[at]); });
}
inline __m512i cvtepu8_epi32(__m128i bytes) {
  return (__m512i)each_lane<Ints>([&](int at) { return ((__v16qu)bytes)[at]; });
}

inline __m512i shuffle_epi8(__m512i table, __m512i indices) {
  return (__m512i)each_lane<Bytes>([&](int at) {
    const uint8_t index = ((Bytes)indices)[at];
    return index & 0x80 ? 0 : ((Bytes)table)[at / 16 * 16 + index % 16];
  });
}

template <class Left, class Right, int kTerms>
__m512i add_products(__m512i sums, __m512i a, __m512i b) {
  const Left left = (Left)a;
  const Right right = (Right)b;
  Words result = (Words)sums;
  for (int at = 0; at < 16 * kTerms; at++) result[at / kTerms] += static_cast<uint32_t>(left[at] * right[at]);
  return (__m512i)result;
}

inline __m512i madd_epi16(__m512i a, __m512i b) { return add_products<Shorts, Shorts, 2>(__m512i{}, a, b); }

inline __m512i maddubs_epi16(__m512i a, __m512i b) {
  const auto product = [left = (Bytes)a, right = (SignedBytes)b](int at) { return left[at] * right[at]; };
  return (__m512i)each_lane<Shorts>(
      [&](int at) { return std::clamp(product(2 * at) + product(2 * at + 1), INT16_MIN, INT16_MAX); });
}

}  // namespace emulated

#define _mm512_set1_ps emulated::set1_ps
#define _mm512_set1_epi32 emulated::set1_epi32
#define _mm512_fmadd_ps emulated::fmadd_ps
#define _mm512_max_ps emulated::max_ps
#define _mm512_min_ps emulated::min_ps
#define _mm512_cvtph_ps emulated::cvtph_ps
#define _mm512_cvtepu8_epi32 emulated::cvtepu8_epi32
#define _mm512_shuffle_epi8 emulated::shuffle_epi8
#define _mm512_madd_epi16 emulated::madd_epi16
#define _mm512_maddubs_epi16 emulated::maddubs_epi16
#define _mm512_dpbusd_epi32 emulated::add_products<emulated::Bytes, emulated::SignedBytes, 4>
#define _mm512_dpwssd_epi32 emulated::add_products<emulated::Shorts, emulated::Shorts, 2>
