// No kernel here needs a mask: a last piece is shifted back until it overlaps the one before.

#include <algorithm>
#include <bit>
#include <cstring>

#include "einloom/backend/cpu/contract/move.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "einloom/backend/cpu/contract/move_kernels.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace einloom::cpu::contract::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

constexpr Index kLongestPiece = 64;

template <Index kBytes>
HWY_INLINE void copy_piece(const std::byte* from, std::byte* to) {
  if constexpr (kBytes >= 16 && HWY_TARGET != HWY_SCALAR) {
    const hn::CappedTag<std::uint8_t, kBytes> d;
    for (Index i = 0; i < kBytes; i += hn::MaxLanes(d)) {
      hn::StoreU(hn::LoadU(d, reinterpret_cast<const std::uint8_t*>(from + i)), d,
                 reinterpret_cast<std::uint8_t*>(to + i));
    }
  } else {
    std::memcpy(to, from, kBytes);
  }
}

// Copies runs of exactly one piece, or of more; below the longest piece, that is fewer than two.
template <Index kPiece, bool kExact>
void copy_runs(const Move::Tables& tables, const std::byte* source, std::byte* destination) {
  const Index last = tables.run_bytes - kPiece;
  const std::span inner = tables.inner;
  for (const FromTo outer : tables.outer) {
#pragma GCC unroll 2
    for (const FromTo run : inner) {
      const std::byte* from = source + outer.from + run.from;
      std::byte* to = destination + outer.to + run.to;
      copy_piece<kPiece>(from, to);
      if constexpr (kPiece == kLongestPiece) {
        // Stores that straddle two cache lines cost more than such loads.
        const Index aligned = kPiece - reinterpret_cast<std::uintptr_t>(to) % kPiece;
        for (Index i = aligned; i < last; i += kPiece) copy_piece<kPiece>(from + i, to + i);
      }
      if constexpr (!kExact) copy_piece<kPiece>(from + last, to + last);
    }
  }
}

template <Index kPiece = kLongestPiece>
Move::Kernel runs_of(Index bytes) {
  if constexpr (kPiece > 1) {
    if (bytes < kPiece) return runs_of<kPiece / 2>(bytes);
    if (bytes > kPiece) return copy_runs<kPiece, false>;
  }
  return copy_runs<kPiece, true>;
}

#if HWY_TARGET != HWY_SCALAR

// Block b of the result comes from the row `kStep * b` entries after `rows`.
template <Index kStep, class D>
HWY_INLINE hn::Vec<D> load_blocks(D d, const std::byte* from, const Index* rows) {
  if constexpr (hn::MaxLanes(D()) == kStep) {
    return hn::LoadU(d, reinterpret_cast<const hn::TFromD<D>*>(from + rows[0]));
  } else {
    const hn::Half<D> half;
    return hn::Combine(d, load_blocks<kStep>(half, from, rows + hn::MaxLanes(half)),
                       load_blocks<kStep>(half, from, rows));
  }
}

// Turns one block from each of Lanes(d) rows into a whole vector of as many rows as a block has
// elements. The loads do the moves between blocks, which as shuffles would be the slow ones.
template <class D>
HWY_INLINE void transpose_blocks(D d, const std::byte* from, const Index* source_rows,
                                 std::byte* to, const Index* destination_rows) {
  using T = hn::TFromD<D>;
  constexpr Index kCount = Move::kBlockBytes / sizeof(T);
  hn::Vec<D> rows[kCount];
#pragma GCC unroll 16
  for (Index i = 0; i < kCount; ++i) rows[i] = load_blocks<kCount>(d, from, source_rows + i);
#pragma GCC unroll 4
  for (Index round = 1; round < kCount; round *= 2) {
    hn::Vec<D> mixed[kCount];
#pragma GCC unroll 8
    for (Index i = 0; i < kCount / 2; ++i) {
      mixed[2 * i] = hn::InterleaveLower(d, rows[i], rows[i + kCount / 2]);
      mixed[2 * i + 1] = hn::InterleaveUpper(d, rows[i], rows[i + kCount / 2]);
    }
#pragma GCC unroll 16
    for (Index i = 0; i < kCount; ++i) rows[i] = mixed[i];
  }
#pragma GCC unroll 16
  for (Index i = 0; i < kCount; ++i) {
    hn::StoreU(rows[i], d, reinterpret_cast<T*>(to + destination_rows[i]));
  }
}

