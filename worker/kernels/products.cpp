#include "products.h"

#include <algorithm>

#include "formats.h"
#include "strips.h"

namespace nightmill {
namespace {

using ggml::Tensor;

using Tokens = std::span<const Operand>;

constexpr int kMostGroupTokens = 144;
// Tasks for each thread: enough that they end together, few enough that weights are read in long runs.
constexpr int kMostTasksPerThread = 8;
// A task of fewer multiply-adds spends much of its time waiting for its first weights.
constexpr double kLeastTaskWork = 4e5;

int activation_blocks(int64_t columns) { return ceil_div(columns, kActivationValues); }

Floats bias(const FeedForward::Layer& layer, int expert, int row) {
  return layer.biases ? load_floats(layer.biases->row<float>(expert) + layer.first_row + row) : Floats{};
}

// The gate times a sigmoid of itself, times `up`. GELU has a cubic term in the sigmoid, as its form with tanh does.
// gpt-oss clamps both inputs, and adds one to `up`.
struct Gating {
  static constexpr float kGeluSlope = 1.59576912f, kGeluCubic = 0.044715f;
  ggml::Glu kind;
  float slope, limit;

  explicit Gating(const Tensor& glu) : kind(static_cast<ggml::Glu>(glu.op_params[0])), limit(glu.float_param(3)) {
    slope = -kLog2E * (kind == ggml::Glu::kSwigluOai ? glu.float_param(2) : kind == ggml::Glu::kGeglu ? kGeluSlope : 1);
  }
  bool is_known() const {
    return kind == ggml::Glu::kSwiglu || kind == ggml::Glu::kSwigluOai || kind == ggml::Glu::kGeglu;
  }

  Floats apply(Floats gate, Floats up) const {
    if (kind == ggml::Glu::kSwigluOai) {
      gate = min(gate, splat(limit));
      up = max(splat(-limit), min(up, splat(limit))) + 1;
    }
    const Floats argument = kind == ggml::Glu::kGeglu ? gate * fma(gate * kGeluCubic, gate, splat(1)) : gate;
    return gate / (1 + power_of_two(argument * slope)) * up;
  }
};

// Some tokens with their sums sent to a strip's worth of memory of their own.
struct StripSums {
  Operand operands[kMostGroupTokens];
  Floats sums[kMostGroupTokens][2];
  size_t count;

  explicit StripSums(Tokens tokens) : count(tokens.size()) {
    for (size_t at = 0; at < count; at++) operands[at] = {tokens[at].inputs, reinterpret_cast<float*>(sums[at])};
  }
  void multiply(Strip strip, Strip next) { multiply_strip(strip, next, {operands, count}, 0); }
};

// Each row's sum goes to the place of that number in a token's sums.
void multiply_rows(const Tensor& weights, int expert, int first_row, int end_row, Tokens tokens) {
  int row = first_row;
  for (; row + kStripRows <= end_row; row += kStripRows) {
    const Strip next = row + kStripRows < end_row ? Strip{&weights, expert, row + kStripRows} : Strip{};
    multiply_strip({&weights, expert, row}, next, tokens, row);
  }
  if (row == end_row) return;
  StripSums last(tokens);
  last.multiply({&weights, expert, row}, {});
  for (size_t at = 0; at < tokens.size(); at++)
    std::memcpy(tokens[at].sums + row, last.sums[at], (end_row - row) * sizeof(float));
}

// The hidden values go to the start of each token's sums.
void compute_hidden(const FeedForward& network, int expert, int first_row, int end_row, Tokens tokens) {
  StripSums gates(tokens), ups(tokens);
  const Gating gating(*network.glu);
  const auto strip = [&](const FeedForward::Layer& layer, int row) {
    return row < end_row ? Strip{layer.weights, expert, layer.first_row + row} : Strip{};
  };
  for (int row = first_row; row < end_row; row += kStripRows) {
    gates.multiply(strip(network.gate, row), strip(network.up, row));
    ups.multiply(strip(network.up, row), strip(network.gate, row + kStripRows));
    for (int side = 0; side < 2; side++) {
      const int at = row + side * kLanes;
      const Floats gate_bias = bias(network.gate, expert, at), up_bias = bias(network.up, expert, at);
      for (size_t token = 0; token < tokens.size(); token++) {
        store(tokens[token].sums + at - first_row,
              gating.apply(gates.sums[token][side] + gate_bias, ups.sums[token][side] + up_bias));
      }
    }
  }
}

// A token's experts are added in the order of its choices, whatever else is in the batch.
void sum_experts(const FeedForward::Layer& down, std::span<const Routes::Choice> choices, const float* by_route,
                 size_t stride, float* output) {
  const int width = down.weights->ne[1];
  std::fill_n(output, width, 0.0f);
  for (const auto [expert, route, share] : choices) {
    if (expert < 0) continue;
    for (int at = 0; at < width; at += kLanes) {
      const Floats result = load_floats(by_route + route * stride + at) + bias(down, expert, at);
      store(output + at, fma(result, splat(share), load_floats(output + at)));
    }
  }
}

}  // namespace

// Where the quantized rows of a product's input are.
struct Products::Inputs {
  int blocks;          // of a row
  int rows_per_token;  // one, or one for each choice
  int tokens, routes, most_groups;

