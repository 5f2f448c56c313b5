// Products with packed weights: one by itself, and a whole feed-forward network, dense or of experts.
#pragma once

#include <vector>

#include "activations.h"
#include "ggml_interface.h"
#include "schedule.h"

namespace nightmill {

// down(glu(gate(input), up(input))), and with experts the weighted sum of those that each token chose.
struct FeedForward {
  struct Layer {
    const ggml::Tensor* weights = nullptr;
    const ggml::Tensor* biases = nullptr;  // a row for each expert
  };
  Layer gate, up, down;
  const ggml::Tensor* input = nullptr;
  const ggml::Tensor* glu = nullptr;
  const ggml::Tensor* choices = nullptr;  // of experts, for each token
  const ggml::Tensor* shares = nullptr;   // of those experts in the sum
  const ggml::Tensor* output = nullptr;
};

// A batch's tokens, sorted by the expert that they chose. Without experts, all have the first.
class Routes {
 public:
  // Some tokens of one expert, few enough for their inputs to stay in the second cache.
  struct Group {
    int expert, first, count;
  };
  struct Route {
    int token, place;  // among the token's choices
    float share;
  };

  // Returns the most groups that `sort` can make.
  int reserve(int experts, int routes, int group_size);
  void sort(const ggml::Tensor* choices, const ggml::Tensor* shares, int experts, int tokens, int group_size);

  std::vector<Route> routes;
  std::vector<Group> groups;         // by expert
  std::vector<Group> largest_first;  // so that no thread is left with a long task at the end

 private:
  std::vector<int> ends_;
};

class Products {
 public:
  // Whether `add_product` could compute this MUL_MAT or MUL_MAT_ID, if its weights were packed.
  static bool supports(const ggml::Tensor& node);
  static bool supports(const FeedForward& network);

  void add_product(Schedule& schedule, const ggml::Tensor& node);
  void add_feed_forward(Schedule& schedule, const FeedForward& network);
  // Products of the same input share its quantized form, until something may have changed it.
  void forget_input() { quantized_ = nullptr; }
  void note_write(const ggml::Tensor& node);

 private:
  struct Inputs;
  Inputs add_preparation(Schedule& schedule, const ggml::Tensor& weights, const ggml::Tensor& input,
                         const ggml::Tensor* choices, const ggml::Tensor* shares);
  void multiply_rows(const ggml::Tensor& node, const Inputs& inputs, Routes::Group group, int first_row,
                     int end_row) const;
  void compute_hidden(const FeedForward& network, const Inputs& inputs, Routes::Group group, int first_row,
                      int end_row) const;
  void sum_experts(const FeedForward& network, int tokens, int first_row, int end_row) const;

  Routes routes_;
  Scratch<Activations> inputs_, hidden_;
  // What `inputs_` and `routes_` will hold when the stages added so far have run.
  const ggml::Tensor* quantized_ = nullptr;
  int quantized_block_values_ = 0;
  bool has_dense_routes_ = false;
};

}  // namespace nightmill
