// The kernel of Method::Tile: a few rows by a few vectors of sums, kept in registers.

#if defined(EINLOOM_CONTRACT_TILE_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef EINLOOM_CONTRACT_TILE_INL_H
#undef EINLOOM_CONTRACT_TILE_INL_H
#else
#define EINLOOM_CONTRACT_TILE_INL_H
#endif

#include <hwy/highway.h>

#include <algorithm>
#include <span>
#include <utility>

#include "einloom/backend/cpu/contract/arithmetic-inl.h"
#include "einloom/backend/cpu/contract/kernels.h"

HWY_BEFORE_NAMESPACE();
namespace einloom::cpu::contract::HWY_NAMESPACE {

// Into L2, from where the processor's own prefetching is quick enough.
HWY_INLINE void prefetch(const std::byte* address) { __builtin_prefetch(address, 0, 2); }

// A tile asks for memory this often. Longer bursts would stall it until most had arrived.
constexpr Index kStepsPerBurst = 32;

// Spreads a lookahead evenly over the bursts of a box.
class Prefetcher {
 public:
  Prefetcher(const std::array<Lookahead, 3>& lookahead, Index bursts) {
    for (const Lookahead& lines : lookahead) {
      if (lines.offsets.empty()) continue;
      streams_[count_++] = lines;
      share_ += divide_up(std::ssize(lines.offsets), bursts);
    }
  }

  HWY_INLINE void burst() {
    if (count_ == 0) return;
    auto& [start, offsets] = streams_[count_ - 1];
    const std::span now = offsets.first(std::min(share_, offsets.size()));
    for (const Index offset : now) prefetch(start + offset);
    offsets = offsets.subspan(now.size());
    if (offsets.empty()) --count_;
  }

 private:
  std::array<Lookahead, 3> streams_;
  int count_ = 0;
  std::size_t share_ = 0;
};

struct TileWork {
  std::span<const Step> steps;
  Addresses at;
  bool accumulate;
  bool prefetch_out;
  Index row_pitch;
  Prefetcher prefetcher;
};

template <class Ops>
struct TwoSteps;

#if HWY_TARGET != HWY_SCALAR && HWY_TARGET != HWY_EMU128
// One vector of columns is bound by loading its factors, so this takes two steps with each load. A
// lane of the factor serves its own column in the first sum, and its neighbour's in the second.
template <class Ops>
struct TwoSteps : Ops {
  using Plain = typename Ops::Vector;
  using Tag = hn::DFromV<Plain>;
  using Vector = std::array<Plain, 2>;
  using Sum = Vector;

