// The packed layout of weights, and how each type's numbers are read from it.
//
// A panel is 16 rows of a matrix. Packing interleaves their blocks four bytes at a time, so one load gives four weights
// of as many rows as a vector has lanes, and no sum ever crosses lanes. A block's odd bytes, which hold a scale, come
// after its words. Nothing is added or re-encoded, so a packed matrix is as large as a plain one. Rows after the last
// whole panel stay as they are.
//
// A change to this layout needs a new FORMAT in worker/engine/packing.py.
#pragma once

#include "ggml_interface.h"
#include "vectors.h"

namespace nightmill {

constexpr int kPanelRows = 16;

// One vector's rows of one packed block.
struct Lanes {
  const uint8_t* block;
  int first_row;

  ALWAYS_INLINE Words word(size_t number) const { return load<Words>(block + 4 * kPanelRows * number + 4 * first_row); }
  ALWAYS_INLINE const uint8_t* odd_bytes(int words, int bytes_per_row) const {
    return block + 4 * words * kPanelRows + bytes_per_row * first_row;
  }
  ALWAYS_INLINE Floats odd_half(int words) const {
    Half halves[kLanes];
    std::memcpy(halves, odd_bytes(words, sizeof(Half)), sizeof halves);
    return load_floats(halves);
  }
};

constexpr uint32_t kLowNibbles = 0x0f0f0f0f;

// Each type gives:
//   kValues, kBytes     the weights and bytes of a plain block
//   kWords, kFirstWord  its whole words, and the byte at which they begin
//   kGroup              how many weights share a scale
//   kZero               what `quants` gives for a weight of zero
//   quants(group, step) four weights of each row, as unsigned bytes
//   four_scales(number) those of four groups, as signed bytes, if a block has several
//   kPeriod             how many groups to unroll for most shifts in `quants` to be constants

// Q4_K and Q5_K: a weight is unit × scale × quant − minimum_unit × minimum.
struct WithMinimums {
  static constexpr int kValues = 256, kGroup = 32, kZero = 0, kFirstWord = 0;
  static constexpr bool kHasMinimums = true;

  static ALWAYS_INLINE Floats unit(Lanes lanes) { return from_low_halves(lanes.word(0)); }
  static ALWAYS_INLINE Floats minimum_unit(Lanes lanes) { return from_low_halves(lanes.word(0) >> 16); }

  // Scales and minimums have six bits each. Those of groups 4 to 7 are split between two words.
  static ALWAYS_INLINE Words four_numbers(Lanes lanes, int which, int half) {
    const Words first = lanes.word(1 + which);
    return half ? (lanes.word(3) >> 4 * which & kLowNibbles) | (first >> 2 & 0x30303030) : first & 0x3f3f3f3f;
  }
  static ALWAYS_INLINE Words four_scales(Lanes lanes, int number) { return four_numbers(lanes, 0, number); }
  // The minimums of two groups, in 16 bits each.
  static ALWAYS_INLINE Words minimum_pair(Lanes lanes, int pair) {
    return pick_bytes(four_numbers(lanes, 1, pair / 2), pair % 2 * 2, kNoByte, pair % 2 * 2 + 1, kNoByte);
  }
};

struct Q4K : WithMinimums {
  static constexpr int kBytes = 144, kWords = 36, kLargestQuant = 15, kPeriod = 2;
  static constexpr auto dequantize = ggml::dequantize_row_q4_K;

  static ALWAYS_INLINE Words quants(Lanes lanes, size_t group, int step) {
    return lanes.word(4 + group / 2 * 8 + step) >> group % 2 * 4 & kLowNibbles;
  }
};

struct Q5K : WithMinimums {
  static constexpr int kBytes = 176, kWords = 44, kLargestQuant = 31, kPeriod = 2;
  static constexpr auto dequantize = ggml::dequantize_row_q5_K;

  static ALWAYS_INLINE Words quants(Lanes lanes, size_t group, int step) {
    const Words low = lanes.word(12 + group / 2 * 8 + step) >> group % 2 * 4 & kLowNibbles;
    return low | (lanes.word(4 + step) >> group & 0x01010101) << 4;
  }
};

// A weight is unit × scale × (quant − 32).
struct Q6K {
  static constexpr int kValues = 256, kBytes = 210, kWords = 52, kFirstWord = 0, kGroup = 16, kZero = 32;
  static constexpr int kLargestQuant = 63, kPeriod = 4;
  static constexpr bool kHasMinimums = false;
  static constexpr auto dequantize = ggml::dequantize_row_q6_K;

