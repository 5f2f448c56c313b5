#include "planner.h"

#include <algorithm>
#include <stdexcept>

#include "formats.h"

namespace nightmill {

using ggml::Op;
using ggml::Tensor;

namespace {

// Each tensor, once for each node that reads it.
class Readers {
 public:
  explicit Readers(Nodes graph) {
    for (const Tensor* node : graph) {
      for (const Tensor* source : node->src) {
        if (source && source->op != Op::kNone) read_.push_back(source);
      }
    }
    std::ranges::sort(read_);
  }

  // Whether fusing its `count` readers leaves nobody who needs the tensor.
  bool are_only(const Tensor* tensor, int64_t count) const {
    const auto [first, end] = std::equal_range(read_.begin(), read_.end(), tensor, std::less<>());
    return !(tensor->flags & ggml::kOutputFlag) && end - first == count;
  }

 private:
  std::vector<const Tensor*> read_;
};

bool has_work(const Tensor* node) {
  return !node->is_view() && (node->flags & ggml::kComputeFlag) && !ggml::ggml_is_empty(node);
}

}  // namespace

// A place among the nodes that compute something. Fused nodes must be neighbours there: ggml has given the memory of
// their inputs to later nodes.
class Planner::Cursor {
 public:
  Cursor(Nodes nodes, const Readers& readers) : nodes_(nodes), readers_(&readers) {}

  Tensor* peek() const { return nodes_.empty() ? nullptr : nodes_.front(); }
  Tensor* take() {
    Tensor* node = peek();
    nodes_ = nodes_.subspan(node ? 1 : 0);
    return node;
  }
  // The next node, if it is an `op` whose first source is `source` and nothing else reads that.
  const Tensor* take_reader(Op op, const Tensor* source) {
    const Tensor* node = peek();
    return node && node->op == op && node->src[0] == source && is_read_once(source) ? take() : nullptr;
  }
  bool is_read_once(const Tensor* tensor) const { return readers_->are_only(tensor, 1); }

  // Takes a product and any biases of its experts. Returns their result.
  const Tensor* take_layer(const Tensor* choices, FeedForward::Layer& layer) {
    const Tensor* product = take();
    layer = {product->src[0], nullptr};
    if (!choices || !peek() || peek()->src[2] != choices) return product;
    const Tensor* biased = take_reader(Op::kAddId, product);
    layer.biases = biased ? biased->src[1] : nullptr;
    return biased ? biased : product;
  }

  // Takes a GLU whose gate is the first half of each row of `both`, and whose other input is the second.
  const Tensor* take_glu_of_halves(const Tensor* both) {
    const auto is_half = [&](const Tensor* view, int half) {
      return view && view->op == Op::kView && view->src[0] == both && is_read_once(view) &&
             2 * view->ne[0] == both->ne[0] && view->data == both->row<float>(0) + half * view->ne[0] &&
             std::equal(view->ne + 1, view->ne + 4, both->ne + 1) && std::equal(view->nb, view->nb + 3, both->nb);
    };
    const Tensor* glu = peek();
    const bool matches =
        glu && glu->op == Op::kGlu && readers_->are_only(both, 2) && is_half(glu->src[0], 0) && is_half(glu->src[1], 1);
    return matches ? take() : nullptr;
  }

  // Takes the additions of a view of `weighted` for each choice. Returns their sum, or null if they are not there.
  const Tensor* take_sum_of_experts(const Tensor* weighted) {
    const auto is_choice = [&](const Tensor* view, int64_t place) {
      return view->op == Op::kView && view->src[0] == weighted && is_read_once(view) &&
             view->data == weighted->row<char>(place) && view->ne[0] == weighted->ne[0] &&
             view->ne[1] == weighted->ne[2] && view->rows() == view->ne[1] && view->nb[1] == weighted->nb[2];
    };
    if (!readers_->are_only(weighted, weighted->ne[1]) || !peek() || peek()->op != Op::kAdd ||
        !is_choice(peek()->src[0], 0))
      return nullptr;
    const Tensor* sum = peek()->src[0];
    for (int64_t place = 1; sum && place < weighted->ne[1]; place++) {
      sum = take_reader(Op::kAdd, sum);
      if (sum && !is_choice(sum->src[1], place)) return nullptr;
    }
    return sum && sum->op == Op::kAdd ? sum : nullptr;
  }

