// The arithmetic of attention: small products of floats, transposing keys, and the softmax.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <type_traits>
#include <utility>

#include "cache_fetcher.h"
#include "vectors.h"

namespace nightmill {

constexpr int kTileRows = 6;

// Rows of floats or halves, `stride` apart.
template <class T>
struct Rows {
  T* data;
  size_t stride;

  ALWAYS_INLINE T* operator[](size_t row) const { return data + row * stride; }
  Rows from(size_t row, size_t column = 0) const { return {(*this)[row] + column, stride}; }
};

// One head's rows in some cells of the cache.
struct CachedRows {
  const Half* head;
  const size_t* offsets;

  ALWAYS_INLINE const Half* operator[](size_t row) const { return head + offsets[row]; }
};

template <int kRows, int kVectors, class Right>
ALWAYS_INLINE void add_tile(Rows<float> left, Right right, int depth, int column, Rows<float> sums, bool is_first,
                            CacheFetcher& fetcher) {
  Floats tile[kRows][kVectors];
  UNROLL for (int row = 0; row < kRows; row++) {
    UNROLL for (int part = 0; part < kVectors; part++) {
      tile[row][part] = is_first ? Floats{} : load_floats(sums[row] + column + part * kLanes);
    }
  }
  _Pragma("GCC unroll 2") for (int step = 0; step < depth; step++) {
    Floats loaded[kVectors];
    // Floats have been widened beforehand, and that has done the fetching.
    if (!std::is_same_v<Right, Rows<float>>) fetcher.advance<ceil_div(kVectors * kLanes * sizeof(Half), kCacheLine)>();
    UNROLL for (int part = 0; part < kVectors; part++) loaded[part] = load_floats(right[step] + column + part * kLanes);
    UNROLL for (int row = 0; row < kRows; row++) {
      const Floats factor = splat(left[row][step]);
      UNROLL for (int part = 0; part < kVectors; part++) tile[row][part] = fma(factor, loaded[part], tile[row][part]);
    }
  }
  UNROLL for (int row = 0; row < kRows; row++) {
    UNROLL for (int part = 0; part < kVectors; part++) store(sums[row] + column + part * kLanes, tile[row][part]);
  }
}

template <int kRows, class Right>
void add_tiles(Rows<float> left, Right right, int depth, int columns, Rows<float> sums, bool is_first,
               CacheFetcher& shared) {
  CacheFetcher fetcher = shared;  // a copy can live in registers
  // A tile is as wide as the registers allow: AVX2 has 16 of them, and AVX-512 has 32.
  constexpr int kVectors = kLanes == 16 || kRows <= 2 ? 4 : 2;
  int column = 0;
  for (; column + kVectors * kLanes <= columns; column += kVectors * kLanes) {
    add_tile<kRows, kVectors>(left, right, depth, column, sums, is_first, fetcher);
  }
  if (kVectors > 2 && column < columns) add_tile<kRows, 2>(left, right, depth, column, sums, is_first, fetcher);
  shared = fetcher;
}

template <class Right, size_t... kFewer>
constexpr auto tiles_by_rows(std::index_sequence<kFewer...>) {
  return std::array{add_tiles<kFewer + 1, Right>...};
}

// sums += left × right, or = if `is_first`. `columns` is a multiple of 32.
template <class Right>
void add_product(Rows<float> left, Right right, int rows, int depth, int columns, Rows<float> sums, bool is_first,
                 CacheFetcher& fetcher) {
  static constexpr auto kTiles = tiles_by_rows<Right>(std::make_index_sequence<kTileRows>());
  for (int row = 0; row < rows;) {
    // The last two tiles share their rows evenly, as a tile of one or two is slow.
    const int left_over = rows - row, count = left_over >= 2 * kTileRows ? kTileRows
                                              : left_over > kTileRows    ? left_over / 2
                                                                         : left_over;
    kTiles[count - 1](left.from(row), right, depth, columns, sums.from(row), is_first, fetcher);
    row += count;
  }
}

ALWAYS_INLINE void store_sixteen(Half* to, __m256i halves) { store(to, halves); }

ALWAYS_INLINE void store_sixteen(float* to, __m256i halves) {
#ifdef NIGHTMILL_AVX512
  store(to, _mm512_cvtph_ps(halves));
#else
  store(to, _mm256_cvtph_ps(_mm256_castsi256_si128(halves)));
  store(to + kLanes, _mm256_cvtph_ps(_mm256_extracti128_si256(halves, 1)));
#endif
}

// Eight dimensions of 16 cells. Each half of a register is an 8 × 8 transposition of its own.
template <class T>
ALWAYS_INLINE void transpose_eight(CachedRows cells, int dimension, Rows<T> into) {
  __m256i rows[8], pairs[8], fours[8];
  UNROLL for (int cell = 0; cell < 8; cell++) {
    rows[cell] = _mm256_set_m128i(load<__m128i>(cells[cell + 8] + dimension), load<__m128i>(cells[cell] + dimension));
  }
  UNROLL for (int at = 0; at < 8; at += 2) {
    pairs[at] = _mm256_unpacklo_epi16(rows[at], rows[at + 1]);
    pairs[at + 1] = _mm256_unpackhi_epi16(rows[at], rows[at + 1]);
  }
  UNROLL for (int at = 0; at < 4; at++) {
    const int first = at / 2 * 4 + at % 2;
    fours[2 * at] = _mm256_unpacklo_epi32(pairs[first], pairs[first + 2]);
    fours[2 * at + 1] = _mm256_unpackhi_epi32(pairs[first], pairs[first + 2]);
  }
  UNROLL for (int at = 0; at < 4; at++) {
    store_sixteen(into[dimension + 2 * at], _mm256_unpacklo_epi64(fours[at], fours[at + 4]));
    store_sixteen(into[dimension + 2 * at + 1], _mm256_unpackhi_epi64(fours[at], fours[at + 4]));
  }
}

// into[dimension][cell] = keys[cell][dimension], so that a lane is a cell and scores need no sum across lanes.
template <class T>
void transpose_keys(CachedRows keys, int cells, int size, Rows<T> into, CacheFetcher& shared) {
  CacheFetcher fetcher = shared;
  for (int cell = 0; cell < cells; cell += 16) {
    for (int dimension = 0; dimension < size; dimension += 8) {
      // A step reads four lines. Tiles that read halves fetch the rest.
      fetcher.advance<2>();
      if (std::is_same_v<T, float> || dimension % 16) fetcher.advance<2>();
      transpose_eight({keys.head, keys.offsets + cell}, dimension, into.from(0, cell));
    }
  }
  shared = fetcher;
}

inline void widen_values(CachedRows values, int cells, int size, Rows<float> into, CacheFetcher& shared) {
  CacheFetcher fetcher = shared;
  for (int cell = 0; cell < cells; cell++) {
    const Half* from = values[cell];
    for (int line = 0; line < size; line += 32) {
      fetcher.advance<1>();
      UNROLL for (int at = line; at < line + 32; at += kLanes) store(into[cell] + at, load_floats(from + at));
    }
  }
  shared = fetcher;
}

// Turns scores, in bits, into weights and returns their total, the sink's among them. It overwrites up to a vector
// after the last.
inline float soften(float* scores, int count, float sink) {
  store(scores + count, splat(-INFINITY));
  // Two maximums, or each step would wait for the last.
  Floats best = splat(sink), other = best;
  int done = 0;
  for (; done + kLanes < count; done += 2 * kLanes) {
    best = max(best, load_floats(scores + done));
    other = max(other, load_floats(scores + done + kLanes));
  }
  if (done < count) best = max(best, load_floats(scores + done));
  const float top = max_of(max(best, other));
  Floats total = {};
  for (int at = 0; at < count; at += kLanes) {
    const Floats weights = power_of_two(load_floats(scores + at) - top);
    store(scores + at, weights);
    total += weights;
  }
  return sum_of(total) + std::exp2(sink - top);
}

}  // namespace nightmill
