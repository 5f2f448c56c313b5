#include "schedule.h"

#include <algorithm>

namespace nightmill {
namespace {

// About a tenth of a second on a slow core. A longer stage becomes several nodes, so that a pause need not wait for it.
constexpr double kMostMultiplyAddsPerThread = 3e9;

}  // namespace

void Schedule::add_stage(int count, double multiply_adds, Task task) {
  tasks_.push_back(std::move(task));
  // Each slice ends with threads waiting for the last task, so it should have several for each of them.
  const int64_t slices = std::clamp<int64_t>(1 + multiply_adds / (kMostMultiplyAddsPerThread * threads_), 1,
                                             std::max(1, count / (2 * threads_)));
  for (int64_t number = 0; number < slices; number++) {
    Slice& slice = slices_.emplace_back();
    slice.next = count * number / slices;
    slice.end = count * (number + 1) / slices;
    slice.threads = threads_;
    slice.task = &tasks_.back();
    entries_.push_back({nullptr, &slice});
  }
}

void Schedule::run_slice(ggml::Tensor*, int thread, int, void* user_data) {
  Slice& slice = *static_cast<Slice*>(user_data);
  if (thread >= slice.threads) return;  // it has no scratch memory
  for (int number; (number = slice.next.fetch_add(1, std::memory_order_relaxed)) < slice.end;)
    (*slice.task)(number, thread);
}

ggml::Status Schedule::run(ggml::Backend* backend) {
  if (entries_.empty()) return ggml::Status::kSuccess;
  const size_t bytes =
      slices_.size() * ggml::ggml_tensor_overhead() + ggml::ggml_graph_overhead_custom(entries_.size(), false);
  const std::unique_ptr<ggml::Context, void (*)(ggml::Context*)> context(ggml::ggml_init({bytes, nullptr, true}),
                                                                         ggml::ggml_free);
  ggml::Graph* graph = ggml::ggml_new_graph_custom(context.get(), entries_.size(), false);
  for (auto [node, slice] : entries_) {
    if (slice) {
      node = ggml::ggml_custom_4d(context.get(), ggml::Type::kF32, 1, 1, 1, 1, nullptr, 0, run_slice, ggml::kAllThreads,
                                  slice);
      node->flags |= ggml::kComputeFlag;
    }
    ggml::ggml_graph_add_node(graph, node);
  }
  return backend->graph_compute(backend, graph);
}

}  // namespace nightmill
