// The innermost product without VNNI: one block of 16 rows by up to four tokens with AVX2, or 32 by six with AVX-512.
//
// vpmaddubsw multiplies bytes into 16-bit sums. Widening those takes the same multiplier, so each type adds as many
// steps in 16 bits as cannot overflow.
#pragma once

#include <type_traits>

#include "activations.h"
#include "formats.h"

namespace nightmill {

typedef int16_t Shorts __attribute__((vector_size(4 * kLanes)));
typedef uint16_t UnsignedShorts __attribute__((vector_size(4 * kLanes)));  // whose arithmetic wraps

#ifdef NIGHTMILL_AVX512
constexpr int kTileTokens = 6, kMostTokensInRegisters = 6;

ALWAYS_INLINE Words multiply_bytes(Words unsigned_bytes, Words signed_bytes) {
  return (Words)_mm512_maddubs_epi16((__m512i)unsigned_bytes, (__m512i)signed_bytes);
}
ALWAYS_INLINE Words multiply_shorts(Words a, Words b) { return (Words)_mm512_madd_epi16((__m512i)a, (__m512i)b); }
// AVX-512 has no vpsignb.
ALWAYS_INLINE Words give_signs(Words bytes, Words signs) {
  typedef int8_t SignedBytes __attribute__((vector_size(4 * kLanes)));
  typedef uint8_t Bytes __attribute__((vector_size(4 * kLanes)));
  return (Words)((SignedBytes)signs < 0 ? -(Bytes)bytes : (Bytes)bytes);
}
#else
constexpr int kTileTokens = 4, kMostTokensInRegisters = 2;

ALWAYS_INLINE Words multiply_bytes(Words unsigned_bytes, Words signed_bytes) {
  return (Words)_mm256_maddubs_epi16((__m256i)unsigned_bytes, (__m256i)signed_bytes);
}
ALWAYS_INLINE Words multiply_shorts(Words a, Words b) { return (Words)_mm256_madd_epi16((__m256i)a, (__m256i)b); }
ALWAYS_INLINE Words give_signs(Words bytes, Words signs) {
  return (Words)_mm256_sign_epi8((__m256i)bytes, (__m256i)signs);
}
#endif

ALWAYS_INLINE Words add_shorts(Words a, Words b) { return (Words)((UnsignedShorts)a + (UnsignedShorts)b); }
constexpr Words kShortOnes = Words{} + 0x00010001;

// Compilers would regroup a chain of additions into a tree, which needs more registers than there are.
#if !defined(NIGHTMILL_AVX512) || defined(__AVX512F__)
ALWAYS_INLINE void keep_in_register(Words& value) { asm("" : "+v"(value)); }
#else
ALWAYS_INLINE void keep_in_register(Words&) {}  // no register is that wide
#endif
ALWAYS_INLINE void keep_in_memory(Words& value) { asm("" : "+m"(value)); }

// Q8_0 has no bit to spare for an unsigned form, so its signs move to the activations.
template <class Format>
constexpr bool kIsSigned = std::is_same_v<Format, Q8>;

template <class Format>
ALWAYS_INLINE Words tile_quants(Lanes lanes, size_t group, int step) {
  if constexpr (kIsSigned<Format>) return Format::signed_quants(lanes, step);
  return Format::quants(lanes, group, step);
}

template <class Format, bool = Format::kValues == kActivationValues>
struct Scales {
  Floats unit;

  ALWAYS_INLINE void read(Lanes lanes) { unit = Format::unit(lanes); }
};

template <class Format>
struct Scales<Format, true> {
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
// only the result, for weights centred on zero, has to fit.
template <class Format, int kTokens, int kSteps, class Quants>
ALWAYS_INLINE void sum_steps(const Quants& quants, size_t group, int first_step,
                             const Activations* const (&inputs)[kTokens], size_t column, int start,
                             Words (&sums)[kTokens][2]) {
  UNROLL for (int step = 0; step < kSteps; step++) {
    Words weights[2] = {quants(group, first_step + step, 0), quants(group, first_step + step, 1)};
    keep_in_register(weights[0]);
    keep_in_register(weights[1]);
    UNROLL for (int token = 0; token < kTokens; token++) {
      const Words input = splat_word(inputs[token]->quants + column + 4 * (first_step + step));
      UNROLL for (int side = 0; side < 2; side++) {
        Words& sum = sums[token][side];
        if constexpr (kIsSigned<Format>) {
          const Words pairs =
              multiply_bytes(give_signs(weights[side], weights[side]), give_signs(input, weights[side]));
          sum = (step ? sum : Words{}) + multiply_shorts(pairs, kShortOnes);
        } else {
          const Words pairs = multiply_bytes(weights[side], input);
          sum = step            ? add_shorts(sum, pairs)
                : Format::kZero ? add_shorts(splat_word(inputs[token]->starts + start), pairs)
                                : pairs;
        }
        keep_in_register(sum);
      }
    }
  }
}

template <class Format, int kTokens, class Quants>
ALWAYS_INLINE void add_small_block(const Quants& quants, const Scales<Format> (&scales)[2],
                                   const Activations* const (&inputs)[kTokens], size_t group, Floats (*totals)[2]) {
  Words sums[kTokens][2];
  sum_steps<Format, kTokens, 8>(quants, 0, 0, inputs, Format::kGroup * group, group, sums);
  UNROLL for (int token = 0; token < kTokens; token++) {
    UNROLL for (int side = 0; side < 2; side++) {
      const Words sum = kIsSigned<Format> ? sums[token][side] : multiply_shorts(sums[token][side], kShortOnes);
      totals[token][side] = fma(to_floats(sum), scales[side].unit * inputs[token]->units[group], totals[token][side]);
    }
  }
}

template <class Format, int kUnrolledGroups, int kTokens, class Quants, class Between>
ALWAYS_INLINE void add_large_block(const Quants& quants, const Scales<Format> (&scales)[2],
                                   const Activations* const (&inputs)[kTokens], Floats (*totals)[2], Between between) {
  constexpr int kSteps = Format::kLargestQuant < 16 ? 8 : 4, kGroupSteps = Format::kGroup / 4;
  Words scaled[kTokens][2] = {};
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
    UNROLL for (int side = 0; side < 2; side++) {
      Floats block = to_floats(scaled[token][side]) * scales[side].unit;
      if constexpr (Format::kHasMinimums) {
        Words minimums = {};
        UNROLL for (int pair = 0; pair < 4; pair++) {
          minimums += multiply_shorts(scales[side].minimum_pairs[pair], splat_word(inputs[token]->sums + 2 * pair));
        }
        block = fma(-to_floats(minimums), scales[side].minimum_unit, block);
      }
      totals[token][side] = fma(block, splat(inputs[token]->units[0]), totals[token][side]);
    }
  }
}

}  // namespace nightmill
