#include "schedule.h"

#include <algorithm>
#include <chrono>
#include <thread>

#include "vectors.h"

namespace nightmill {
namespace {

// About a tenth of a second on a slow core. A longer stage becomes several nodes, so that a pause need not wait for it.
constexpr double kMostMultiplyAddsPerThread = 3e9;
// A thread that has waited for this many pauses, some tens of microseconds, offers its core to the one that it waits
// for.
constexpr int kPatientPauses = 1000;

void wait_for_zero(const std::atomic<int>& count) {
  for (int pauses = 0; count.load(std::memory_order_acquire); pauses += pauses < kPatientPauses)
    pauses < kPatientPauses ? _mm_pause() : std::this_thread::yield();
}

template <class Work>
double seconds_of(Work work) {
  const auto start = std::chrono::steady_clock::now();
  work();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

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
    slice.unfinished = slice.end - slice.next;
    slice.task = &tasks_.back();
    const double work = multiply_adds / slices;
    if (entries_.empty() || entries_.back().node ||
        entries_.back().multiply_adds + work > kMostMultiplyAddsPerThread * threads_)
      entries_.push_back({nullptr, {}, 0, threads_});
    entries_.back().slices.push_back(&slice);
    entries_.back().multiply_adds += work;
  }
}

void Schedule::run_slices(ggml::Tensor*, int thread, int, void* user_data) {
  const Entry& entry = *static_cast<Entry*>(user_data);
  if (thread >= entry.threads) return;  // it has no scratch memory
  for (Slice* slice : entry.slices) {
    int finished = 0;
    for (int number; (number = slice->next.fetch_add(1, std::memory_order_relaxed)) < slice->end; finished++)
      (*slice->task)(number, thread);
    if (finished) slice->unfinished.fetch_sub(finished, std::memory_order_release);
    if (slice != entry.slices.back()) wait_for_zero(slice->unfinished);
  }
}

ggml::Status Schedule::compute(ggml::Backend* backend, std::span<Entry> entries) {
  if (entries.empty()) return ggml::Status::kSuccess;
  const size_t bytes =
      entries.size() * ggml::ggml_tensor_overhead() + ggml::ggml_graph_overhead_custom(entries.size(), false);
  const std::unique_ptr<ggml::Context, void (*)(ggml::Context*)> context(ggml::ggml_init({bytes, nullptr, true}),
                                                                         ggml::ggml_free);
  ggml::Graph* graph = ggml::ggml_new_graph_custom(context.get(), entries.size(), false);
  for (Entry& entry : entries) {
    ggml::Tensor* node = entry.node;
    if (!node) {
      node = ggml::ggml_custom_4d(context.get(), ggml::Type::kF32, 1, 1, 1, 1, nullptr, 0, run_slices,
                                  ggml::kAllThreads, &entry);
      node->flags |= ggml::kComputeFlag;
    }
    ggml::ggml_graph_add_node(graph, node);
  }
  return backend->graph_compute(backend, graph);
}

ggml::Status Schedule::run(ggml::Backend* backend) { return compute(backend, entries_); }

ggml::Status Schedule::run_timed(ggml::Backend* backend, OnTime on_time) {
  ggml::Status status = ggml::Status::kSuccess;
  int stage = 0;
  for (Entry& entry : entries_) {
    if (entry.node) {
      const int64_t rows = entry.node->op == ggml::Op::kSetRows ? entry.node->src[0]->rows() : entry.node->rows();
      on_time(stage++, seconds_of([&] { status = compute(backend, {&entry, 1}); }), rows);
      if (status != ggml::Status::kSuccess) break;
    }
    for (const Slice* slice : entry.slices) {
      for (int number = slice->next; number < slice->end; number++)
        on_time(stage, seconds_of([&] { (*slice->task)(number, 0); }), 1);
      stage++;
    }
  }
  return status;
}

}  // namespace nightmill
