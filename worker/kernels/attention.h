// Attention over a KV cache of 16-bit floats.
//
// Reading and writing take the same path, and each sum is taken in the same order whatever the size of the batch.
#pragma once

#include <map>
#include <optional>
#include <vector>

#include "ggml_interface.h"
#include "schedule.h"
#include "visibility.h"

namespace nightmill {

class Attention {
 public:
  // Forgets the last graph's masks.
  void begin_graph();
  // Takes note of a SET_ROWS node, which may be filling a cache.
  void note_rows_set(const ggml::Tensor& node) { written_cells_[node.owner()] = node.src[1]; }
  // Schedules a FLASH_ATTN_EXT node. Returns false if it must be left to llama.cpp.
  bool add(Schedule& schedule, const ggml::Tensor& node);

 private:
  const std::optional<Visibility>& visibility(const ggml::Tensor& node);

  std::map<const ggml::Tensor*, CellAges> ages_;  // by the first cache that uses a mask
  std::map<const ggml::Tensor*, const ggml::Tensor*> written_cells_;
  std::map<std::pair<const ggml::Tensor*, const ggml::Tensor*>, std::optional<Visibility>> masks_;
  std::vector<Scratch<float>> scratch_;  // for each thread
};

}  // namespace nightmill
