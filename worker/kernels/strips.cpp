#include "strips.h"

#include <algorithm>
#include <array>
#include <utility>
#include <vector>

#ifdef NIGHTMILL_VNNI
#include "tile_vnni.h"
#else
#include "tile_16bit.h"
#endif

namespace nightmill {
namespace {

// A strip is taken this many columns at a time, so that their bytes stay in the first cache beside the tokens.
constexpr int kChunkColumns = 16384 / kStripRows;

// Storing the unpacked bytes pays only if several tiles read them. Fewer tiles unpack in registers.
constexpr int kFewestTilesToUnpack = 3;

// Asks for a strip's memory a little at a time: all at once, the requests would queue and stall the arithmetic.
class Prefetcher {
 public:
  Prefetcher(Strip strip, int calls)
      : address_(reinterpret_cast<uintptr_t>(strip.weights->row<char>(strip.first_row, strip.expert))),
        step_(ceil_div(kStripRows * strip.weights->nb[1], calls)) {}

  // `kLines` must cover a step. Asking twice for a line costs less than a branch that avoids it.
  template <int kLines>
  ALWAYS_INLINE void advance() {
    UNROLL for (int line = 0; line < kLines; line++)
        prefetch(reinterpret_cast<const void*>(address_ + line * kCacheLine));
    address_ += step_;
  }

 private:
  uintptr_t address_, step_;
};

// Some columns of a strip, ready to multiply.
template <class Format>
struct Chunk {
  static constexpr int kBlocks = kChunkColumns / Format::kValues, kBlockBytes = kPanelRows * Format::kBytes;
  static constexpr int kGroups = Format::kValues / Format::kGroup, kSteps = Format::kGroup / 4;

  int first_column, blocks;
  Lanes sides[2];
  Scales<Format> scales[kBlocks][2];
  Words unpacked[kBlocks][kGroups][kSteps][2];
  uint8_t last_panel[kBlocks * kBlockBytes];

  ALWAYS_INLINE Lanes lanes(int block, int side) const {
    return {sides[side].block + block * kBlockBytes, kLanes < kPanelRows ? side * kLanes : 0};
  }

  void open(Strip strip, int column) {
    first_column = column;
    blocks = std::min<int>(kBlocks, (strip.weights->ne[0] - column) / Format::kValues);
    sides[0].block = find_panel(strip, strip.first_row);
    // A second panel that is past the matrix gives sums that nobody reads.
    const bool has_two_panels = kLanes == kPanelRows && strip.first_row + kPanelRows < strip.weights->ne[1];
    sides[1].block = has_two_panels ? find_panel(strip, strip.first_row + kPanelRows) : sides[0].block;
    for (int block = 0; block < blocks; block++) {
      UNROLL for (int side = 0; side < 2; side++) scales[block][side].read(lanes(block, side));
    }
  }

  void unpack() {
    for (int block = 0; block < blocks; block++) {
      const Lanes both[2] = {lanes(block, 0), lanes(block, 1)};
      UNROLL for (int group = 0; group < kGroups; group++) {
        DO_NOT_UNROLL for (int step = 0; step < kSteps; step++) {
          UNROLL for (int side = 0; side < 2; side++) {
            unpacked[block][group][step][side] = tile_quants<Format>(both[side], group, step);
          }
        }
      }
    }
  }

