// The innermost product without VNNI: one block of 16 rows with AVX2, or of 32 with AVX-512, by up to six tokens.
//
// vpmaddubsw multiplies bytes into 16-bit sums. Widening those takes the same multiplier, so each type adds as many
// steps in 16 bits as cannot overflow.
#pragma once

#include "activations.h"
#include "formats.h"

namespace nightmill {

typedef int16_t Shorts __attribute__((vector_size(4 * kLanes)));
typedef uint16_t UnsignedShorts __attribute__((vector_size(4 * kLanes)));  // whose arithmetic wraps

#ifdef NIGHTMILL_AVX512
constexpr int kMostTokensInRegisters = 6;

ALWAYS_INLINE Words multiply_bytes(Words unsigned_bytes, Words signed_bytes) {
  return (Words)_mm512_maddubs_epi16((__m512i)unsigned_bytes, (__m512i)signed_bytes);
}
ALWAYS_INLINE Words multiply_shorts(Words a, Words b) { return (Words)_mm512_madd_epi16((__m512i)a, (__m512i)b); }
#else
constexpr int kMostTokensInRegisters = 2;

ALWAYS_INLINE Words multiply_bytes(Words unsigned_bytes, Words signed_bytes) {
  return (Words)_mm256_maddubs_epi16((__m256i)unsigned_bytes, (__m256i)signed_bytes);
}
ALWAYS_INLINE Words multiply_shorts(Words a, Words b) { return (Words)_mm256_madd_epi16((__m256i)a, (__m256i)b); }
#endif

ALWAYS_INLINE Words add_shorts(Words a, Words b) { return (Words)((UnsignedShorts)a + (UnsignedShorts)b); }
constexpr Words kShortOnes = Words{} + 0x00010001;

template <class Format>
struct LargeScales {
  Floats unit, minimum_unit;
  Words scales[Format::kValues / Format::kGroup];  // twice in each lane
  Words minimum_pairs[4];

  ALWAYS_INLINE void read(Lanes lanes) {
    unit = Format::unit(lanes);
    UNROLL for (int group = 0; group < Format::kValues / Format::kGroup; group++) {
      const Words four = Format::four_scales(lanes, group / 4);
      scales[group] = Format::kHasMinimums
                          ? pick_bytes(four, group % 4, kNoByte, group % 4, kNoByte)  // never negative
                          : (Words)((Shorts)pick_bytes(four, kNoByte, group % 4, kNoByte, group % 4) >> 8);
    }
    if constexpr (Format::kHasMinimums) {
      minimum_unit = Format::minimum_unit(lanes);
      UNROLL for (int pair = 0; pair < 4; pair++) { minimum_pairs[pair] = Format::minimum_pair(lanes, pair); }
    }
  }
};

// Sums `kSteps` steps of a group in 16 bits. With a kZero the sum starts from `starts[start]`, and may wrap on the way:
// only the result, for weights centred on zero, has to fit. Weights of 8 bits fill 16 at once, so each step is widened.
template <class Format, int kTokens, int kSteps, class Quants>
ALWAYS_INLINE void sum_steps(const Quants& quants, size_t group, int first_step,
                             const Activations* const (&inputs)[kTokens], size_t column, size_t start,
                             Words (&sums)[kTokens][2]) {
  UNROLL for (int step = 0; step < kSteps; step++) {
    Words weights[2] = {quants(group, first_step + step, 0), quants(group, first_step + step, 1)};
    keep_in_register(weights[0]);
    keep_in_register(weights[1]);
    UNROLL for (int token = 0; token < kTokens; token++) {
      const Words input = splat_word(inputs[token]->quants + column + 4 * (first_step + step));
      UNROLL for (int side = 0; side < 2; side++) {
        Words& sum = sums[token][side];
        const Words pairs = multiply_bytes(weights[side], input);
        const Words before = step ? sum : Format::kZero ? splat_word(inputs[token]->starts + start) : Words{};
        sum = Format::kZero == kWideZero ? before + multiply_shorts(pairs, kShortOnes) : add_shorts(before, pairs);
        keep_in_register(sum);
      }
    }
  }
}

// Sums a group of 32, whose inputs begin at `column`, in 32 bits.
template <class Format, int kTokens, class Quants>
ALWAYS_INLINE void sum_group(const Quants& quants, size_t group, const Activations* const (&inputs)[kTokens],
                             size_t column, size_t start, Words (&sums)[kTokens][2]) {
  sum_steps<Format, kTokens, 8>(quants, group, 0, inputs, column, start, sums);
  if (Format::kZero == kWideZero) return;
  UNROLL for (int token = 0; token < kTokens; token++) {
    UNROLL for (int side = 0; side < 2; side++) sums[token][side] = multiply_shorts(sums[token][side], kShortOnes);
  }
}

template <class Format, int kUnrolledGroups, int kTokens, class Quants, class Between>
ALWAYS_INLINE void add_large_block(const Quants& quants, const LargeScales<Format> (&scales)[2],
                                   const Activations* const (&inputs)[kTokens], Floats (*totals)[2], Between between) {
  constexpr int kSteps = Format::kLargestQuant < 16 ? 8 : 4, kGroupSteps = Format::kGroup / 4;
  Words scaled[kTokens][2], zero = {};
  keep_in_register(zero);  // GCC would clear the sums with `rep stos`, which takes a tenth of the tile's time.
  UNROLL for (int token = 0; token < kTokens; token++) scaled[token][0] = scaled[token][1] = zero;
  DO_NOT_UNROLL for (size_t turn = 0; turn < Format::kValues / Format::kGroup / kUnrolledGroups; turn++) {
    UNROLL for (int step = 0; step < kUnrolledGroups * kGroupSteps; step += kSteps) {
      if (step % 8 == 0) between();
      const size_t group = turn * kUnrolledGroups + step / kGroupSteps;
      Words sums[kTokens][2];
      sum_steps<Format, kTokens, kSteps>(quants, group, step % kGroupSteps, inputs, Format::kGroup * group, group,
                                         sums);
      UNROLL for (int token = 0; token < kTokens; token++) {
        UNROLL for (int side = 0; side < 2; side++) {
          scaled[token][side] += multiply_shorts(sums[token][side], scales[side].scales[group]);
          kTokens > kMostTokensInRegisters ? keep_in_memory(scaled[token][side])
                                           : keep_in_register(scaled[token][side]);
        }
      }
    }
  }
  UNROLL for (int token = 0; token < kTokens; token++) {
    Floats block[2];
    UNROLL for (int side = 0; side < 2; side++) block[side] = to_floats(scaled[token][side]) * scales[side].unit;
    if constexpr (Format::kHasMinimums) {
      Words minimums[2] = {};
      UNROLL for (int pair = 0; pair < 4; pair++) {
        const Words sums = splat_word(inputs[token]->sums + 2 * pair);
        UNROLL for (int side = 0; side < 2; side++) minimums[side] +=
            multiply_shorts(scales[side].minimum_pairs[pair], sums);
      }
      UNROLL for (int side = 0; side < 2; side++) block[side] =
          fma(-to_floats(minimums[side]), scales[side].minimum_unit, block[side]);
    }
    const Floats unit = splat(inputs[token]->units[0]);
    UNROLL for (int side = 0; side < 2; side++) totals[token][side] = fma(block[side], unit, totals[token][side]);
  }
}

}  // namespace nightmill
