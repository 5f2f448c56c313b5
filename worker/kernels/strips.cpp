#include "strips.h"

#include <algorithm>
#include <array>
#include <type_traits>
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

template <class Format>
constexpr bool kIsLarge = Format::kInputBlock == kActivationValues;

template <class Format>
struct SmallScales {
  Floats scales[Format::kValues / Format::kGroup];

  ALWAYS_INLINE void read(Lanes lanes) {
    UNROLL for (int group = 0; group < Format::kValues / Format::kGroup; group++) scales[group] =
        Format::scale(lanes, group);
  }
};

// Some blocks of the panel that begins at `row`. The last rows of a matrix are packed here, into `spare`.
template <class Format>
const uint8_t* find_panel(const ggml::Tensor& weights, int expert, int64_t row, int first_block, int blocks,
                          uint8_t* spare) {
  const uint8_t* rows = weights.row<uint8_t>(row, expert);
  const int64_t rows_left = weights.ne[1] - row;
  if (rows_left >= kPanelRows) return rows + first_block * kPanelRows * Format::kBytes;
  std::memset(spare, 0, blocks * kPanelRows * Format::kBytes);
  pack_panel<Format>(rows + first_block * Format::kBytes, weights.nb[1], rows_left, blocks, spare);
  return spare;
}

// Some columns of a strip, ready to multiply.
template <class Format>
struct Chunk {
  static constexpr int kBlocks = kChunkColumns / Format::kValues, kBlockBytes = kPanelRows * Format::kBytes;
  static constexpr int kGroups = Format::kValues / Format::kGroup, kSteps = Format::kGroup / 4;

  int first_column, blocks;
  Lanes sides[2];
  std::conditional_t<kIsLarge<Format>, LargeScales<Format>, SmallScales<Format>> scales[kBlocks][2];
  Words unpacked[kBlocks][kGroups][kSteps][2];
  uint8_t last_panel[kBlocks * kBlockBytes];

  ALWAYS_INLINE Lanes lanes(int block, int side) const {
    return {sides[side].block + block * kBlockBytes, kLanes < kPanelRows ? side * kLanes : 0};
  }

  void open(Strip strip, int column) {
    first_column = column;
    blocks = std::min<int>(kBlocks, (strip.weights->ne[0] - column) / Format::kValues);
    const auto panel = [&](int row) {
      return find_panel<Format>(*strip.weights, strip.expert, row, column / Format::kValues, blocks, last_panel);
    };
    sides[0].block = panel(strip.first_row);
    // A second panel that is past the matrix gives sums that nobody reads.
    const bool has_two_panels = kLanes == kPanelRows && strip.first_row + kPanelRows < strip.weights->ne[1];
    sides[1].block = has_two_panels ? panel(strip.first_row + kPanelRows) : sides[0].block;
    for (int block = 0; block < blocks; block++) {
      UNROLL for (int side = 0; side < 2; side++) scales[block][side].read(lanes(block, side));
    }
  }

  void unpack() {
    for (int block = 0; block < blocks; block++) {
      const Lanes both[2] = {lanes(block, 0), lanes(block, 1)};
      DO_NOT_UNROLL for (size_t first = 0; first < kGroups; first += Format::kPeriod) {
        UNROLL for (int side = 0; side < 2; side++) {
          // Storing only after reading lets the compiler load each word once.
          Words quants[Format::kPeriod * kSteps];
          UNROLL for (int at = 0; at < Format::kPeriod * kSteps; at++) quants[at] =
              Format::quants(both[side], first + at / kSteps, at % kSteps);
          UNROLL for (int at = 0; at < Format::kPeriod * kSteps; at++)
              unpacked[block][first + at / kSteps][at % kSteps][side] = quants[at];
        }
      }
    }
  }
};

// Each group has a unit of the inputs to itself, so its sums become floats at once.
template <class Format, int kTokens, class Quants, class Between>
ALWAYS_INLINE void add_small_block(const Quants& quants, const SmallScales<Format> (&scales)[2],
                                   const Activations* const (&inputs)[kTokens], size_t first_unit, Floats (*totals)[2],
                                   Between between) {
  DO_NOT_UNROLL for (size_t group = 0; group < Format::kValues / Format::kGroup; group++) {
    between();
    const size_t unit = first_unit + group;
    Words sums[kTokens][2];
    sum_group<Format>(quants, group, inputs, Format::kGroup * unit, Format::kZero == kWideZero ? 8 + unit : unit, sums);
    UNROLL for (int token = 0; token < kTokens; token++) {
      UNROLL for (int side = 0; side < 2; side++) {
        const Floats scale = scales[side].scales[group] * inputs[token]->units[unit];
        totals[token][side] = fma(to_floats(sums[token][side]), scale, totals[token][side]);
      }
    }
  }
}

