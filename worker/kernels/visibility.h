// Which cells of the KV cache each token attends to, worked out from the mask once for all layers.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "ggml_interface.h"

namespace nightmill {

// When each cell of a cache was last written. Cells are reused wherever there is room, which depends on the other
// documents. Taken in the order of writing, a token's cells give the same sums wherever they lie.
class CellAges {
 public:
  void note_writes(const ggml::Tensor& cells);
  uint64_t written_at(size_t cell) const { return cell < written_at_.size() ? written_at_[cell] : 0; }

 private:
  std::vector<uint64_t> written_at_;
  uint64_t clock_ = 0;
};

struct Visibility {
  // A token sees cells[first] to cells[end − 1].
  struct Span {
    int first, end;
  };
  // Neighbouring tokens whose spans move forward along one list of cells, as those of one text do.
  struct Run {
    int first_token, end_token;
  };
  std::vector<int32_t> cells;
  std::vector<Span> spans;  // by token, counted through all slices
  std::vector<Run> runs;
};

// Reads the mask of a FLASH_ATTN_EXT node. Returns nothing if it adds anything but 0 and −∞.
std::optional<Visibility> read_mask(const ggml::Tensor& attention, const CellAges& ages);

}  // namespace nightmill
