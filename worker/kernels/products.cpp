#include "products.h"

#include <algorithm>

#include "formats.h"
#include "strips.h"

namespace nightmill {
namespace {

using ggml::Tensor;

constexpr int kMostGroupTokens = 144;
// This many tokens fill whole tiles with either instruction set.
constexpr int kGroupMultiple = 12;
// Tasks for each thread: enough that they end together, few enough that weights are read in long runs.
constexpr int kTasksPerThread = 8;

int activation_blocks(int64_t columns) { return ceil_div(columns, kActivationValues); }

// How many rows a task takes, a multiple of `multiple`, if each of `groups` groups is to be multiplied by all `rows`.
int rows_per_task(int rows, int groups, int threads, int multiple, int most) {
  const int pieces = threads == 1 ? 1 : ceil_div(kTasksPerThread * threads, groups);
  return std::min(most, round_up(ceil_div(rows, pieces), multiple));
}

Floats bias(const FeedForward::Layer& layer, int expert, int row) {
  return layer.biases ? load_floats(layer.biases->row<float>(expert) + row) : Floats{};
}

// SwiGLU, and gpt-oss's form of it, which clamps both inputs and adds one to `up`.
struct Gating {
  bool is_clamped;
  float slope, limit;

  explicit Gating(const Tensor& glu)
      : is_clamped(static_cast<ggml::Glu>(glu.op_params[0]) == ggml::Glu::kSwigluOai),
        slope(-kLog2E * (is_clamped ? glu.float_param(2) : 1)),
        limit(glu.float_param(3)) {}

  Floats apply(Floats gate, Floats up) const {
    if (is_clamped) {
      gate = min(gate, splat(limit));
      up = max(splat(-limit), min(up, splat(limit))) + 1;
    }
    return gate / (1 + power_of_two(gate * slope)) * up;
  }
};

}  // namespace

int Routes::reserve(int experts, int route_count, int group_size) {
  const int most_groups = std::min(route_count, experts + route_count / group_size);
  routes.reserve(route_count);
  groups.reserve(most_groups);
  largest_first.reserve(most_groups);
  ends_.reserve(experts + 1);
  return most_groups;
}

// It runs on ggml's threads, where an exception could not be caught, so it stays within what `reserve` allocated.
void Routes::sort(const Tensor* choices, const Tensor* shares, int experts, int tokens, int group_size) {
  const auto for_each_choice = [&](auto use) {
    for (int token = 0; token < tokens; token++) {
      for (int place = 0; place < (choices ? choices->ne[0] : 1); place++) {
        const int expert = choices ? choices->row<int32_t>(token)[place] : 0;
        if (expert >= 0) use(expert, token, place);  // ggml's mark for a place that is left empty
      }
    }
  };
  ends_.assign(experts + 1, 0);
  for_each_choice([&](int expert, int, int) { ends_[expert + 1]++; });
  groups.clear();
  for (int expert = 0; expert < experts; expert++) {
    const int count = ends_[expert + 1], first = ends_[expert];
    ends_[expert + 1] += first;
    const int even_size = count ? round_up(ceil_div(count, ceil_div(count, group_size)), kGroupMultiple) : 0;
    for (int done = 0; done < count; done += even_size)
      groups.push_back({expert, first + done, std::min(even_size, count - done)});
  }
  routes.resize(ends_[experts]);
  for_each_choice([&](int expert, int token, int place) {
    routes[ends_[expert]++] = {token, place, shares ? *shares->row<float>(place, token) : 1};
  });
  largest_first.assign(groups.begin(), groups.end());
  std::sort(largest_first.begin(), largest_first.end(), [](Group a, Group b) { return a.count > b.count; });
}

// Where the quantized rows of a product's input are.
struct Products::Inputs {
  int blocks;          // of a row
  int rows_per_token;  // one, or one for each choice
  int tokens, routes, most_groups;

