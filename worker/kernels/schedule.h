// The work of one graph, in order: ggml's own nodes, and our stages as custom nodes between them.
//
// ggml runs it all on its own threads. It waits for them, and asks whether to stop, after each node.
#pragma once

#include <atomic>
#include <deque>
#include <functional>
#include <memory>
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

  void leave_to_ggml(ggml::Tensor* node) { entries_.push_back({node, nullptr}); }
  // Tasks 0 to `count` − 1, each taken by whichever thread is free. All end before the next stage begins.
  void add_stage(int count, double multiply_adds, Task task);
  // A stage that calls `work(row)` for each row, a few at a time.
  template <class Work>
  void add_rows(int64_t rows, int64_t columns, Work work);

  // Builds the graph and has `backend` compute it.
  ggml::Status run(ggml::Backend* backend);

 private:
  struct alignas(64) Slice {
    std::atomic<int> next;
    int end, threads;
    const Task* task;
  };
  struct Entry {
    ggml::Tensor* node;
    Slice* slice;
  };
  static void run_slice(ggml::Tensor*, int thread, int, void* slice);

  int threads_;
  std::vector<Entry> entries_;
  std::deque<Task> tasks_;
  std::deque<Slice> slices_;
};

template <class Work>
void Schedule::add_rows(int64_t rows, int64_t columns, Work work) {
  const int64_t each = std::max<int64_t>(1, 8192 / columns);
  add_stage((rows + each - 1) / each, static_cast<double>(rows) * columns, [=](int number, int) {
    for (int64_t row = number * each; row < std::min(rows, (number + 1) * each); row++) work(row);
  });
}

}  // namespace nightmill
