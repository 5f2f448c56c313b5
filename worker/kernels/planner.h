// Turns one of llama.cpp's graphs into a schedule: what is ours, what can be fused, and what is left to ggml.
#pragma once

#include <functional>
#include <set>
#include <span>
#include <string>

#include "attention.h"
#include "ggml_interface.h"
#include "products.h"
#include "row_operations.h"
#include "schedule.h"

namespace nightmill {

using Names = std::set<std::string, std::less<>>;
using Nodes = std::span<ggml::Tensor* const>;

// Weights of a type that can be packed.
bool is_quantized_weights(const ggml::Tensor& tensor);

// Whether `node` could be computed if its source number `source`, some quantized weights, were packed.
bool can_read_packed(const ggml::Tensor& node, int source);

// One for each context. It keeps the scratch memory, which a schedule uses until the next `plan`.
class Planner {
 public:
  explicit Planner(Names packed) : packed_(std::move(packed)) {}

  // Throws if llama.cpp would have to read packed weights.
  void plan(Nodes graph, Schedule& schedule);

 private:
  class Cursor;
  bool is_packed(const ggml::Tensor& tensor) const;
  bool is_packed_product(const ggml::Tensor* node) const;
  bool add_feed_forward(Cursor& cursor, Schedule& schedule);
  bool add_fused_norm(Cursor& cursor, Schedule& schedule);
  bool add_single(const ggml::Tensor& node, Schedule& schedule);

  Names packed_;
  Products products_;
  Attention attention_;
  Rotations rotations_;
};

}  // namespace nightmill