  static ALWAYS_INLINE Floats unit(Lanes lanes) { return lanes.odd_half(kWords); }
  static ALWAYS_INLINE Words four_scales(Lanes lanes, int number) { return lanes.word(48 + number); }
  static ALWAYS_INLINE Words quants(Lanes lanes, size_t group, int step) {
    const size_t half = group / 8, quarter = group / 2 % 4;
    const Words low = lanes.word(half * 16 + group % 4 * 4 + step) >> quarter / 2 * 4 & kLowNibbles;
    const Words high = lanes.word(32 + half * 8 + group % 2 * 4 + step);
    return low | (high >> quarter / 2 * 4 << (4 - group / 2 % 2 * 2) & 0x30303030);
  }
};

// Q8_0 and MXFP4: a weight is unit × (quant − kZero).
struct SmallBlocks {
  static constexpr int kValues = 32, kGroup = 32;
  static constexpr bool kHasMinimums = false;
};

struct Q8 : SmallBlocks {
  static constexpr int kBytes = 34, kWords = 8, kFirstWord = 2, kZero = 128;
  static constexpr auto dequantize = ggml::dequantize_row_q8_0;

  static ALWAYS_INLINE Floats unit(Lanes lanes) { return lanes.odd_half(kWords); }
  static ALWAYS_INLINE Words signed_quants(Lanes lanes, int step) { return lanes.word(step); }
  static ALWAYS_INLINE Words quants(Lanes lanes, int, int step) { return lanes.word(step) ^ 0x80808080; }
};

struct Mxfp4 : SmallBlocks {
  static constexpr int kBytes = 17, kWords = 4, kFirstWord = 1, kZero = 12;
  static constexpr auto dequantize = ggml::dequantize_row_mxfp4;

  // Half of the block's power of two, as the quants are twice the 4-bit floats. A unit under 2^-126 counts as zero.
  static ALWAYS_INLINE Floats unit(Lanes lanes) {
    return max(splat(0), (Floats)((widen_bytes(lanes.odd_bytes(kWords, 1)) - 1) << 23));
  }
  static ALWAYS_INLINE Words quants(Lanes lanes, int, int step) {
    // 12 + {0, 1, 2, 3, 4, 6, 8, 12}, then 12 − the same.
    constexpr Words doubled = repeat(0x0f0e0d0c, 0x18141210, 0x090a0b0c, 0x00040608);
    return look_up_bytes(doubled, lanes.word(step % 4) >> step / 4 * 4 & kLowNibbles);
  }
};

// Calls `use` with a value of the type's format. False if it has none.
template <class Use>
bool with_format(ggml::Type type, Use use) {
  switch (type) {
    case ggml::Type::kQ4_K:
      return use(Q4K{}), true;
    case ggml::Type::kQ5_K:
      return use(Q5K{}), true;
    case ggml::Type::kQ6_K:
      return use(Q6K{}), true;
    case ggml::Type::kQ8_0:
      return use(Q8{}), true;
    case ggml::Type::kMxfp4:
      return use(Mxfp4{}), true;
    default:
      return false;
  }
}

// How many weights a block has; 0 for a type that is not ours.
inline int block_values(ggml::Type type) {
  int values = 0;
  with_format(type, [&](auto format) { values = format.kValues; });
  return values;
}

// Calls `move(offset in the plain block, offset in the packed one, bytes)` for each piece of a row's block.
template <class Format, class Move>
ALWAYS_INLINE void for_each_piece(int row, Move move) {
  constexpr int kOddBytes = Format::kBytes - 4 * Format::kWords;
  for (int word = 0; word < Format::kWords; word++)
    move(Format::kFirstWord + 4 * word, 4 * (word * kPanelRows + row), 4);
  move(Format::kFirstWord ? 0 : 4 * Format::kWords, 4 * Format::kWords * kPanelRows + kOddBytes * row, kOddBytes);
}

// Interleaves `blocks` blocks of up to 16 plain rows.
template <class Format>
void pack_panel(const uint8_t* plain, size_t row_bytes, int rows, int blocks, uint8_t* panel) {
  for (int block = 0; block < blocks; block++) {
    for (int row = 0; row < rows; row++) {
      const uint8_t* from = plain + row * row_bytes + block * Format::kBytes;
      uint8_t* to = panel + block * kPanelRows * Format::kBytes;
      for_each_piece<Format>(row,
                             [=](int at, int packed_at, int bytes) { std::memcpy(to + packed_at, from + at, bytes); });
    }
  }
}

}  // namespace nightmill