  void gather(const Products& products, Routes::Group group, const Activations** rows) const {
    for (int number = 0; number < group.count; number++) {
      const Routes::Route& route = products.routes_.routes[group.first + number];
      rows[number] = products.inputs_.data() +
                     static_cast<size_t>(route.token * rows_per_token + route.place % rows_per_token) * blocks;
    }
  }
};

bool Products::supports(const Tensor& node) {
  if (node.op != ggml::Op::kMulMat && node.op != ggml::Op::kMulMatId) return false;
  const Tensor &weights = *node.src[0], &input = *node.src[1];
  const bool has_shape = node.op == ggml::Op::kMulMat ? weights.ne[2] == 1 : node.src[2]->nb[0] == sizeof(int32_t);
  return has_shape && weights.ne[3] == 1 && block_values(weights.type) && ggml::ggml_is_contiguous(&weights) &&
         input.has_float_rows() && node.has_float_rows();
}

bool Products::supports(const FeedForward& network) {
  const auto kind = static_cast<ggml::Glu>(network.glu->op_params[0]);
  const auto has_good_biases = [](const FeedForward::Layer& layer) {
    return !layer.biases || (layer.biases->has_float_rows() && layer.biases->op == ggml::Op::kNone);
  };
  return (kind == ggml::Glu::kSwiglu || kind == ggml::Glu::kSwigluOai) &&
         block_values(network.gate.weights->type) == block_values(network.up.weights->type) &&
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
  const int columns = input.ne[0], rows = input.rows(), experts = weights.ne[2], values = block_values(weights.type);
  const int blocks = activation_blocks(columns), tokens = choices ? choices->ne[1] : rows;
  const int group_size = std::clamp(round_up(576 / blocks, kGroupMultiple), 48, kMostGroupTokens);
  const int routes = tokens * (choices ? choices->ne[0] : 1);
  const Inputs inputs{blocks, rows / tokens, tokens, routes, routes_.reserve(experts, routes, group_size)};
  const bool is_quantized = quantized_ == &input && quantized_block_values_ == values;
  if (is_quantized && has_dense_routes_ && !choices) return inputs;

  inputs_.reserve(static_cast<size_t>(rows) * blocks);
  constexpr int kRowsPerTask = 8;
  schedule.add_stage(1 + (is_quantized ? 0 : ceil_div(rows, kRowsPerTask)), 0, [=, this, &input](int task, int) {
    if (task == 0) return routes_.sort(choices, shares, experts, tokens, group_size);
    for (int row = (task - 1) * kRowsPerTask; row < std::min(rows, task * kRowsPerTask); row++) {
      quantize(input.nth_row<float>(row), columns, values, inputs_.data() + static_cast<size_t>(row) * blocks);
    }
  });
  quantized_ = &input;
  quantized_block_values_ = values;
  has_dense_routes_ = !choices;
  return inputs;
}

void Products::add_product(Schedule& schedule, const Tensor& node) {
  const Tensor &weights = *node.src[0], *choices = node.op == ggml::Op::kMulMatId ? node.src[2] : nullptr;
  const Inputs inputs = add_preparation(schedule, weights, *node.src[1], choices, nullptr);
  if (choices) {
    schedule.add_rows(node.rows(), node.ne[0], [&node, choices](int64_t row) {
      if (choices->row<int32_t>(row / node.ne[1])[row % node.ne[1]] < 0)
        std::fill_n(node.nth_row<float>(row), node.ne[0], 0.0f);
    });
  }
  const int rows = weights.ne[1], each = rows_per_task(rows, inputs.most_groups, schedule.threads(), 32, 2048);
  const int pieces = ceil_div(rows, each);
  schedule.add_stage(
      inputs.most_groups * pieces, 1.0 * inputs.routes * rows * weights.ne[0], [=, this, &node](int task, int) {
        if (task / pieces >= std::ssize(routes_.groups)) return;
        const int first_row = task % pieces * each;
        multiply_rows(node, inputs, routes_.largest_first[task / pieces], first_row, std::min(rows, first_row + each));
      });
}

void Products::multiply_rows(const Tensor& node, const Inputs& inputs, Routes::Group group, int first_row,
                             int end_row) const {
  const Activations* rows[kMostGroupTokens];
  float* outputs[kMostGroupTokens];
  StripSums sums[kMostGroupTokens];
  inputs.gather(*this, group, rows);
  for (int number = 0; number < group.count; number++) {
    const Routes::Route& route = routes_.routes[group.first + number];
    outputs[number] =
        node.op == ggml::Op::kMulMatId ? node.row<float>(route.place, route.token) : node.nth_row<float>(route.token);
  }
  for (int row = first_row; row < end_row; row += kStripRows) {
    const Strip next = row + kStripRows < end_row ? Strip{node.src[0], group.expert, row + kStripRows} : Strip{};
    multiply_strip({node.src[0], group.expert, row}, next, rows, group.count, sums);
    for (int number = 0; number < group.count; number++) {
      if (row + kStripRows <= end_row) {
        std::memcpy(outputs[number] + row, sums[number], sizeof(StripSums));
      } else {
        std::memcpy(outputs[number] + row, sums[number], (end_row - row) * sizeof(float));
      }
    }
  }
}

void Products::add_feed_forward(Schedule& schedule, const FeedForward& network) {
  const Inputs inputs =
      add_preparation(schedule, *network.gate.weights, *network.input, network.choices, network.shares);
  const Tensor& down = *network.down.weights;
  const int hidden = down.ne[0], width = down.ne[1], threads = schedule.threads();
  hidden_.reserve(static_cast<size_t>(inputs.routes) * activation_blocks(hidden));

  // A task quantizes what it computes, so it takes whole blocks of activations.
  const int pieces = activation_blocks(hidden);
  const double multiply_adds = 1.0 * inputs.routes * hidden;
  schedule.add_stage(inputs.most_groups * pieces, 2 * multiply_adds * network.input->ne[0], [=, this](int task, int) {
    if (task / pieces >= std::ssize(routes_.groups)) return;
    const int first_row = task % pieces * kActivationValues;
    compute_hidden(network, inputs, routes_.largest_first[task / pieces], first_row,
                   std::min(hidden, first_row + kActivationValues));
  });

  // A task takes some rows of every expert. So no two write to one place, and experts are always added in one order.
  const int quick_rows = round_up(1 + 5e8 / multiply_adds, 32);
  const int each = rows_per_task(width, 1, threads, 32, quick_rows);
  schedule.add_stage(ceil_div(width, each), multiply_adds * width, [=, this](int task, int) {
    sum_experts(network, inputs.tokens, task * each, std::min(width, (task + 1) * each));
  });
}

void Products::compute_hidden(const FeedForward& network, const Inputs& inputs, Routes::Group group, int first_row,
                              int end_row) const {
  const Activations* rows[kMostGroupTokens];
  StripSums gates[kMostGroupTokens], ups[kMostGroupTokens];
  // The padding keeps the rows from falling into the same sets of the cache.
  alignas(kCacheLine) float hidden[kMostGroupTokens][kActivationValues + kCacheLine / sizeof(float)];
  const Gating gating(*network.glu);
  inputs.gather(*this, group, rows);
  for (int row = first_row; row < end_row; row += kStripRows) {
    const Strip gate{network.gate.weights, group.expert, row}, up{network.up.weights, group.expert, row};
    const Strip next = row + kStripRows < end_row ? Strip{gate.weights, group.expert, row + kStripRows} : Strip{};
    multiply_strip(gate, up, rows, group.count, gates);
    multiply_strip(up, next, rows, group.count, ups);
    for (int side = 0; side < 2; side++) {
      const int at = row + side * kLanes;
      const Floats gate_bias = bias(network.gate, group.expert, at), up_bias = bias(network.up, group.expert, at);
      for (int number = 0; number < group.count; number++) {
        store(&hidden[number][at - first_row],
              gating.apply(gates[number][side] + gate_bias, ups[number][side] + up_bias));
      }
    }
  }
  const Tensor& down = *network.down.weights;
  const size_t blocks = activation_blocks(down.ne[0]);
  for (int number = 0; number < group.count; number++) {
    Activations* into = hidden_.data() + (group.first + number) * blocks + first_row / kActivationValues;
    quantize(hidden[number], end_row - first_row, block_values(down.type), into);
  }
}

void Products::sum_experts(const FeedForward& network, int tokens, int first_row, int end_row) const {
  const Tensor* down = network.down.weights;
  const size_t blocks = activation_blocks(down->ne[0]), width = down->ne[1];
  float* const output = network.output->row<float>(0);
  for (int token = 0; token < tokens; token++)
    std::fill(output + token * width + first_row, output + token * width + end_row, 0.0f);

  const Activations* rows[kMostGroupTokens];
  StripSums sums[kMostGroupTokens];
  const std::vector<Routes::Group>& groups = routes_.groups;
  for (auto group = groups.begin(); group != groups.end(); ++group) {
    const Routes::Route* routes = &routes_.routes[group->first];
    for (int number = 0; number < group->count; number++)
      rows[number] = hidden_.data() + (group->first + number) * blocks;
    for (int row = first_row; row < end_row; row += kStripRows) {
      Strip next{down, group->expert, row + kStripRows};
      if (next.first_row == end_row)
        next = group + 1 == groups.end() ? Strip{} : Strip{down, group[1].expert, first_row};
      multiply_strip({down, group->expert, row}, next, rows, group->count, sums);
      const Floats biases[2] = {bias(network.down, group->expert, row),
                                bias(network.down, group->expert, row + kLanes)};
      for (int number = 0; number < group->count; number++) {
        UNROLL for (int side = 0; side < 2; side++) {
          float* total = output + routes[number].token * width + row + side * kLanes;
          store(total, fma(sums[number][side] + biases[side], splat(routes[number].share), load_floats(total)));
        }
      }
    }
  }
}

}  // namespace nightmill
