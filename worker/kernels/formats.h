// The packed layout of weights, and how each type's numbers are read from it.
//
// A panel is 16 rows of a matrix. Packing interleaves their blocks four bytes at a time, so one load gives four weights
// of as many rows as a vector has lanes, and no sum ever crosses lanes. A block's odd bytes, which hold a scale, come
// after its words. Some types have their bits moved within a block, but none is added or lost, so a packed matrix is as
// large as a plain one. Rows after the last whole panel stay as they are.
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

ALWAYS_INLINE Floats signed_byte_as_floats(Words words, int byte) {
  return to_floats((Words)((Ints)(words << (24 - 8 * byte)) >> 24));
}

// Each type gives:
//   kValues, kBytes     the weights and bytes of a plain block
//   kWords, kFirstWord  its whole words, and the byte at which they begin
//   kGroup              how many weights share a scale
//   kInputBlock         how many inputs share a unit when they are rounded to 8 bits for it
//   kZero               what `quants` gives for a weight of zero
//   quants(group, step) four weights of each row, as unsigned bytes
//   scale(group)        what a quant of the group is worth
//   kPeriod             how many groups to unroll for most shifts in `quants` to be constants
//   rearrange(block)    moves the bits of a plain block to where `quants` finds them in fewer operations
struct AnyFormat {
  static constexpr int kPeriod = 1;
  static constexpr bool kHasMinimums = false;

  static ALWAYS_INLINE void rearrange(uint8_t*) {}
};

// Q4_K and Q5_K: a weight is unit × scale × quant − minimum_unit × minimum.
struct WithMinimums : AnyFormat {
  static constexpr int kValues = 256, kInputBlock = 256, kGroup = 32, kZero = 0, kFirstWord = 0;
  static constexpr bool kHasMinimums = true;

  static ALWAYS_INLINE Floats unit(Lanes lanes) { return from_low_halves(lanes.word(0)); }
  static ALWAYS_INLINE Floats minimum_unit(Lanes lanes) { return from_low_halves(lanes.word(0) >> 16); }

  // Scales and minimums have six bits each. Those of groups 4 to 7 are split between two words.
  static ALWAYS_INLINE Words four_numbers(Lanes lanes, int which, int half) {
    const Words first = lanes.word(1 + which);
    return half ? (lanes.word(3) >> 4 * which & kLowNibbles) | (first >> 2 & 0x30303030) : first & 0x3f3f3f3f;
  }
  static ALWAYS_INLINE Words four_scales(Lanes lanes, int number) { return four_numbers(lanes, 0, number); }
  static ALWAYS_INLINE Floats scale(Lanes lanes, int group) {
    return unit(lanes) * signed_byte_as_floats(four_scales(lanes, group / 4), group % 4);
  }
  static ALWAYS_INLINE Floats minimum(Lanes lanes, int group) {
    return minimum_unit(lanes) * signed_byte_as_floats(four_numbers(lanes, 1, group / 4), group % 4);
  }
  // The minimums of two groups, in 16 bits each.
  static ALWAYS_INLINE Words minimum_pair(Lanes lanes, int pair) {
    return pick_bytes(four_numbers(lanes, 1, pair / 2), pair % 2 * 2, kNoByte, pair % 2 * 2 + 1, kNoByte);
  }
};

struct Q4K : WithMinimums {
  static constexpr int kBytes = 144, kWords = 36, kLargestQuant = 15, kPeriod = 2;

  static ALWAYS_INLINE Words quants(Lanes lanes, size_t group, int step) {
    return lanes.word(4 + group / 2 * 8 + step) >> group % 2 * 4 & kLowNibbles;
  }
};

struct Q5K : WithMinimums {
  static constexpr int kBytes = 176, kWords = 44, kLargestQuant = 31, kPeriod = 2;

  static ALWAYS_INLINE Words quants(Lanes lanes, size_t group, int step) {
    const Words low = lanes.word(12 + group / 2 * 8 + step) >> group % 2 * 4 & kLowNibbles;
    return low | (lanes.word(4 + step) >> group & 0x01010101) << 4;
  }
};

// A weight is unit × scale × (quant − 32).
struct Q6K : AnyFormat {
  static constexpr int kValues = 256, kInputBlock = 256, kBytes = 210, kWords = 52, kFirstWord = 0, kGroup = 16;
  static constexpr int kZero = 32, kLargestQuant = 63, kPeriod = 2;

