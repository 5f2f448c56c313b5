#include "attention.h"

#include "attention_tiles.h"

namespace nightmill {
namespace {

using ggml::Tensor;

constexpr int kBlockCells = 64;
constexpr int kLargestHead = 576;
// Queries that share one pass over the cache. More would spread its cost further, but their scores outgrow the cache.
constexpr int kTaskRows = 96;

// Some tokens of one run, some KV heads, and some members of each head's group of query heads.
struct Task {
  int first_token, end_token, first_head, end_head, first_member, members;
};

struct Shape {
  int key_size, value_size, heads, group, slice_tokens;

  explicit Shape(const Tensor& node)
      : key_size(node.src[1]->ne[0]),
        value_size(node.src[2]->ne[0]),
        heads(node.src[1]->ne[2]),
        group(node.src[0]->ne[2] / heads),
        slice_tokens(node.src[0]->ne[1]) {}
};

// One task's work. A row is one query head of one token; those of a KV head are together, token by token.
class Pass {
 public:
  Pass(const Tensor& node, const Visibility& visibility, Task task)
      : node_(node),
        shape_(node),
        task_(task),
        spans_(&visibility.spans[task.first_token]),
        tokens_(task.end_token - task.first_token),
        head_rows_(tokens_ * task.members),
        rows_(head_rows_ * (task.end_head - task.first_head)),
        first_cell_(spans_[0].first),
        cell_count_(spans_[tokens_ - 1].end - first_cell_),
        cells_(visibility.cells.data() + first_cell_) {}

  size_t scratch_floats() const { return rows_ * (shape_.key_size + shape_.value_size + score_stride() + 1); }
  double multiply_adds() const { return 1.0 * rows_ * cell_count_ * (shape_.key_size + shape_.value_size); }

  void run(float* scratch) {
    queries_ = {scratch, static_cast<size_t>(shape_.key_size)};
    sums_ = {queries_[rows_], static_cast<size_t>(shape_.value_size)};
    scores_ = {sums_[rows_], score_stride()};
    totals_ = scores_[rows_];
    scale_queries();
    // Widening the cache to floats beforehand pays only if several tiles read it.
    const bool widens = head_rows_ > 2 * kTileRows;
    const CacheFetcher::Route route{node_.src[1], node_.src[2], std::span(cells_, cell_count_), task_.first_head,
                                    task_.end_head - task_.first_head};
    CacheFetcher fetcher(route, std::min(kBlockCells, cell_count_));
    widens ? score<float>(fetcher) : score<Half>(fetcher);
    weigh();
    sum_values(widens, fetcher);
    write_output();
  }

 private:
  // Some cells of one head, and the rows that see any of them.
  struct Block {
    CachedRows cached;
    int first_cell, cells, first_row, rows;
  };

  size_t score_stride() const { return round_up(cell_count_, kBlockCells) + kPadding; }

  // Calls `use(row, token of the task, query head)`.
  template <class Use>
  void for_each_row(Use use) const {
    for (int head = task_.first_head, row = 0; head < task_.end_head; head++) {
      for (int token = 0; token < tokens_; token++) {
        for (int member = 0; member < task_.members; member++)
          use(row++, token, head * shape_.group + task_.first_member + member);
      }
    }
  }

  // A cell's heads lie side by side, so all are visited before the next cells.
  template <class Use>
  void for_each_block(const Tensor& cache, CacheFetcher& fetcher, Use use) const {
    const size_t stride = cache.nb[1] / sizeof(Half);
    size_t offsets[kBlockCells];
    int first_token = 0, end_token = 0;
    for (int first = 0; first < cell_count_; first += kBlockCells) {
      while (spans_[first_token].end <= first_cell_ + first) first_token++;
      while (end_token < tokens_ && spans_[end_token].first < first_cell_ + first + kBlockCells) end_token++;
      const int cells = std::min(kBlockCells, cell_count_ - first);
      for (int cell = 0; cell < kBlockCells; cell++) offsets[cell] = cells_[first + std::min(cell, cells - 1)] * stride;
      for (int head = task_.first_head; head < task_.end_head; head++) {
        fetcher.allow(cells * cache.ne[0] * sizeof(Half));
        use(Block{{cache.row<Half>(0, head), offsets},
                  first,
                  cells,
                  (head - task_.first_head) * head_rows_ + first_token * task_.members,
                  (end_token - first_token) * task_.members});
      }
    }
  }

