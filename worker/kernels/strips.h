// Packed matrices: packing one, reading a row back, and multiplying a strip of rows by some tokens.
#pragma once

#include "activations.h"
#include "ggml_interface.h"
#include "vectors.h"

namespace nightmill {

constexpr int kStripRows = 2 * kLanes;
using StripSums = Floats[2];

// The rows of one expert's packed matrix from `first_row`, a multiple of kStripRows.
struct Strip {
  const ggml::Tensor* weights = nullptr;
  int expert = 0;
  int first_row = 0;
};

// `sums[token]` becomes the strip times `inputs[token]`. Meanwhile `next`, if it has weights, is fetched from memory.
void multiply_strip(Strip strip, Strip next, const Activations* const* inputs, int tokens, StripSums* sums);

// Packs a matrix in place. Returns false if the kernels lack its type.
bool pack_matrix(ggml::Type type, uint8_t* data, int64_t columns, int64_t rows);

void dequantize_packed_row(const ggml::Tensor& weights, int64_t row, float* values);

}  // namespace nightmill