  static HWY_INLINE Vector load(const std::byte* first, const std::byte* second) {
    const Plain a = Ops::load(first);
    const Plain b = Ops::load(second);
    return {hn::OddEven(b, a), hn::Reverse2(Tag(), hn::OddEven(a, b))};
  }
  static HWY_INLINE Plain broadcast(const std::byte* at) {
    if constexpr (sizeof(hn::TFromD<Tag>) == 8) {
      return hn::LoadDup128(Tag(), reinterpret_cast<const hn::TFromD<Tag>*>(at));
    } else {
      return hn::BitCast(Tag(), RealArithmetic<double>::broadcast(at));
    }
  }
  static HWY_INLINE Sum start(const std::byte* rhs) { return {Ops::start(rhs), hn::Zero(Tag())}; }
  static HWY_INLINE Sum multiply_add(Plain factor, Vector values, Sum sum) {
    return {Ops::multiply_add(factor, values[0], sum[0]),
            Ops::multiply_add(factor, values[1], sum[1])};
  }
  static HWY_INLINE Plain finish(Sum sum) {
    return Ops::finish(hn::Add(sum[0], hn::Reverse2(Tag(), sum[1])));
  }
};
#endif

// Rows that come in even fours share a pointer, since x86 has too few registers for twelve.
template <class Ops, int kRows, int kColumns, bool kInFours = false>
void multiply_tile(TileWork& work, const Offsets* rows, const Column* columns) {
  constexpr int kSteps = requires { typename Ops::Plain; } ? 2 : 1;
  const std::byte* lhs[kRows];
  const std::byte* rhs[kColumns];
  typename Ops::Sum sums[kRows][kColumns];
  EINLOOM_UNROLL for (int r = 0; r < kRows; ++r) lhs[r] = work.at.lhs + rows[r][kLhs];
  EINLOOM_UNROLL for (int c = 0; c < kColumns; ++c) {
    rhs[c] = work.at.rhs + columns[c].offset[kRhs];
    EINLOOM_UNROLL for (int r = 0; r < kRows; ++r) sums[r][c] = Ops::start(rhs[c]);
  }

  if (work.prefetch_out) {
    EINLOOM_UNROLL for (int r = 0; r < kRows; ++r) {
      const std::byte* const row = work.at.out + rows[r][kOut];
      EINLOOM_UNROLL for (int c = 0; c < kColumns; ++c) prefetch(row + columns[c].offset[kOut]);
      prefetch(row + columns[kColumns - 1].offset[kOut] + sizeof(typename Ops::Vector) - 1);
    }
  }

  const Index pitch = work.row_pitch;
  const Step* step = work.steps.data();
  const Step* const end = step + work.steps.size();
  do {
    work.prefetcher.burst();
    const Step* const pause = step + std::min(kStepsPerBurst, end - step);
    do {
      typename Ops::Vector values[kColumns];
      if constexpr (kSteps == 2) {
        values[0] = Ops::load(rhs[0] + step[0].rhs, rhs[0] + step[1].rhs);
      } else {
        EINLOOM_UNROLL for (int c = 0; c < kColumns; ++c) values[c] = Ops::load(rhs[c] + step->rhs);
      }
      const std::byte* four = nullptr;
      EINLOOM_UNROLL for (int r = 0; r < kRows; ++r) {
        if (kInFours && r % 4 == 0) {
          four = lhs[r] + step->lhs;
          asm("" : "+r"(four));  // Or the compiler would go back to a pointer for each row.
        }
        const auto factor = Ops::broadcast(kInFours ? four + r % 4 * pitch : lhs[r] + step->lhs);
        EINLOOM_UNROLL for (int c = 0; c < kColumns; ++c) {
          sums[r][c] = Ops::multiply_add(factor, values[c], sums[r][c]);
        }
      }
      step += kSteps;
    } while (step != pause);
  } while (step != end);

  // Copies, which the stores cannot alias.
  Index offsets[kColumns];
  std::uint64_t lanes[kColumns];
  EINLOOM_UNROLL for (int c = 0; c < kColumns; ++c) {
    offsets[c] = columns[c].offset[kOut];
    lanes[c] = columns[c].lanes;
  }
  std::byte* const out = work.at.out;
  const bool accumulate = work.accumulate;
  EINLOOM_UNROLL for (int r = 0; r < kRows; ++r) {
    std::byte* const row = out + rows[r][kOut];
    EINLOOM_UNROLL for (int c = 0; c < kColumns; ++c) {
      Ops::store(Ops::finish(sums[r][c]), row + offsets[c], lanes[c], accumulate);
    }
  }
}

template <class Ops, bool kInFours, int... kWidth>
constexpr auto tall_tiles_of(std::integer_sequence<int, kWidth...> /*widths*/) {
  return std::array{multiply_tile<Ops, 2 * Ops::kTileRows, kWidth + 1, kInFours>...};
}

// Where there are only half the columns, twice the rows fill the registers.
template <class Ops, bool kInFours>
auto tall_tile(const Tables& tables) {
  // TwoSteps needs room for 24 sums, and factors that are broadcast as they are.
  if constexpr (Ops::kTileRows * Ops::kTileColumns == 24 &&
                std::is_floating_point_v<typename Ops::Element>) {
    if (tables.has_paired_steps && tables.columns.size() == 1)
      return &multiply_tile<TwoSteps<Ops>, 2 * Ops::kTileRows, 1, kInFours>;
  }
  static constexpr auto kTiles =
      tall_tiles_of<Ops, kInFours>(std::make_integer_sequence<int, Ops::kTileColumns / 2>());
  return kTiles[tables.columns.size() - 1];
}

template <class Ops, int... kShape>
constexpr auto tiles_of(std::integer_sequence<int, kShape...> /*shapes*/) {
  constexpr int kWidth = Ops::kTileColumns;
  return std::array{multiply_tile<Ops, kShape / kWidth + 1, kShape % kWidth + 1>...};
}

// The last two tiles share what is left, because a thin tile is bound by latency.
HWY_INLINE Index next_tile(Index left, Index most) {
  return left >= 2 * most ? most : left > most ? (left + 1) / 2 : left;
}

HWY_INLINE bool fills_tall_tile(Index left, Index rows) {
  return left == 2 * rows || left >= 2 * rows + rows / 2;
}

template <class Ops>
void tile_kernel(const Tables& tables, const Work& box) {
  constexpr int kRows = Ops::kTileRows;
  constexpr int kColumns = Ops::kTileColumns;
  static constexpr auto kTiles = tiles_of<Ops>(std::make_integer_sequence<int, kRows * kColumns>());
  const Offsets* const rows = tables.rows.data();
  const Column* const columns = tables.columns.data();
  const Index row_count = std::ssize(tables.rows);
  const Index column_count = std::ssize(tables.columns);
  const Addresses at = box.at;
  const bool is_narrow = column_count <= kColumns / 2;
  const auto tall = !is_narrow              ? nullptr
                    : tables.row_pitch != 0 ? tall_tile<Ops, kRows % 6 == 0>(tables)
                                            : tall_tile<Ops, false>(tables);
  const Index bursts =
      std::ssize(tables.batches) * divide_up(row_count, is_narrow ? 2 * kRows : kRows) *
      divide_up(column_count, kColumns) * divide_up(std::ssize(tables.steps), kStepsPerBurst);
  TileWork work{tables.steps,           at, box.accumulate, tables.prefetch_out, tables.row_pitch,
                {box.lookahead, bursts}};
  for (const Offsets& batch : tables.batches) {
    work.at = {at.lhs + batch[kLhs], at.rhs + batch[kRhs], at.out + batch[kOut]};
    Index first_row = 0;
    for (; is_narrow && fills_tall_tile(row_count - first_row, kRows); first_row += 2 * kRows)
      tall(work, rows + first_row, columns);
    for (Index begin = 0, end = 0; begin < column_count; begin = end) {
      end = tables.columns_outermost ? begin + next_tile(column_count - begin, kColumns)
                                     : column_count;
      for (Index r = first_row, height = 0; r < row_count; r += height) {
        height = next_tile(row_count - r, kRows);
        for (Index c = begin, width = 0; c < end; c += width) {
          width = next_tile(end - c, kColumns);
          kTiles[(height - 1) * kColumns + width - 1](work, rows + r, columns + c);
        }
      }
    }
  }
}

}  // namespace einloom::cpu::contract::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
