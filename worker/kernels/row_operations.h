// The small operations between the products. ggml does them a number at a time, or rounds them by the batch's size.
//
// Each `add_` returns false for a node that must be left to llama.cpp.
#pragma once

#include <deque>
#include <vector>

#include "ggml_interface.h"
#include "schedule.h"

namespace nightmill {

// RMS_NORM and the MUL that follows it.
bool add_norm(Schedule& schedule, const ggml::Tensor& norm, const ggml::Tensor& scaled);

// ADD of two tensors of one shape, and SCALE, which lie between our stages in every layer.
bool add_elementwise(Schedule& schedule, const ggml::Tensor& node);

// MUL_MAT with weights of 32-bit floats, as a router has.
bool add_float_product(Schedule& schedule, const ggml::Tensor& node);

// GET_ROWS from packed weights: embeddings that are also the output matrix.
bool can_look_up(const ggml::Tensor& node);
void add_look_up(Schedule& schedule, const ggml::Tensor& node);

// ROPE. The sines and cosines are the same in every layer. ggml works them out once, by rotating the vector (1, 0), so
// every kind of scaling stays its business.
class Rotations {
 public:
  void begin_graph() { tables_.clear(); }
  bool add(Schedule& schedule, const ggml::Tensor& node);

 private:
  struct Table {
    std::vector<float> values;
    ggml::Tensor unit_vectors, rotated;
  };
  const Table& table_for(Schedule& schedule, const ggml::Tensor& node);

  std::deque<Table> tables_;
};

}  // namespace nightmill
