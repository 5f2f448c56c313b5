// Products with packed weights: one by itself, and a whole feed-forward network, dense or of experts.
#pragma once

#include "activations.h"
#include "ggml_interface.h"
#include "routes.h"
#include "schedule.h"

namespace nightmill {

// down(glu(gate(input), up(input))), and with experts the weighted sum of those that each token chose.
struct FeedForward {
  struct Layer {
    const ggml::Tensor* weights = nullptr;
    const ggml::Tensor* biases = nullptr;  // a row for each expert
    int first_row = 0;                     // Gate and up may be the halves of one matrix.
  };
  Layer gate, up, down;
  const ggml::Tensor* input = nullptr;
  const ggml::Tensor* glu = nullptr;
  const ggml::Tensor* choices = nullptr;  // of experts, for each token
  const ggml::Tensor* shares = nullptr;   // of those experts in the sum
  const ggml::Tensor* output = nullptr;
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
  template <class Work>
  void add_pieces(Schedule& schedule, const Inputs& inputs, int rows, int each, double columns, Work work);
  void add_hidden(Schedule& schedule, const FeedForward& network, const Inputs& inputs);
  void add_down(Schedule& schedule, const FeedForward& network, const Inputs& inputs);

  Routes routes_;
  Scratch<Activations> inputs_, hidden_;
  Scratch<float> by_route_;  // a row of one stage's results for each route
  // What `inputs_` and `routes_` will hold when the stages added so far have run.
  const ggml::Tensor* quantized_ = nullptr;
  int quantized_block_ = 0;
  bool has_dense_routes_ = false;
};

}  // namespace nightmill