  static ALWAYS_INLINE Floats unit(Lanes lanes) { return lanes.odd_half(kWords); }
  static ALWAYS_INLINE Words four_scales(Lanes lanes, int number) { return lanes.word(48 + number); }
  static ALWAYS_INLINE Floats scale(Lanes lanes, int group) {
    return unit(lanes) * signed_byte_as_floats(four_scales(lanes, group / 4), group % 4);
  }
  // A group is three words. Their bytes hold a quant each, and the two spare bits of all three make the fourth.
  static ALWAYS_INLINE Words quants(Lanes lanes, size_t group, int step) {
    if (step < 3) return lanes.word(3 * group + step) & 0x3f3f3f3f;
    return (lanes.word(3 * group) >> 6 & 0x03030303) | (lanes.word(3 * group + 1) >> 4 & 0x0c0c0c0c) |
           (lanes.word(3 * group + 2) >> 2 & 0x30303030);
  }
  static void rearrange(uint8_t* block) {
    uint32_t plain[48];
    std::memcpy(plain, block, sizeof plain);
    for (int group = 0; group < 16; group++) {
      const auto four_quants = [&, half = group / 8, quarter = group / 2 % 4](int step) {
        const uint32_t low = plain[half * 16 + group % 4 * 4 + step] >> quarter / 2 * 4 & kLowNibbles;
        return low | (plain[32 + half * 8 + group % 2 * 4 + step] >> 2 * quarter & 0x03030303) << 4;
      };
      const uint32_t last = four_quants(3);
      UNROLL for (int step = 0; step < 3; step++) {
        store(block + 4 * (3 * group + step), four_quants(step) | (last >> 2 * step & 0x03030303) << 6);
      }
    }
  }
};

// In the remaining types, a weight is scale × (quant − kZero). The inputs come with their sums for two values of kZero.
constexpr int kNarrowZero = 16, kWideZero = 128;

struct SmallBlocks : AnyFormat {
  static constexpr int kValues = 32, kInputBlock = 32, kGroup = 32, kFirstWord = 2;
};

// The first 16 weights of a group are the low nibbles of four words, and the others their high nibbles.
ALWAYS_INLINE Words nibbles(Lanes lanes, size_t first_word, int step) {
  return lanes.word(first_word + step % 4) >> step / 4 * 4 & kLowNibbles;
}

struct Q8 : SmallBlocks {
  static constexpr int kBytes = 34, kWords = 8, kZero = kWideZero;

  static ALWAYS_INLINE Floats scale(Lanes lanes, int) { return lanes.odd_half(kWords); }
  static ALWAYS_INLINE Words quants(Lanes lanes, size_t, int step) { return lanes.word(step); }
  static ALWAYS_INLINE void rearrange(uint8_t* block) {
    for (int at = kFirstWord; at < kBytes; at++) block[at] += kZero;
  }
};

struct Q5 : SmallBlocks {
  static constexpr int kBytes = 22, kWords = 5, kZero = kNarrowZero;

  static ALWAYS_INLINE Floats scale(Lanes lanes, int) { return lanes.odd_half(kWords); }
  // The first word has the fifth bits: those of step n are bit n of each byte.
  static ALWAYS_INLINE Words quants(Lanes lanes, size_t, int step) {
    const Words fifth_bits = step < 4 ? lanes.word(0) << (4 - step) : lanes.word(0) >> (step - 4);
    return nibbles(lanes, 1, step) | (fifth_bits & 0x10101010);
  }
  static void rearrange(uint8_t* block) {
    const uint32_t plain = load<uint32_t>(block + kFirstWord);
    uint32_t moved = 0;
    // The multiplication copies bit n of a nibble to bit 8n.
    UNROLL for (int step = 0; step < 8; step++) moved |= ((plain >> 4 * step & 15) * 0x00204081 & 0x01010101) << step;
    store(block + kFirstWord, moved);
  }
};

struct Q4 : SmallBlocks {
  static constexpr int kBytes = 18, kWords = 4, kZero = kNarrowZero;

