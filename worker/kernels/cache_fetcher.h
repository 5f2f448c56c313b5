// Asks for the keys and then the values that a task of attention will read, a cache line at a time.
//
// Writing waits on memory. So the requests go in the order of their addresses, and are spread over all the arithmetic:
// in bursts they would stall it, and leave the memory idle in between.
#pragma once

#include <algorithm>
#include <span>

#include "ggml_interface.h"
#include "vectors.h"

namespace nightmill {

class CacheFetcher {
 public:
  // The same heads of some cells, in the keys and in the values.
  struct Route {
    const ggml::Tensor *keys, *values;
    std::span<const int32_t> cells;
    int first_head, heads;
  };

  // It begins after the first cells of the keys, which are wanted at once.
  CacheFetcher(const Route& route, size_t skipped_cells) : route_(&route), next_cell_(skipped_cells) {}

  // Lets it go on by as much as is about to be read, so that it keeps its lead.
  void allow(size_t bytes) { lines_left_ += bytes / kCacheLine; }

  template <int kLines>
  ALWAYS_INLINE void advance() {
    if (lines_left_ <= 0) return;
    if (address_ >= end_) open_next_cell();
    UNROLL for (int line = 0; line < kLines; line++)
        prefetch(reinterpret_cast<const void*>(address_ + line * kCacheLine));
    address_ += kLines * kCacheLine;
    lines_left_ -= kLines;
  }

 private:
  ALWAYS_INLINE void open_next_cell() {
    const size_t count = route_->cells.size(), number = std::min(next_cell_++, 2 * count - 1);
    const ggml::Tensor& cache = number < count ? *route_->keys : *route_->values;
    address_ = reinterpret_cast<uintptr_t>(
        cache.row<Half>(route_->cells[number < count ? number : number - count], route_->first_head));
    end_ = address_ + (route_->heads - 1) * cache.nb[2] + cache.ne[0] * sizeof(Half);
  }

  const Route* route_;
  size_t next_cell_;
  uintptr_t address_ = 0, end_ = 0;
  int lines_left_ = 0;
};

}  // namespace nightmill