 private:
  Nodes nodes_;
  const Readers* readers_;
};

bool is_quantized_weights(const Tensor& tensor) { return tensor.op == Op::kNone && input_block(tensor.type); }

bool can_read_packed(const Tensor& node, int source) {
  return source == 0 && (Products::supports(node) || can_look_up(node));
}

bool Planner::is_packed(const Tensor& tensor) const {
  return is_quantized_weights(tensor) && packed_.contains(std::string_view(tensor.name));
}

bool Planner::is_packed_product(const Tensor* node) const {
  return node && Products::supports(*node) && is_packed(*node->src[0]);
}

void Planner::plan(Nodes graph, Schedule& schedule) {
  products_.forget_input();
  attention_.begin_graph();
  rotations_.begin_graph();
  std::vector<Tensor*> nodes;
  std::ranges::copy_if(graph, std::back_inserter(nodes), has_work);
  const Readers readers(graph);
  for (Cursor cursor(nodes, readers); cursor.peek();) {
    if (add_feed_forward(cursor, schedule) || add_fused_norm(cursor, schedule)) continue;
    Tensor* node = cursor.take();
    for (int source = 0; source < std::ssize(node->src); source++) {
      const Tensor* read = node->src[source];
      if (read && is_packed(*read->owner()) && (read->view_src || !can_read_packed(*node, source))) {
        throw std::runtime_error(std::string(ggml::ggml_op_name(node->op)) + " cannot read the packed " +
                                 read->owner()->name);
      }
    }
    if (!add_single(*node, schedule)) schedule.leave_to_ggml(node);
    products_.note_write(*node);
  }
}

bool Planner::add_single(const Tensor& node, Schedule& schedule) {
  if (node.src[0] && is_packed(*node.src[0])) {
    node.op == Op::kGetRows ? add_look_up(schedule, node) : products_.add_product(schedule, node);
    return true;
  }
  switch (node.op) {
    case Op::kAdd:
    case Op::kScale:
      return add_elementwise(schedule, node);
    case Op::kMulMat:
      return add_float_product(schedule, node);
    case Op::kRope:
      return rotations_.add(schedule, node);
    case Op::kFlashAttention:
      return attention_.add(schedule, node);
    case Op::kSetRows:
      return attention_.note_rows_set(node), false;
    default:
      return false;
  }
}

bool Planner::add_fused_norm(Cursor& cursor, Schedule& schedule) {
  Cursor ahead = cursor;
  const Tensor* norm = ahead.take();
  const Tensor* scaled = norm->op == Op::kRmsNorm ? ahead.take_reader(Op::kMul, norm) : nullptr;
  if (!scaled || !add_norm(schedule, *norm, *scaled)) return false;
  products_.note_write(*scaled);
  cursor = ahead;
  return true;
}

bool Planner::add_feed_forward(Cursor& cursor, Schedule& schedule) {
  Cursor ahead = cursor;
  const Tensor* first = ahead.peek();
  if (!is_packed_product(first)) return false;
  FeedForward network;
  network.input = first->src[1];
  network.choices = first->src[2];
  const auto is_next_product_of = [&](const Tensor* input) {
    const Tensor* node = ahead.peek();
    return is_packed_product(node) && node->src[1] == input && node->src[2] == network.choices;
  };

  const Tensor* gate = ahead.take_layer(network.choices, network.gate);
  if (is_next_product_of(network.input)) {
    const Tensor* up = ahead.take_layer(network.choices, network.up);
    network.glu = ahead.take_reader(Op::kGlu, gate);
    if (!network.glu || network.glu->src[1] != up || !ahead.is_read_once(up)) return false;
  } else {
    network.up = network.gate;
    network.up.first_row = gate->ne[0] / 2;
    network.glu = ahead.take_glu_of_halves(gate);
    if (!network.glu) return false;
  }
  if (!ahead.is_read_once(network.glu) || !is_next_product_of(network.glu)) return false;
  network.output = ahead.take_layer(network.choices, network.down);
  if (network.choices) {
    const Tensor* weighted = ahead.take_reader(Op::kMul, network.output);
    if (!weighted) return false;
    network.shares = weighted->src[1];
    if (network.shares->type != ggml::Type::kF32 || network.shares->ne[0] != 1 ||
        network.shares->rows() != weighted->rows())
      return false;
    network.output = ahead.take_sum_of_experts(weighted);
  }
  if (!network.output || !Products::supports(network)) return false;
  products_.add_feed_forward(schedule, network);
  cursor = ahead;
  return true;
}

}  // namespace nightmill