  const Activations* of(const Products& products, int route) const {
    const auto [token, place] = products.routes_.routes[route];
    return products.inputs_.data() + static_cast<size_t>(token * rows_per_token + place % rows_per_token) * blocks;
  }

  // How many of a matrix's rows a task takes, a multiple of 32.
  int rows_per_task(int rows, double columns, int threads) const {
    const int per_thread =
        std::clamp<double>(routes * columns * rows / (kLeastTaskWork * threads), 1, kMostTasksPerThread);
    const int pieces = threads == 1 ? 1 : ceil_div(per_thread * threads, most_groups);
    return std::min(2048, round_up(ceil_div(rows, pieces), 32));
  }
};

bool Products::supports(const Tensor& node) {
  if (node.op != ggml::Op::kMulMat && node.op != ggml::Op::kMulMatId) return false;
  const Tensor &weights = *node.src[0], &input = *node.src[1];
  const bool has_shape = node.op == ggml::Op::kMulMat ? weights.ne[2] == 1 : node.src[2]->nb[0] == sizeof(int32_t);
  return has_shape && weights.ne[3] == 1 && input_block(weights.type) && ggml::ggml_is_contiguous(&weights) &&
         input.has_float_rows() && node.has_float_rows();
}

bool Products::supports(const FeedForward& network) {
  const auto has_good_biases = [](const FeedForward::Layer& layer) {
    return !layer.biases || (layer.biases->has_float_rows() && layer.biases->op == ggml::Op::kNone);
  };
  return Gating(*network.glu).is_known() &&
         input_block(network.gate.weights->type) == input_block(network.up.weights->type) &&
         network.gate.weights->ne[2] == network.down.weights->ne[2] &&
         network.up.weights->ne[2] == network.down.weights->ne[2] && network.down.weights->ne[1] % kStripRows == 0 &&
         ggml::ggml_is_contiguous(network.output) && has_good_biases(network.gate) && has_good_biases(network.up) &&
         has_good_biases(network.down);
}

void Products::note_write(const Tensor& node) {
  if (quantized_ && node.owner() == quantized_->owner()) forget_input();
}

// Afterwards no stage reads the input, the choices or the shares, so the output may lie in the same memory.
Products::Inputs Products::add_preparation(Schedule& schedule, const Tensor& weights, const Tensor& input,
                                           const Tensor* choices, const Tensor* shares) {
  const int columns = input.ne[0], rows = input.rows(), experts = weights.ne[2], values = input_block(weights.type);
  const int blocks = activation_blocks(columns), tokens = choices ? choices->ne[1] : rows;
  const int group_size = std::clamp(round_up(576 / blocks, kTileTokens), 48, kMostGroupTokens);
  const int routes = tokens * (choices ? choices->ne[0] : 1);
  const Inputs inputs{blocks, rows / tokens, tokens, routes, routes_.reserve(experts, routes, group_size)};
  const bool is_quantized = quantized_ == &input && quantized_block_ == values;
  if (is_quantized && has_dense_routes_ && !choices) return inputs;

  inputs_.reserve(static_cast<size_t>(rows) * blocks);
  const int each = schedule.rows_per_task(rows, columns);
  schedule.add_stage(1 + (is_quantized ? 0 : ceil_div(rows, each)), 0, [=, this, &input](int task, int) {
    if (task == 0) return routes_.sort(choices, shares, experts, tokens, group_size);
    for (int row = (task - 1) * each; row < std::min(rows, task * each); row++) {
      quantize(input.nth_row<float>(row), columns, values, inputs_.data() + static_cast<size_t>(row) * blocks);
    }
  });
  quantized_ = &input;
  quantized_block_ = values;
  has_dense_routes_ = !choices;
  return inputs;
}

// A stage that calls `work(group, first row, end row)` for each group of routes, and `each` rows at a time.
template <class Work>
void Products::add_pieces(Schedule& schedule, const Inputs& inputs, int rows, int each, double columns, Work work) {
  const int pieces = ceil_div(rows, each);
  schedule.add_stage(inputs.most_groups * pieces, inputs.routes * columns * rows, [=, this](int task, int) {
    const int group = task / pieces, first_row = task % pieces * each;
    if (group < std::ssize(routes_.groups)) work(routes_.groups[group], first_row, std::min(rows, first_row + each));
  });
}

void Products::add_product(Schedule& schedule, const Tensor& node) {
  const Tensor &weights = *node.src[0], *choices = node.op == ggml::Op::kMulMatId ? node.src[2] : nullptr;
  const Inputs inputs = add_preparation(schedule, weights, *node.src[1], choices, nullptr);
  if (choices) {
    schedule.add_rows(node.rows(), node.ne[0], [this, &node](int64_t row) {
      if (routes_.choices[row].expert < 0) std::fill_n(node.nth_row<float>(row), node.ne[0], 0.0f);
    });
  }
  const int rows = weights.ne[1], columns = weights.ne[0],
            each = inputs.rows_per_task(rows, columns, schedule.threads());
  add_pieces(schedule, inputs, rows, each, columns, [=, this, &node](Routes::Group group, int first_row, int end_row) {
    Operand tokens[kMostGroupTokens];
    for (int at = 0; at < group.count; at++) {
      const auto [token, place] = routes_.routes[group.first + at];
      tokens[at] = {inputs.of(*this, group.first + at),
                    choices ? node.row<float>(place, token) : node.nth_row<float>(token)};
    }
    multiply_rows(*node.src[0], group.expert, first_row, end_row, Tokens(tokens, group.count));
  });
}

void Products::add_feed_forward(Schedule& schedule, const FeedForward& network) {
  const Inputs inputs =
      add_preparation(schedule, *network.gate.weights, *network.input, network.choices, network.shares);
  add_hidden(schedule, network, inputs);
  add_down(schedule, network, inputs);
}

// A task quantizes the block of hidden values that it computes. If the blocks are too few to occupy the threads, tasks
// take parts of them, and a further stage quantizes.
void Products::add_hidden(Schedule& schedule, const FeedForward& network, const Inputs& inputs) {
  const int rows = network.down.weights->ne[0], block = input_block(network.down.weights->type);
  const int columns = 2 * network.input->ne[0], threads = schedule.threads();
  const size_t blocks = activation_blocks(rows);
  const bool has_whole_blocks =
      threads == 1 || inputs.most_groups * activation_blocks(rows) >= kMostTasksPerThread * threads;
  const int each =
      has_whole_blocks ? kActivationValues : std::min(kActivationValues, inputs.rows_per_task(rows, columns, threads));
  hidden_.reserve(inputs.routes * blocks);
  if (!has_whole_blocks) by_route_.reserve(static_cast<size_t>(inputs.routes) * rows);

  add_pieces(schedule, inputs, rows, each, columns, [=, this](Routes::Group group, int first_row, int end_row) {
    alignas(kCacheLine) float own[kMostGroupTokens][kActivationValues + kPadding];
    Operand tokens[kMostGroupTokens];
    for (int at = 0; at < group.count; at++) {
      const size_t route = group.first + at;
      tokens[at] = {inputs.of(*this, route), has_whole_blocks ? own[at] : by_route_.data() + route * rows + first_row};
    }
    compute_hidden(network, group.expert, first_row, end_row, Tokens(tokens, group.count));
    for (int at = 0; has_whole_blocks && at < group.count; at++) {
      quantize(own[at], end_row - first_row, block,
               hidden_.data() + (group.first + at) * blocks + first_row / kActivationValues);
    }
  });
  if (has_whole_blocks) return;
  schedule.add_rows(inputs.routes, rows, [=, this](int64_t route) {
    if (route < std::ssize(routes_.routes))
      quantize(by_route_.data() + route * rows, rows, block, hidden_.data() + route * blocks);
  });
}

// Each route has a row to itself, which the next stage adds up. So the tasks can be of any size, and none shares
// memory.
void Products::add_down(Schedule& schedule, const FeedForward& network, const Inputs& inputs) {
  const Tensor& weights = *network.down.weights;
  const int rows = weights.ne[1], columns = weights.ne[0],
            each = inputs.rows_per_task(rows, columns, schedule.threads());
  const size_t blocks = activation_blocks(columns), stride = rows + kPadding;
  const auto output = [=](size_t token) { return network.output->row<float>(0) + token * rows; };
  if (network.choices) by_route_.reserve(inputs.routes * stride);

  add_pieces(schedule, inputs, rows, each, columns,
             [=, this, &weights](Routes::Group group, int first_row, int end_row) {
               Operand tokens[kMostGroupTokens];
               for (int at = 0; at < group.count; at++) {
                 const size_t route = group.first + at;
                 tokens[at] = {hidden_.data() + route * blocks,
                               network.choices ? by_route_.data() + route * stride : output(route)};
               }
               multiply_rows(weights, group.expert, first_row, end_row, Tokens(tokens, group.count));
             });
  if (!network.choices) return;
  const size_t places = network.choices->ne[0];
  schedule.add_rows(inputs.tokens, places * rows, [=, this](int64_t token) {
    sum_experts(network.down, {&routes_.choices[token * places], places}, by_route_.data(), stride, output(token));
  });
}

}  // namespace nightmill
