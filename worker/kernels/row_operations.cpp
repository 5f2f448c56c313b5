#include "row_operations.h"

#include <algorithm>
#include <cmath>

#include "strips.h"
#include "vectors.h"

namespace nightmill {
namespace {

using ggml::Tensor;

// ROPE's parameters and modes: a pair is two neighbours, or the same place in each half.
constexpr int kRotatedSize = 1, kMode = 2, kOffset = 15;
constexpr int kNeighbours = 0, kHalves = 2;

constexpr int kRouterRows = 4, kRouterTokens = 2;

// A tile at an edge repeats the last row or token, so that every sum is taken in the same way.
void multiply_floats(const Tensor& node, int64_t first_row, int64_t first_token) {
  const Tensor &weights = *node.src[0], &input = *node.src[1];
  const int64_t last_row = weights.ne[1] - 1, last_token = input.rows() - 1;
  const float *rows[kRouterRows], *tokens[kRouterTokens];
  UNROLL for (int row = 0; row < kRouterRows; row++) rows[row] =
      weights.row<float>(std::min(last_row, first_row + row));
  UNROLL for (int token = 0; token < kRouterTokens; token++) tokens[token] =
      input.nth_row<float>(std::min(last_token, first_token + token));
  Floats sums[kRouterTokens][kRouterRows] = {};
  for (int64_t at = 0; at < weights.ne[0]; at += kLanes) {
    UNROLL for (int row = 0; row < kRouterRows; row++) {
      const Floats factors = load_floats(rows[row] + at);
      UNROLL for (int token = 0; token < kRouterTokens; token++) sums[token][row] =
          fma(factors, load_floats(tokens[token] + at), sums[token][row]);
    }
  }
  UNROLL for (int token = 0; token < kRouterTokens; token++) {
    float* output = node.nth_row<float>(std::min(last_token, first_token + token));
    UNROLL for (int row = 0; row < kRouterRows; row++) output[std::min(last_row, first_row + row)] =
        sum_of(sums[token][row]);
  }
}

void rotate_halves(const float* input, const float* turns, int size, float* output) {
  const int half = size / 2;
  for (int at = 0; at < half; at += kLanes) {
    const Floats x = load_floats(input + at), y = load_floats(input + half + at);
    const Floats cosines = load_floats(turns + at), sines = load_floats(turns + half + at);
    store(output + at, fma(x, cosines, -(y * sines)));
    store(output + half + at, fma(y, cosines, x * sines));
  }
}

void rotate_neighbours(const float* input, const float* turns, int size, float* output) {
  for (int at = 0; at < size; at += 8) {
    const __m256 pairs = _mm256_loadu_ps(input + at), turn = _mm256_loadu_ps(turns + at);
    const __m256 crossed = _mm256_mul_ps(_mm256_permute_ps(pairs, 0b10110001), _mm256_movehdup_ps(turn));
    _mm256_storeu_ps(output + at, _mm256_fmaddsub_ps(pairs, _mm256_moveldup_ps(turn), crossed));
  }
}

}  // namespace

bool add_norm(Schedule& schedule, const Tensor& norm, const Tensor& scaled) {
  const Tensor &input = *norm.src[0], &factors = *scaled.src[1];
  const int64_t size = input.ne[0];
  // The output may be the input, but may not overlap it in any other way.
  const bool is_safe = scaled.data == norm.data && (norm.data != input.data || ggml::ggml_is_contiguous(&input));
  if (!is_safe || !input.has_float_rows() || !scaled.has_float_rows() || !factors.has_float_rows() ||
      factors.rows() != 1 || factors.ne[0] != size || size % (2 * kLanes)) {
    return false;
  }
  schedule.add_rows(input.rows(), size, [&, size, epsilon = norm.float_param(0)](int64_t row) {
    const float* values = input.nth_row<float>(row);
    float* output = scaled.nth_row<float>(row);
    Floats squares[2] = {};
    for (int64_t at = 0; at < size; at += 2 * kLanes) {
      UNROLL for (int side = 0; side < 2; side++) {
        const Floats some = load_floats(values + at + side * kLanes);
        squares[side] = fma(some, some, squares[side]);
      }
    }
    const float scale = 1 / std::sqrt(sum_of(squares[0] + squares[1]) / size + epsilon);
    const float* each = factors.row<float>(0);
    for (int64_t at = 0; at < size; at += kLanes)
      store(output + at, load_floats(values + at) * scale * load_floats(each + at));
  });
  return true;
}

bool add_elementwise(Schedule& schedule, const Tensor& node) {
  const bool is_sum = node.op == ggml::Op::kAdd;
  const auto fits = [&](const Tensor* tensor) {
    return tensor->has_float_rows() && std::ranges::equal(tensor->ne, node.ne);
  };
  if (!fits(&node) || !fits(node.src[0]) || (is_sum && !fits(node.src[1])) || node.ne[0] % kLanes) return false;
  schedule.add_rows(node.rows(), node.ne[0], [&node, is_sum](int64_t row) {
    const float *first = node.src[0]->nth_row<float>(row),
                *second = is_sum ? node.src[1]->nth_row<float>(row) : nullptr;
    const Floats factor = splat(node.float_param(0)), offset = splat(node.float_param(1));
    float* output = node.nth_row<float>(row);
    for (int64_t at = 0, size = node.ne[0]; at < size; at += kLanes) {
      const Floats values = load_floats(first + at);
      store(output + at, is_sum ? values + load_floats(second + at) : fma(values, factor, offset));
    }
  });
  return true;
}

bool add_float_product(Schedule& schedule, const Tensor& node) {
  const Tensor &weights = *node.src[0], &input = *node.src[1];
  const bool has_hint = node.op_params[1];  // of a faster transform
  if (has_hint || !weights.has_float_rows() || !input.has_float_rows() || !node.has_float_rows() ||
      weights.rows() != weights.ne[1] || weights.ne[0] % kLanes) {
    return false;
  }
  constexpr int kTaskTokens = 16;
  const int64_t rows = weights.ne[1], tokens = input.rows();
  const int64_t each = tokens > kTaskTokens ? 4 * kRouterRows : kRouterRows, pieces = ceil_div(rows, each);
  schedule.add_stage(
      pieces * ceil_div(tokens, kTaskTokens), 4.0 * rows * tokens * weights.ne[0], [=, &node](int task, int) {
        const int64_t first_row = task % pieces * each, first_token = task / pieces * kTaskTokens;
        for (int64_t row = first_row; row < std::min(rows, first_row + each); row += kRouterRows) {
          for (int64_t token = first_token; token < std::min(tokens, first_token + kTaskTokens); token += kRouterTokens)
            multiply_floats(node, row, token);
        }
      });
  return true;
}

bool can_look_up(const Tensor& node) {
  return node.op == ggml::Op::kGetRows && node.src[0]->rows() == node.src[0]->ne[1] && node.src[1]->rows() == 1 &&
         node.src[1]->nb[0] == sizeof(int32_t) && node.has_float_rows();
}

void add_look_up(Schedule& schedule, const Tensor& node) {
  schedule.add_rows(node.ne[1], node.ne[0], [&node](int64_t row) {
    dequantize_packed_row(*node.src[0], node.src[1]->row<int32_t>(0)[row], node.row<float>(row));
  });
}

const Rotations::Table& Rotations::table_for(Schedule& schedule, const Tensor& node) {
  for (const Table& table : tables_) {
    const Tensor& known = table.rotated;
    if (known.src[1] == node.src[1] && known.src[2] == node.src[2] &&
        std::ranges::equal(known.op_params, node.op_params))
      return table;
  }
  const int64_t size = node.ne[0], tokens = node.ne[2];
  Table& table = tables_.emplace_back();
  table.values.resize(size * tokens);
  for (int64_t at = 0; at < size * tokens; at++)
    table.values[at] = node.op_params[kMode] == kHalves ? at % size < size / 2 : at % 2 == 0;

  const size_t row_bytes = size * sizeof(float);
  table.rotated = node;
  std::ranges::copy(std::array<int64_t, 4>{size, 1, tokens, 1}, table.rotated.ne);
  std::ranges::copy(std::array{sizeof(float), row_bytes, row_bytes, row_bytes * tokens}, table.rotated.nb);
  table.rotated.data = table.values.data();
  table.unit_vectors = table.rotated;
  table.rotated.src[0] = &table.unit_vectors;
  schedule.leave_to_ggml(&table.rotated);
  return table;
}

bool Rotations::add(Schedule& schedule, const Tensor& node) {
  const Tensor& input = *node.src[0];
  const int size = node.ne[0], mode = node.op_params[kMode];
  if ((mode != kNeighbours && mode != kHalves) || node.op_params[kRotatedSize] != size || node.op_params[kOffset] ||
      size % (2 * kLanes) || node.ne[3] != 1 || !input.has_float_rows() || !node.has_float_rows()) {
    return false;
  }
  const float* turns = table_for(schedule, node).values.data();
  const auto rotate = mode == kHalves ? rotate_halves : rotate_neighbours;
  schedule.add_rows(node.ne[2], size * node.ne[1], [=, &input, &node](int64_t token) {
    for (int64_t head = 0; head < node.ne[1]; head++)
      rotate(input.row<float>(head, token), turns + token * size, size, node.row<float>(head, token));
  });
  return true;
}

}  // namespace nightmill
