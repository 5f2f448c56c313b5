// The innermost product with AVX-512 VNNI: one block of 32 rows, by up to six tokens.
//
// vpdpbusd multiplies bytes and adds them in 32 bits at once. Its twelve sums hide the latency, and leave registers for
// twelve more in which each group is scaled as a float.
#pragma once

#include "activations.h"
#include "formats.h"

namespace nightmill {

ALWAYS_INLINE void add_byte_products(Words& sum, Words unsigned_bytes, Words signed_bytes) {
#ifdef __AVX512VNNI__
  // Given the intrinsic, GCC copies the sum to another register and back at every step.
  asm("vpdpbusd %2, %1, %0" : "+v"(sum) : "v"(unsigned_bytes), "v"(signed_bytes));
#else
  sum = (Words)_mm512_dpbusd_epi32((__m512i)sum, (__m512i)unsigned_bytes, (__m512i)signed_bytes);
#endif
}

ALWAYS_INLINE Words add_short_products(Words sum, Words a, Words b) {
  return (Words)_mm512_dpwssd_epi32((__m512i)sum, (__m512i)a, (__m512i)b);
}

template <class Format>
struct LargeScales {
  Floats scales[Format::kValues / Format::kGroup];  // times the unit
  Floats negated_minimum_unit;
  Words minimum_pairs[4];

  ALWAYS_INLINE void read(Lanes lanes) {
    UNROLL for (int group = 0; group < Format::kValues / Format::kGroup; group++) scales[group] =
        Format::scale(lanes, group);
    if constexpr (Format::kHasMinimums) {
      negated_minimum_unit = -Format::minimum_unit(lanes);
      UNROLL for (int pair = 0; pair < 4; pair++) { minimum_pairs[pair] = Format::minimum_pair(lanes, pair); }
    }
  }
};

// With a kZero, the sums start from `starts[start]`.
template <class Format, int kTokens, class Quants>
ALWAYS_INLINE void sum_group(const Quants& quants, size_t group, const Activations* const (&inputs)[kTokens],
                             size_t column, size_t start, Words (&sums)[kTokens][2]) {
  UNROLL for (int token = 0; token < kTokens; token++) {
    sums[token][0] = sums[token][1] = Format::kZero ? splat_word(inputs[token]->starts + start) : Words{};
  }
  UNROLL for (int step = 0; step < Format::kGroup / 4; step++) {
    const Words weights[2] = {quants(group, step, 0), quants(group, step, 1)};
    UNROLL for (int token = 0; token < kTokens; token++) {
      const Words input = splat_word(inputs[token]->quants + column + 4 * step);
      add_byte_products(sums[token][0], weights[0], input);
      add_byte_products(sums[token][1], weights[1], input);
    }
  }
}

template <class Format, int kUnrolledGroups, int kTokens, class Quants, class Between>
ALWAYS_INLINE void add_large_block(const Quants& quants, const LargeScales<Format> (&scales)[2],
                                   const Activations* const (&inputs)[kTokens], Floats (*totals)[2], Between between) {
  Floats block[kTokens][2] = {};
  if constexpr (Format::kHasMinimums) {
    UNROLL for (int token = 0; token < kTokens; token++) {
      UNROLL for (int side = 0; side < 2; side++) {
        Words minimums = {};
        UNROLL for (int pair = 0; pair < 4; pair++) {
          const Words sums = splat_word(inputs[token]->sums + 2 * pair);
          minimums = add_short_products(minimums, scales[side].minimum_pairs[pair], sums);
        }
        block[token][side] = to_floats(minimums) * scales[side].negated_minimum_unit;
      }
    }
  }
  DO_NOT_UNROLL for (size_t turn = 0; turn < Format::kValues / Format::kGroup / kUnrolledGroups; turn++) {
    UNROLL for (int place = 0; place < kUnrolledGroups; place++) {
      if (Format::kGroup * place % 32 == 0) between();
      const size_t group = turn * kUnrolledGroups + place;
      Words sums[kTokens][2];
      sum_group<Format>(quants, group, inputs, Format::kGroup * group, group, sums);
      UNROLL for (int token = 0; token < kTokens; token++) {
        UNROLL for (int side = 0; side < 2; side++) {
          block[token][side] = fma(to_floats(sums[token][side]), scales[side].scales[group], block[token][side]);
        }
      }
    }
  }
  UNROLL for (int token = 0; token < kTokens; token++) {
    UNROLL for (int side = 0; side < 2; side++) {
      totals[token][side] = fma(block[token][side], splat(inputs[token]->units[0]), totals[token][side]);
    }
  }
}

}  // namespace nightmill
