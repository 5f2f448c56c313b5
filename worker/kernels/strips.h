// Packed matrices: packing one, reading a row back, and multiplying a strip of rows by some tokens.
#pragma once

#include <span>

#include "activations.h"
#include "ggml_interface.h"
#include "vectors.h"

namespace nightmill {

constexpr int kStripRows = 2 * kLanes, kTileTokens = 6;

// The rows of one expert's packed matrix from `first_row`, a multiple of kStripRows.
struct Strip {
  const ggml::Tensor* weights = nullptr;
  int expert = 0;
  int first_row = 0;
};

// A token's inputs to a product, and where its sums go.
struct Operand {
  const Activations* inputs;
  float* sums;
};

// Writes the strip times each token's inputs to its sums, from number `offset` on. A strip at the end of the matrix
// gives kStripRows sums all the same. Meanwhile `next`, if it has weights, is fetched from memory.
void multiply_strip(Strip strip, Strip next, std::span<const Operand> tokens, size_t offset);

// Packs a matrix in place. Returns false if the kernels lack its type.
bool pack_matrix(ggml::Type type, uint8_t* data, int64_t columns, int64_t rows);

void dequantize_packed_row(const ggml::Tensor& weights, int64_t row, float* values);

}  // namespace nightmill
