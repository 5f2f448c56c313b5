#include "activations.h"

#include "formats.h"

namespace nightmill {
namespace {

constexpr int kGroup = 32;

float largest_magnitude(const float* values, int count) {
  Floats even = splat(0), odd = splat(0);
  for (int at = 0; at < count; at += 2 * kLanes) {
    even = max(even, magnitude(load_floats(values + at)));
    odd = max(odd, magnitude(load_floats(values + at + kLanes)));
  }
  return max_of(max(even, odd));
}

__m256i round_to_bytes(const float* values, float factor) {
  __m256i rounded[4];
  UNROLL for (int part = 0; part < 4; part++) {
    rounded[part] = _mm256_cvtps_epi32(_mm256_mul_ps(_mm256_loadu_ps(values + 8 * part), _mm256_set1_ps(factor)));
  }
  const __m256i bytes =
      _mm256_packs_epi16(_mm256_packs_epi32(rounded[0], rounded[1]), _mm256_packs_epi32(rounded[2], rounded[3]));
  return _mm256_permutevar8x32_epi32(bytes, _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7));
}

// A tile takes four quants at a step. This is the sum of every first pair, and in the high half of every second pair.
struct PairSums {
  uint32_t both;

  int total() const { return static_cast<int16_t>(both) + static_cast<int16_t>(both >> 16); }
  // VNNI adds all four products in 32 bits, while AVX2 keeps the pairs apart in 16.
  uint32_t start(int zero) const {
#ifdef NIGHTMILL_AVX512
    return -zero * total();
#else
    const uint32_t factor = -zero;
    return (factor * both & 0xffff) | factor * (both >> 16) << 16;
#endif
  }
};

void quantize_group(const float* values, float factor, int group, bool has_own_unit, Activations& into) {
  const __m256i bytes = round_to_bytes(values, factor);
  store(into.quants + kGroup * group, bytes);
  __m256i sums = _mm256_maddubs_epi16(_mm256_set1_epi8(1), bytes);
  sums = _mm256_add_epi16(sums, _mm256_shuffle_epi32(sums, 0b01001110));
  sums = _mm256_add_epi16(sums, _mm256_shuffle_epi32(sums, 0b10110001));
  const __m128i first = _mm256_castsi256_si128(sums), second = _mm256_extracti128_si256(sums, 1);
  const auto pair_sums = [](__m128i lanes) { return PairSums{static_cast<uint32_t>(_mm_cvtsi128_si32(lanes))}; };
  const PairSums whole = pair_sums(_mm_add_epi16(first, second));
  if (has_own_unit) {
    into.starts[group] = whole.start(Mxfp4::kZero);
    into.starts[8 + group] = whole.start(Q8::kZero);
  } else {
    into.starts[2 * group] = pair_sums(first).start(Q6K::kZero);
    into.starts[2 * group + 1] = pair_sums(second).start(Q6K::kZero);
    into.sums[group] = static_cast<int16_t>(whole.total());
  }
}

template <int kBlockValues>
void quantize_blocks(const float* values, int count, Activations* into) {
  for (int block = 0; block < count; block += kBlockValues) {
    Activations& target = into[block / kActivationValues];
    const int first_group = block % kActivationValues / kGroup;
    const float largest = largest_magnitude(values + block, kBlockValues);
    const float factor = largest > 1e-30f ? 127 / largest : 0;  // or it would overflow
    target.units[first_group] = largest * (1.0f / 127);
    for (int group = 0; group < kBlockValues / kGroup; group++) {
      quantize_group(values + block + kGroup * group, factor, first_group + group, kBlockValues == kGroup, target);
    }
  }
}

}  // namespace

void quantize(const float* values, int count, int block_values, Activations* into) {
  (block_values == kGroup ? quantize_blocks<kGroup> : quantize_blocks<kActivationValues>)(values, count, into);
}

}  // namespace nightmill
