// A token's inputs to a matrix product, rounded to 8 bits.
#pragma once

#include <cstdint>

namespace nightmill {

constexpr int kActivationValues = 256;

// What the weights' types need beside the quants is worked out here, once for every row that they will meet.
struct alignas(64) Activations {
  int8_t quants[kActivationValues];
  // What a group's sum starts from, to take off the weights' kZero. With one unit: for each 16 values, of Q6_K. With a
  // unit for each 32: eight for kNarrowZero, then eight for kWideZero.
  uint32_t starts[16];
  float units[8];
  int16_t sums[8];  // of each 32 quants, for the minimums of Q4_K and Q5_K
};

// `block_values` values share a unit: 32 or 256, as the weights' kInputBlock says.
void quantize(const float* values, int count, int block_values, Activations* into);

}  // namespace nightmill