  void scale_queries() const {
    const float scale = node_.float_param(0) * kLog2E;
    for_each_row([&](int row, int token, int head) {
      const int number = task_.first_token + token;
      const float* query = node_.src[0]->row<float>(number % shape_.slice_tokens, head, number / shape_.slice_tokens);
      for (int at = 0; at < shape_.key_size; at += kLanes) store(queries_[row] + at, load_floats(query + at) * scale);
    });
  }

  template <class T>
  void score(CacheFetcher& fetcher) const {
    alignas(kCacheLine) T storage[kLargestHead * (kBlockCells + kPadding)];
    const Rows<T> keys{storage, sizeof(T) == sizeof(float) ? kBlockCells + kPadding : kBlockCells};
    for_each_block(*node_.src[1], fetcher, [&](const Block& block) {
      const int cells = round_up(block.cells, 32);
      transpose_keys(block.cached, cells, shape_.key_size, keys, fetcher);
      add_product(queries_.from(block.first_row), keys, block.rows, shape_.key_size, cells,
                  scores_.from(block.first_row, block.first_cell), true, fetcher);
    });
  }

  void weigh() const {
    const Tensor* sinks = node_.src[4];
    for_each_row([&](int row, int token, int head) {
      const int first = spans_[token].first - first_cell_, end = spans_[token].end - first_cell_;
      float* scores = scores_[row];
      totals_[row] = first < end
                         ? soften(scores + first, end - first, sinks ? sinks->row<float>(0)[head] * kLog2E : -INFINITY)
                         : 1;
      // The blocks at a span's ends hold cells that the token does not see.
      std::fill(scores + first / kBlockCells * kBlockCells, scores + first, 0.0f);
      std::fill(scores + end, scores + round_up(end, kBlockCells), 0.0f);
    });
  }

  void sum_values(bool widens, CacheFetcher& fetcher) const {
    alignas(kCacheLine) float storage[kBlockCells * (kLargestHead + kPadding)];
    const Rows<float> widened{storage, static_cast<size_t>(shape_.value_size + kPadding)};
    std::fill(sums_[0], sums_[rows_], 0.0f);
    for_each_block(*node_.src[2], fetcher, [&](const Block& block) {
      const Rows<float> weights = scores_.from(block.first_row, block.first_cell), sums = sums_.from(block.first_row);
      if (!widens)
        return add_product(weights, block.cached, block.rows, block.cells, shape_.value_size, sums, false, fetcher);
      widen_values(block.cached, block.cells, shape_.value_size, widened, fetcher);
      add_product(weights, widened, block.rows, block.cells, shape_.value_size, sums, false, fetcher);
    });
  }

  void write_output() const {
    for_each_row([&](int row, int token, int head) {
      float* output = node_.row<float>(head, task_.first_token + token);
      const float factor = 1 / totals_[row];
      for (int at = 0; at < shape_.value_size; at += kLanes) store(output + at, load_floats(sums_[row] + at) * factor);
    });
  }