  static ALWAYS_INLINE Floats scale(Lanes lanes, int) { return lanes.odd_half(kWords); }
  static ALWAYS_INLINE Words quants(Lanes lanes, size_t, int step) { return nibbles(lanes, 0, step) + 0x08080808; }
};

struct Mxfp4 : SmallBlocks {
  static constexpr int kBytes = 17, kWords = 4, kFirstWord = 1, kZero = kNarrowZero;

  // Half of the block's power of two, as the quants are twice the 4-bit floats. A scale under 2^-126 counts as zero.
  static ALWAYS_INLINE Floats scale(Lanes lanes, int) {
    return max(splat(0), (Floats)((widen_bytes(lanes.odd_bytes(kWords, 1)) - 1) << 23));
  }
  static ALWAYS_INLINE Words quants(Lanes lanes, size_t, int step) {
    // 16 + {0, 1, 2, 3, 4, 6, 8, 12}, then 16 − the same.
    constexpr Words doubled = repeat(0x13121110, 0x1c181614, 0x0d0e0f10, 0x04080a0c);
    return look_up_bytes(doubled, nibbles(lanes, 0, step));
  }
};

// 128 + {−127, −104, −83, −65, −49, −35, −22, −10, 1, 13, 25, 38, 53, 69, 89, 113}, which IQ4's nibbles stand for.
constexpr Words kIq4Levels = repeat(0x3f2d1801, 0x766a5d4f, 0xa6998d81, 0xf1d9c5b5);

struct Iq4NL : SmallBlocks {
  static constexpr int kBytes = 18, kWords = 4, kZero = kWideZero;

  static ALWAYS_INLINE Floats scale(Lanes lanes, int) { return lanes.odd_half(kWords); }
  static ALWAYS_INLINE Words quants(Lanes lanes, size_t, int step) {
    return look_up_bytes(kIq4Levels, nibbles(lanes, 0, step));
  }
};

// Eight blocks of IQ4_NL, whose scales are multiples of one unit.
struct Iq4XS : SmallBlocks {
  static constexpr int kValues = 256, kBytes = 136, kWords = 34, kFirstWord = 0, kZero = kWideZero;

  static ALWAYS_INLINE Floats scale(Lanes lanes, int group) {
    const Words multiple = (lanes.word(1) >> 4 * group & 15) | (lanes.word(0) >> (16 + 2 * group) & 3) << 4;
    return from_low_halves(lanes.word(0)) * to_floats(multiple - 32);
  }
  static ALWAYS_INLINE Words quants(Lanes lanes, size_t group, int step) {
    return look_up_bytes(kIq4Levels, nibbles(lanes, 2 + 4 * group, step));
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
    case ggml::Type::kQ5_0:
      return use(Q5{}), true;
    case ggml::Type::kQ4_0:
      return use(Q4{}), true;
    case ggml::Type::kIq4_NL:
      return use(Iq4NL{}), true;
    case ggml::Type::kIq4_XS:
      return use(Iq4XS{}), true;
    case ggml::Type::kMxfp4:
      return use(Mxfp4{}), true;
    default:
      return false;
  }
}

// How many inputs share a unit for weights of this type; 0 for a type that is not ours.
inline int input_block(ggml::Type type) {
  int values = 0;
  with_format(type, [&](auto format) { values = format.kInputBlock; });
  return values;
}

// Interleaves `blocks` blocks of up to 16 plain rows.
template <class Format>
void pack_panel(const uint8_t* plain, size_t row_bytes, int rows, int blocks, uint8_t* panel) {
  constexpr int kWordBytes = 4 * Format::kWords, kOddBytes = Format::kBytes - kWordBytes;
  for (int block = 0; block < blocks; block++) {
    uint8_t* to = panel + block * kPanelRows * Format::kBytes;
    for (int row = 0; row < rows; row++) {
      uint8_t from[Format::kBytes];
      std::memcpy(from, plain + row * row_bytes + block * Format::kBytes, sizeof from);
      Format::rearrange(from);
      for (int word = 0; word < Format::kWords; word++)
        std::memcpy(to + 4 * (word * kPanelRows + row), from + Format::kFirstWord + 4 * word, 4);
      std::memcpy(to + kWordBytes * kPanelRows + kOddBytes * row, from + (Format::kFirstWord ? 0 : kWordBytes),
                  kOddBytes);
    }
  }
}

}  // namespace nightmill