template <class Format, int kTokens, bool kIsUnpacked>
void multiply_tile(const Chunk<Format>& chunk, const Operand* tokens, size_t offset, Prefetcher& shared) {
  Prefetcher prefetcher = shared;  // a copy can live in registers
  constexpr int kLines = ceil_div(kStripRows * Format::kBytes * 32 / Format::kValues,
                                  kCacheLine * (kIsUnpacked ? kFewestTilesToUnpack : 1));
  const auto fetch_ahead = [&]() __attribute__((always_inline)) { prefetcher.advance<kLines>(); };
  // Large blocks need every register for sums of their own, and add to the totals seldom.
  constexpr bool kSpills = kIsLarge<Format> || (kLanes == 8 && kTokens > 2);
  Floats totals[kTokens][2];
  UNROLL for (int token = 0; token < kTokens; token++) {
    UNROLL for (int side = 0; side < 2; side++) {
      const float* sums = tokens[token].sums + offset + side * kLanes;
      prefetch_near(sums);  // or the tile would wait to store them
      totals[token][side] = chunk.first_column ? load_floats(sums) : Floats{};
    }
  }
  DO_NOT_UNROLL for (int block = 0; block < chunk.blocks; block++) {
    if (kSpills) keep_in_memory(totals);
    const unsigned column = chunk.first_column + block * Format::kValues;
    const Activations* inputs[kTokens];
    UNROLL for (int token = 0; token < kTokens; token++) inputs[token] =
        tokens[token].inputs + column / kActivationValues;
    const auto quants = [&](size_t group, int step, int side) __attribute__((always_inline)) {
      return kIsUnpacked ? chunk.unpacked[block][group][step][side]
                         : Format::quants(chunk.lanes(block, side), group, step);
    };
    if constexpr (kIsLarge<Format>) {
      add_large_block<Format, kIsUnpacked ? 32 / Format::kGroup : Format::kPeriod>(quants, chunk.scales[block], inputs,
                                                                                   totals, fetch_ahead);
    } else {
      add_small_block<Format>(quants, chunk.scales[block], inputs, column % kActivationValues / Format::kGroup, totals,
                              fetch_ahead);
    }
  }
  UNROLL for (int token = 0; token < kTokens; token++) {
    UNROLL for (int side = 0; side < 2; side++) store(tokens[token].sums + offset + side * kLanes, totals[token][side]);
  }
  shared = prefetcher;
}

// Element n takes kTileTokens − n tokens.
template <class Format, bool kIsUnpacked, size_t... kFewer>
constexpr auto tiles_by_size(std::index_sequence<kFewer...>) {
  return std::array{multiply_tile<Format, kTileTokens - kFewer, kIsUnpacked>...};
}

// The tokens are shared out evenly, as a tile of one or two is slow. So tiles on unpacked weights have four or more.
template <class Format>
void multiply(Strip strip, Strip next, std::span<const Operand> tokens, size_t offset) {
  static constexpr auto kPacked = tiles_by_size<Format, false>(std::make_index_sequence<kTileTokens>());
  static constexpr auto kUnpacked = tiles_by_size<Format, true>(std::make_index_sequence<3>());
  const int columns = strip.weights->ne[0], tiles = ceil_div(tokens.size(), kTileTokens);
  const int smaller = tokens.size() / tiles, larger_tiles = tokens.size() % tiles;
  const bool unpacks = tiles >= kFewestTilesToUnpack;
  const auto* const by_size = unpacks ? kUnpacked.data() : kPacked.data();
  Prefetcher prefetcher(next.weights ? next : strip, tiles * columns / 32);
  Chunk<Format> chunk;
  for (int column = 0; column < columns; column += kChunkColumns) {
    chunk.open(strip, column);
    if (unpacks) chunk.unpack();
    for (int tile = 0, first = 0; tile < tiles; tile++) {
      const int count = smaller + (tile < larger_tiles);
      by_size[kTileTokens - count](chunk, &tokens[first], offset, prefetcher);
      first += count;
    }
  }
}

template <class Format>
void dequantize_block(Lanes lanes, int lane, float* values) {
  for (int group = 0; group < Format::kValues / Format::kGroup; group++) {
    const float scale = Format::scale(lanes, group)[lane];
    float minimum = 0;
    if constexpr (Format::kHasMinimums) minimum = Format::minimum(lanes, group)[lane];
    for (int step = 0; step < Format::kGroup / 4; step++) {
      const uint32_t four = Format::quants(lanes, group, step)[lane];
      UNROLL for (int byte = 0; byte < 4; byte++)* values++ =
          scale * (static_cast<int>(four >> 8 * byte & 255) - Format::kZero) - minimum;
    }
  }
}

}  // namespace

void multiply_strip(Strip strip, Strip next, std::span<const Operand> tokens, size_t offset) {
  with_format(strip.weights->type, [&](auto format) { multiply<decltype(format)>(strip, next, tokens, offset); });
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
    const int in_panel = row % kPanelRows;
    uint8_t spare[kPanelRows * Format::kBytes];
    for (int block = 0; block < weights.ne[0] / Format::kValues; block++) {
      const Lanes lanes{find_panel<Format>(weights, 0, row - in_panel, block, 1, spare), in_panel / kLanes * kLanes};
      dequantize_block<Format>(lanes, in_panel % kLanes, values + block * Format::kValues);
    }
  });
}

}  // namespace nightmill
