// The work of one graph, in order: ggml's own nodes, and our stages as custom nodes between them.
//
// ggml runs it all on its own threads. After each node it waits for them all, and asks Python whether to stop. That
// takes as long as a short stage does, so neighbouring stages share a node and wait only for each other's tasks.
#pragma once

#include <algorithm>
#include <atomic>
#include <deque>
#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "ggml_interface.h"

namespace nightmill {

// Memory that is kept from graph to graph. Growing moves it, so a stage asks for `data()` only as it runs.
template <class T>
class Scratch {
 public:
  void reserve(size_t count) {
    if (count <= size_) return;
    items_.reset();
    size_ = 0;
    items_.reset(new (std::align_val_t{64}) T[count]);
    size_ = count;
  }
  T* data() const { return items_.get(); }

 private:
  struct Release {
    void operator()(T* items) const { operator delete[](items, std::align_val_t{64}); }
  };
  std::unique_ptr<T[], Release> items_;
  size_t size_ = 0;
};

class Schedule {
 public:
  using Task = std::function<void(int number, int thread)>;

  explicit Schedule(int threads) : threads_(threads) {}
  int threads() const { return threads_; }

  void leave_to_ggml(ggml::Tensor* node) { entries_.push_back({node, {}, 0, threads_}); }
  // Tasks 0 to `count` − 1, each taken by whichever thread is free. All end before the next stage begins.
  void add_stage(int count, double multiply_adds, Task task);
  // For light work on rows: enough for each thread to have some, but never so few that taking them costs more.
  int64_t rows_per_task(int64_t rows, int64_t columns) const {
    return std::max<int64_t>(1, std::clamp<int64_t>(rows * columns / threads_, 1024, 8192) / columns);
  }
  // A stage that calls `work(row)` for each row, a few at a time.
  template <class Work>
  void add_rows(int64_t rows, int64_t columns, Work work);

  // Builds the graph and has `backend` compute it.
  ggml::Status run(ggml::Backend* backend);

  // Is told how long each task took. `pieces` is how many threads could have shared it: those of ggml's nodes can.
  using OnTime = void (*)(int stage, double seconds, int64_t pieces);
  // Computes it on the calling thread, one task at a time, for a benchmark to simulate any number of threads.
  ggml::Status run_timed(ggml::Backend* backend, OnTime on_time);

 private:
  // Some tasks of a stage.
  struct alignas(64) Slice {
    std::atomic<int> next, unfinished;
    int end;
    const Task* task;
  };
  // One node of the graph: ggml's own, or else slices that run one after another.
  struct Entry {
    ggml::Tensor* node;
    std::vector<Slice*> slices;
    double multiply_adds;
    int threads;
  };
  static void run_slices(ggml::Tensor*, int thread, int, void* entry);
  static ggml::Status compute(ggml::Backend* backend, std::span<Entry> entries);

  int threads_;
  std::vector<Entry> entries_;
  std::deque<Task> tasks_;
  std::deque<Slice> slices_;
};

template <class Work>
void Schedule::add_rows(int64_t rows, int64_t columns, Work work) {
  const int64_t each = rows_per_task(rows, columns);
  add_stage((rows + each - 1) / each, static_cast<double>(rows) * columns, [=](int number, int) {
    for (int64_t row = number * each; row < std::min(rows, (number + 1) * each); row++) work(row);
  });
}

}  // namespace nightmill