 private:
  const uint8_t* find_panel(Strip strip, int row) {
    const uint8_t* rows = strip.weights->row<uint8_t>(row, strip.expert);
    const int first_block = first_column / Format::kValues, rows_left = strip.weights->ne[1] - row;
    if (rows_left >= kPanelRows) return rows + first_block * kBlockBytes;
    std::memset(last_panel, 0, sizeof last_panel);
    pack_panel<Format>(rows + first_block * Format::kBytes, strip.weights->nb[1], rows_left, blocks, last_panel);
    return last_panel;
  }
};

template <class Format, int kTokens, bool kIsUnpacked>
void multiply_tile(const Chunk<Format>& chunk, const Activations* const* tokens, StripSums* sums, Prefetcher& shared) {
  Prefetcher prefetcher = shared;  // a copy can live in registers
  constexpr int kLines = ceil_div(kStripRows * Format::kBytes * 32 / Format::kValues,
                                  kCacheLine * (kIsUnpacked ? kFewestTilesToUnpack : 1));
  // Large blocks need every register for sums of their own, and add to the totals seldom.
  constexpr bool kIsLarge = Format::kValues == kActivationValues;
  StripSums in_registers[kTokens];
  StripSums* const totals = kIsLarge ? sums : in_registers;
  UNROLL for (int token = 0; token < kTokens; token++) {
    UNROLL for (int side = 0; side < 2; side++) totals[token][side] = chunk.first_column ? sums[token][side] : Floats{};
  }
  DO_NOT_UNROLL for (int block = 0; block < chunk.blocks; block++) {
    const unsigned column = chunk.first_column + block * Format::kValues;
    const Activations* inputs[kTokens];
    UNROLL for (int token = 0; token < kTokens; token++) inputs[token] = tokens[token] + column / kActivationValues;
    const auto quants = [&](size_t group, int step, int side) __attribute__((always_inline)) {
      return kIsUnpacked ? chunk.unpacked[block][group][step][side]
                         : tile_quants<Format>(chunk.lanes(block, side), group, step);
    };
    if constexpr (kIsLarge) {
      add_large_block<Format, kIsUnpacked ? 32 / Format::kGroup : Format::kPeriod>(
          quants, chunk.scales[block], inputs, totals, [&] { prefetcher.advance<kLines>(); });
    } else {
      prefetcher.advance<kLines>();
      add_small_block<Format>(quants, chunk.scales[block], inputs, column % kActivationValues / Format::kValues,
                              totals);
    }
  }
  UNROLL for (int token = 0; token < kTokens; token++) {
    UNROLL for (int side = 0; side < 2; side++) sums[token][side] = totals[token][side];
  }
  shared = prefetcher;
}

// Element n takes n + 1 tokens.
template <class Format, size_t... kFewer>
constexpr auto packed_tiles(std::index_sequence<kFewer...>) {
  return std::array{multiply_tile<Format, kFewer + 1, false>...};
}

template <class Format>
void multiply(Strip strip, Strip next, const Activations* const* inputs, int tokens, StripSums* sums) {
  constexpr auto kPackedTiles = packed_tiles<Format>(std::make_index_sequence<kTileTokens>());
  const int columns = strip.weights->ne[0];
  const bool unpacks = tokens >= kFewestTilesToUnpack * kTileTokens;
  Prefetcher prefetcher(next.weights ? next : strip, ceil_div(tokens, kTileTokens) * columns / 32);
  Chunk<Format> chunk;
  for (int column = 0; column < columns; column += kChunkColumns) {
    chunk.open(strip, column);
    if (unpacks) chunk.unpack();
    for (int first = 0; first < tokens; first += kTileTokens) {
      const int count = std::min(kTileTokens, tokens - first);
      const auto tile =
          unpacks && count == kTileTokens ? multiply_tile<Format, kTileTokens, true> : kPackedTiles[count - 1];
      tile(chunk, inputs + first, sums + first, prefetcher);
    }
  }
}

}  // namespace

void multiply_strip(Strip strip, Strip next, const Activations* const* inputs, int tokens, StripSums* sums) {
  with_format(strip.weights->type, [&](auto format) { multiply<decltype(format)>(strip, next, inputs, tokens, sums); });
}

bool pack_matrix(ggml::Type type, uint8_t* data, int64_t columns, int64_t rows) {
  return with_format(type, [&](auto format) {
    const int blocks = columns / format.kValues;
    const size_t row_bytes = blocks * format.kBytes;
    std::vector<uint8_t> plain(kPanelRows * row_bytes);
    for (int64_t row = 0; row + kPanelRows <= rows; row += kPanelRows) {
      std::memcpy(plain.data(), data + row * row_bytes, plain.size());
      pack_panel<decltype(format)>(plain.data(), row_bytes, kPanelRows, blocks, data + row * row_bytes);
    }
  });
}

void dequantize_packed_row(const ggml::Tensor& weights, int64_t row, float* values) {
  with_format(weights.type, [&](auto format) {
    using Format = decltype(format);
    const int64_t first_row = row - row % kPanelRows;
    if (first_row + kPanelRows > weights.ne[1])
      return Format::dequantize(weights.row<uint8_t>(row), values, weights.ne[0]);
    for (int block = 0; block < weights.ne[0] / Format::kValues; block++) {
      const uint8_t* from = weights.row<uint8_t>(first_row) + block * kPanelRows * Format::kBytes;
      alignas(4) uint8_t plain[Format::kBytes];
      for_each_piece<Format>(row % kPanelRows, [&](int at, int packed_at, int bytes) {
        std::memcpy(plain + at, from + packed_at, bytes);
      });
      Format::dequantize(plain, values + block * Format::kValues, Format::kValues);
    }
  });
}

}  // namespace nightmill
