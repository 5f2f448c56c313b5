#include "activations.h"

#include "formats.h"

namespace nightmill {
namespace {

constexpr int kGroup = 32;

#ifdef NIGHTMILL_VNNI
constexpr bool kSumsIn16Bits = false;
#else
constexpr bool kSumsIn16Bits = true;
#endif

// What is to become 127. Without VNNI, the products of two neighbours with 8-bit weights are added in 16 bits. So for
// the types that can have such weights, the neighbours' sum must fit as well, which costs under half a bit.
template <int kCount>
ALWAYS_INLINE float largest_magnitude(const float* values) {
  Floats largest[2] = {};
  UNROLL for (int part = 0; part < kCount / kLanes; part++) {
    const Floats some = load_floats(values + part * kLanes);
    Floats size = magnitude(some);
    if (kSumsIn16Bits && kCount == kGroup) size = max(size, magnitude(some + swap_neighbours(some)));
    largest[part % 2] = max(largest[part % 2], size);
  }
  return max_of(max(largest[0], largest[1]));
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

// VNNI adds all four products in 32 bits. The other tile keeps the pairs apart in 16, unless the weights have 8 bits.
ALWAYS_INLINE __m128i starts(__m128i pair_sums, int zero) {
  const __m128i factor = _mm_set1_epi16(-zero);
  return kSumsIn16Bits && zero != kWideZero ? _mm_mullo_epi16(pair_sums, factor) : _mm_madd_epi16(pair_sums, factor);
}

template <bool kHasOwnUnits>
ALWAYS_INLINE void store_four_groups(const __m256i (&groups)[4], int first_group, Activations& into) {
  UNROLL for (int at = 0; at < 4; at++) store(into.quants + kGroup * (first_group + at), groups[at]);
  const __m256i sums = pair_sums(groups);
  const __m128i first = _mm256_castsi256_si128(sums), second = _mm256_extracti128_si256(sums, 1);
  const __m128i whole = _mm_add_epi16(first, second);
  if (kHasOwnUnits) {
    store(into.starts + first_group, starts(whole, kNarrowZero));
    store(into.starts + 8 + first_group, starts(whole, kWideZero));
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
        const float largest = largest_magnitude<kBlockValues>(values + at);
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
