#include "activations.h"

#include "formats.h"

namespace nightmill {
namespace {

constexpr int kGroup = 32;

ALWAYS_INLINE float largest_magnitude(const float* values, int count) {
  Floats even = splat(0), odd = splat(0);
  for (int at = 0; at < count; at += 2 * kLanes) {
    even = max(even, magnitude(load_floats(values + at)));
    odd = max(odd, magnitude(load_floats(values + at + kLanes)));
  }
  return max_of(max(even, odd));
}

ALWAYS_INLINE __m256i round_to_bytes(const float* values, float factor) {
  __m256i rounded[4];
  UNROLL for (int part = 0; part < 4; part++) {
    rounded[part] = _mm256_cvtps_epi32(_mm256_mul_ps(_mm256_loadu_ps(values + 8 * part), _mm256_set1_ps(factor)));
  }
  const __m256i bytes =
      _mm256_packs_epi16(_mm256_packs_epi32(rounded[0], rounded[1]), _mm256_packs_epi32(rounded[2], rounded[3]));
  return _mm256_permutevar8x32_epi32(bytes, _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7));
}

// A tile takes four quants at a step. Each word is the sum of every first pair, and in its high half of every second.
// The words are for the first 16 quants of each of four groups, then for their second 16.
ALWAYS_INLINE __m256i pair_sums(const __m256i (&groups)[4]) {
  __m256i pairs[4], halves[2];
  UNROLL for (int at = 0; at < 4; at++) pairs[at] = _mm256_maddubs_epi16(_mm256_set1_epi8(1), groups[at]);
  UNROLL for (int at = 0; at < 2; at++) {
    const __m256i a = pairs[2 * at], b = pairs[2 * at + 1];
    halves[at] = _mm256_add_epi16(_mm256_unpacklo_epi32(a, b), _mm256_unpackhi_epi32(a, b));
  }
  return _mm256_add_epi16(_mm256_unpacklo_epi64(halves[0], halves[1]), _mm256_unpackhi_epi64(halves[0], halves[1]));
}

// VNNI adds all four products in 32 bits, while the other tile keeps the pairs apart in 16.
ALWAYS_INLINE __m128i starts(__m128i pair_sums, int zero) {
  const __m128i factor = _mm_set1_epi16(-zero);
#ifdef NIGHTMILL_VNNI
  return _mm_madd_epi16(pair_sums, factor);
#else
  return _mm_mullo_epi16(pair_sums, factor);
#endif
}

template <bool kHasOwnUnits>
ALWAYS_INLINE void store_four_groups(const __m256i (&groups)[4], int first_group, Activations& into) {
  UNROLL for (int at = 0; at < 4; at++) store(into.quants + kGroup * (first_group + at), groups[at]);
  const __m256i sums = pair_sums(groups);
  const __m128i first = _mm256_castsi256_si128(sums), second = _mm256_extracti128_si256(sums, 1);
  const __m128i whole = _mm_add_epi16(first, second);
  if (kHasOwnUnits) {
    store(into.starts + first_group, starts(whole, Mxfp4::kZero));
    store(into.starts + 8 + first_group, starts(whole, Q8::kZero));
  } else {
    store(into.starts + 2 * first_group, starts(_mm_unpacklo_epi32(first, second), Q6K::kZero));
    store(into.starts + 2 * first_group + 4, starts(_mm_unpackhi_epi32(first, second), Q6K::kZero));
    store(into.sums + first_group, _mm_cvtsi128_si64(_mm_hadd_epi16(whole, whole)));
  }
}

template <int kBlockValues>
void quantize_blocks(const float* values, int count, Activations* into) {
  float factor = 0;
  for (int first = 0; first < count; first += 4 * kGroup) {
    Activations& target = into[first / kActivationValues];
    const int first_group = first % kActivationValues / kGroup;
    __m256i groups[4] = {};
    UNROLL for (int number = 0; number < 4; number++) {
      const int at = first + kGroup * number;
      if (at == count) break;
      if (at % kBlockValues == 0) {
        const float largest = largest_magnitude(values + at, kBlockValues);
        factor = largest > 1e-30f ? 127 / largest : 0;  // A tinier divisor would overflow.
        target.units[first_group + number] = largest * (1.0f / 127);
      }
      groups[number] = round_to_bytes(values + at, factor);
    }
    store_four_groups<kBlockValues == kGroup>(groups, first_group, target);
  }
}

}  // namespace

void quantize(const float* values, int count, int block_values, Activations* into) {
  (block_values == kGroup ? quantize_blocks<kGroup> : quantize_blocks<kActivationValues>)(values, count, into);
}

}  // namespace nightmill