  const Tensor& node_;
  Shape shape_;
  Task task_;
  const Visibility::Span* spans_;
  int tokens_, head_rows_, rows_, first_cell_, cell_count_;
  const int32_t* cells_;
  Rows<float> queries_{}, sums_{}, scores_{};
  float* totals_ = nullptr;
};

bool is_cache(const Tensor& tensor) {
  return tensor.type == ggml::Type::kF16 && tensor.nb[0] == sizeof(Half) && tensor.ne[3] == 1 &&
         tensor.ne[0] % 32 == 0 && tensor.ne[0] <= kLargestHead;
}

// The mask and the lists of cells are read before the graph runs, so they must be inputs of it.
bool is_input(const Tensor* tensor) { return tensor && tensor->op == ggml::Op::kNone; }

bool supports(const Tensor& node) {
  const Tensor *mask = node.src[3], *lists = node.src[5];
  const bool has_slopes_or_cap = node.float_param(1) != 0 || node.float_param(2) != 0;
  return !has_slopes_or_cap && node.src[0]->has_float_rows() && is_cache(*node.src[1]) && is_cache(*node.src[2]) &&
         node.src[1]->ne[2] == node.src[2]->ne[2] && is_input(mask) && mask->type == ggml::Type::kF16 &&
         mask->ne[2] == 1 && (!lists || is_input(lists)) && !node.src[6] && node.type == ggml::Type::kF32 &&
         ggml::ggml_is_contiguous(&node);
}

// Later tokens come first, as they see more cells and so take longest.
std::vector<Task> tasks_of_size(const Shape& shape, const Visibility& visibility, int most_heads, int members) {
  const int most_tokens = std::max(1, kTaskRows / members);
  std::vector<Task> tasks;
  for (auto run = visibility.runs.rbegin(); run != visibility.runs.rend(); ++run) {
    const int tokens = std::min(most_tokens, run->end_token - run->first_token);
    const int heads = std::clamp(most_tokens / tokens, 1, most_heads);
    for (int head = 0; head < shape.heads; head += heads) {
      for (int member = 0; member < shape.group; member += members) {
        for (int end = run->end_token; end > run->first_token; end -= tokens) {
          tasks.push_back({std::max(run->first_token, end - tokens), end, head, std::min(shape.heads, head + heads),
                           member, std::min(members, shape.group - member)});
        }
      }
    }
  }
  return tasks;
}

// Tasks that share a KV head each fetch and transpose its keys, so its group is split only if threads would be idle.
std::vector<Task> divide(const Shape& shape, const Visibility& visibility, int threads) {
  const int runs = visibility.runs.size();
  const int most_heads =
      threads == 1 ? shape.heads : std::clamp(shape.heads * runs / threads / (runs > 1 ? 4 : 1), 1, shape.heads);
  std::vector<Task> tasks = tasks_of_size(shape, visibility, most_heads, shape.group);
  const int parts = std::min<int>(shape.group, threads / tasks.size());
  return parts > 1 ? tasks_of_size(shape, visibility, most_heads, ceil_div(shape.group, parts)) : tasks;
}

}  // namespace

void Attention::begin_graph() {
  masks_.clear();
  written_cells_.clear();
}

const std::optional<Visibility>& Attention::visibility(const Tensor& node) {
  const auto [entry, is_new] = masks_.try_emplace({node.src[3], node.src[5]});
  if (is_new) {
    const Tensor *cache = node.src[1]->owner(), *cells = written_cells_[cache];
    if (is_input(cells) && cells->type == ggml::Type::kI64) ages_[cache].note_writes(*cells);
    const auto ages = ages_.find(cache);
    entry->second = ages == ages_.end() ? read_mask(node, {}) : read_mask(node, ages->second);
  }
  return entry->second;
}

bool Attention::add(Schedule& schedule, const Tensor& node) {
  if (!supports(node)) return false;
  const std::optional<Visibility>& seen = visibility(node);
  if (!seen) return false;
  std::vector<Task> tasks = divide(Shape(node), *seen, schedule.threads());
  size_t floats = 0;
  double multiply_adds = 0;
  for (const Task task : tasks) {
    const Pass pass(node, *seen, task);
    floats = std::max(floats, pass.scratch_floats());
    multiply_adds += pass.multiply_adds();
  }
  scratch_.resize(schedule.threads());
  for (Scratch<float>& own : scratch_) own.reserve(floats);
  const int count = tasks.size();
  // Floats are multiplied about four times as slowly as the bytes that a stage is measured in.
  schedule.add_stage(count, 4 * multiply_adds, [this, &node, &seen, tasks = std::move(tasks)](int number, int thread) {
    Pass(node, *seen, tasks[number]).run(scratch_[thread].data());
  });
  return true;
}

}  // namespace nightmill
