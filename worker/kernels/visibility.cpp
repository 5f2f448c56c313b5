#include "visibility.h"

#include <algorithm>

#include "vectors.h"

namespace nightmill {
namespace {

constexpr Half kHidden = 0xfc00, kMinusZero = 0x8000;

struct Column {
  int32_t number, cell;
};

// The columns of a slice's mask, oldest cell first.
std::vector<Column> sorted_columns(const ggml::Tensor& attention, int slice, const CellAges& ages) {
  const ggml::Tensor* lists = attention.src[5];
  std::vector<Column> columns;
  const int count = lists ? lists->ne[0] : attention.src[1]->ne[1];
  columns.reserve(count);
  for (int number = 0; number < count; number++) {
    const int32_t cell = lists ? lists->row<int32_t>(slice)[number] : number;
    if (cell >= 0) columns.push_back({number, cell});
  }
  std::stable_sort(columns.begin(), columns.end(),
                   [&](Column a, Column b) { return ages.written_at(a.cell) < ages.written_at(b.cell); });
  return columns;
}

// Where `seen` begins in the last run's list, if it starts and ends no earlier than the last token's span; or −1.
int place_in_run(const Visibility& found, const int32_t* seen, int count) {
  const Visibility::Span last = found.spans.back();
  const auto end = found.cells.begin() + last.end, first = std::find(found.cells.begin() + last.first, end, seen[0]);
  const bool continues = first != end && end - first <= count && std::equal(first, end, seen);
  return continues ? first - found.cells.begin() : -1;
}

void add_token(Visibility& found, const int32_t* seen, int count, bool may_continue) {
  const int token = found.spans.size(), known = found.cells.size();
  int first = may_continue && count ? place_in_run(found, seen, count) : -1;
  if (first < 0) {
    first = known;
    found.runs.push_back({token, token});
  }
  found.cells.insert(found.cells.end(), seen + (known - first), seen + count);
  found.spans.push_back({first, first + count});
  found.runs.back().end_token++;
}

}  // namespace

void CellAges::note_writes(const ggml::Tensor& cells) {
  for (int64_t number = 0; number < cells.ne[0]; number++) {
    const size_t cell = cells.row<int64_t>(0)[number];
    if (cell >= written_at_.size()) written_at_.resize(cell + 1);
    written_at_[cell] = ++clock_;
  }
}

std::optional<Visibility> read_mask(const ggml::Tensor& attention, const CellAges& ages) {
  const ggml::Tensor &queries = *attention.src[0], &mask = *attention.src[3];
  Visibility found;
  std::vector<int32_t> seen;
  for (int slice = 0; slice < queries.ne[3]; slice++) {
    const std::vector<Column> columns = sorted_columns(attention, slice, ages);
    seen.resize(columns.size());
    for (int token = 0; token < queries.ne[1]; token++) {
      const Half* row = mask.row<Half>(token, 0, slice % mask.ne[3]);
      int count = 0;
      for (const Column column : columns) {
        const Half added = row[column.number];
        if (added == kHidden) continue;
        if (added & ~kMinusZero) return std::nullopt;
        seen[count++] = column.cell;
      }
      add_token(found, seen.data(), count, token > 0);
    }
  }
  return found;
}

}  // namespace nightmill