template <class T, Index kLanes>
void transpose(const Move::Tables& tables, const std::byte* source, std::byte* destination) {
  constexpr Index kWidth = sizeof(T);
  constexpr Index kBlock = Move::kBlockBytes / kWidth;
  const Index* source_rows = tables.source_rows.data();
  const Index* destination_rows = tables.destination_rows.data();
  const Index height = std::ssize(tables.source_rows);
  const Index length = std::ssize(tables.destination_rows);
  // A far destination is finished a few rows at a time: a cache line of each source row.
  const Index band = tables.far == Move::Far::Source ? length : kLongestPiece / kWidth;
  for (const FromTo outer : tables.outer) {
    for (Index begin = 0; begin < length; begin += band) {
      const Index end = std::min(begin + band, length);
      for (Index next_i = 0; next_i < height; next_i += kLanes) {
        const Index i = std::min(next_i, height - kLanes);
        Index rows[kLanes];  // A copy that the stores cannot alias, and so can stay in registers.
        std::copy_n(source_rows + i, kLanes, rows);
        for (Index next_j = begin; next_j < end; next_j += kBlock) {
          const Index j = std::min(next_j, length - kBlock);
          transpose_blocks(hn::FixedTag<T, kLanes>(), source + outer.from + j * kWidth, rows,
                           destination + outer.to + i * kWidth, destination_rows + j);
        }
      }
    }
  }
}

// More than sixteen rows at once would be more streams than a processor prefetches.
template <class T, Index kLanes = HWY_MIN(HWY_LANES(T), 16)>
Move::Kernel transposition_of(Index source_rows) {
  if (source_rows >= kLanes) return transpose<T, kLanes>;
  if constexpr (kLanes * sizeof(T) > Move::kBlockBytes) {
    return transposition_of<T, kLanes / 2>(source_rows);
  }
  return nullptr;
}

template <class T, int kRows, bool kInSource>
void interleave(const Move::Tables& tables, const std::byte* source, std::byte* destination) {
  const hn::CappedTag<T, Move::kInterleavedLength> d;
  const Index last = tables.row_length - hn::MaxLanes(d);
  const Index stride = tables.row_stride;
  for (const FromTo outer : tables.outer) {
    const auto* from = reinterpret_cast<const T*>(source + outer.from);
    auto* to = reinterpret_cast<T*>(destination + outer.to);
    for (Index next = 0; next < tables.row_length; next += hn::MaxLanes(d)) {
      const Index i = std::min(next, last);
      hn::Vec<decltype(d)> rows[kRows];
      if constexpr (kInSource) {
        if constexpr (kRows == 2) hn::LoadInterleaved2(d, from + 2 * i, rows[0], rows[1]);
        if constexpr (kRows == 3) hn::LoadInterleaved3(d, from + 3 * i, rows[0], rows[1], rows[2]);
        for (int r = 0; r < kRows; ++r)
          hn::StoreU(rows[r], d, reinterpret_cast<T*>(destination + outer.to + r * stride) + i);
      } else {
        for (int r = 0; r < kRows; ++r)
          rows[r] = hn::LoadU(d, reinterpret_cast<const T*>(source + outer.from + r * stride) + i);
        if constexpr (kRows == 2) hn::StoreInterleaved2(rows[0], rows[1], d, to + 2 * i);
        if constexpr (kRows == 3) hn::StoreInterleaved3(rows[0], rows[1], rows[2], d, to + 3 * i);
      }
    }
  }
}

template <class T>
Move::Kernel interleaving_of(Index rows, bool in_source) {
  if (rows == 2) return in_source ? interleave<T, 2, true> : interleave<T, 2, false>;
  if (rows == 3) return in_source ? interleave<T, 3, true> : interleave<T, 3, false>;
  return nullptr;
}

#endif

}  // namespace

Move::Kernel find_run_kernel(Index run_bytes) { return runs_of(run_bytes); }

Move::Kernel find_transposition([[maybe_unused]] Index width, [[maybe_unused]] Index source_rows) {
#if HWY_TARGET != HWY_SCALAR
  if (width == 1) return transposition_of<std::uint8_t>(source_rows);
  if (width == 2) return transposition_of<std::uint16_t>(source_rows);
  if (width == 4) return transposition_of<std::uint32_t>(source_rows);
  if (width == 8) return transposition_of<std::uint64_t>(source_rows);
#endif
  return nullptr;
}

Move::Kernel find_interleaving([[maybe_unused]] Index width, [[maybe_unused]] Index rows,
                               [[maybe_unused]] bool in_source) {
#if HWY_TARGET != HWY_SCALAR
  if (width == 1) return interleaving_of<std::uint8_t>(rows, in_source);
  if (width == 2) return interleaving_of<std::uint16_t>(rows, in_source);
  if (width == 4) return interleaving_of<std::uint32_t>(rows, in_source);
#endif
  return nullptr;
}

}  // namespace einloom::cpu::contract::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace einloom::cpu::contract {

HWY_EXPORT(find_run_kernel);
HWY_EXPORT(find_transposition);
HWY_EXPORT(find_interleaving);

Move::Kernel run_kernel(Index run_bytes) {
  return HWY_DYNAMIC_DISPATCH(find_run_kernel)(run_bytes);
}

Move::Kernel transposition_kernel(Index element_bytes, Index source_rows) {
  return HWY_DYNAMIC_DISPATCH(find_transposition)(element_bytes, source_rows);
}

Move::Kernel interleaving_kernel(Index element_bytes, Index rows, bool in_source) {
  return HWY_DYNAMIC_DISPATCH(find_interleaving)(element_bytes, rows, in_source);
}

}  // namespace einloom::cpu::contract
#endif
