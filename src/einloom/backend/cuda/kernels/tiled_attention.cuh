#pragma once

// Attention without head mixing, a tile of logits at a time. A block of four warps owns 64 queries
// (or, for the keys' and values' gradients, 64 keys), and walks over the others that they can see.
// So no two blocks add to one element, and the results are the same in every run.
//
// `Call` is generated. It has the element type, the sizes, and the operands as functions of the
// entry of the batch, the query or key, and the channel.

#include "attention_rules.cuh"
#include "warp_tiles.cuh"

namespace einloom {

enum class Pass { Forward, QueryGradient, MemoryGradient };

constexpr float kLog2E = 1.44269504088896341F;

template <class Call, Pass kPass>
class TiledAttention {
  using T = typename Call::Element;
  using Tile = WarpTile<T>;
  using Logits = typename Tile::Logits;
  using KeyPanel = Panel<T, Call::kKeySize>;
  using ValuePanel = Panel<T, Call::kValueSize>;
  static constexpr int kRows = Tile::kRows;
  static constexpr int kColumns = kTileSize / Tile::kLanes;
  static constexpr int kBands = Call::kBands;
  static constexpr bool kOwnsKeys = kPass == Pass::MemoryGradient;

  struct Others {
    int numbers[kBands][kTileSize];  // Their places in each band.
    float log_sums[kTileSize];
    float means[kTileSize];
    KeyPanel keys;      // The keys or the queries.
    ValuePanel values;  // The values or the result's gradient.
  };
  // A forward pass isn't given room for the last member.
  struct Shared {
    Others others[Call::kStages];
    KeyPanel own_keys;
    typename Tile::Spare spare;
    ValuePanel own_values;
  };

 public:
  /// Under a causal mask, early turns have the most work.
  TiledAttention(const Call& call, int turn) : call_(call), batch_(blockIdx.x % call.batches()) {
    const int owned = kOwnsKeys ? call.keys() : call.queries();
    first_ = (kOwnsKeys ? turn : (owned - 1) / kTileSize - turn) * kTileSize;
    count_ = first_ < 0 ? 0 : least(owned - first_, kTileSize);
  }

  void run() {
    if (count_ <= 0) return;
    fetch<kOwnsKeys, kPass != Pass::Forward>(shared_.own_keys, shared_.own_values, first_, count_);
    find_visible();
    if (Call::kStages > 1 && begin_ < end_) start_fetching(begin_);
    if constexpr (kPass == Pass::Forward) {
      forward();
    } else {
      backward();
    }
    end_group_of_copies();
    await_copies<0>();
  }

 private:
  template <bool kOfKeys, bool kWithValues>
  void fetch(KeyPanel& keys, ValuePanel& values, int first, int count) const {
    keys.template fetch<Call::kPacked>(count, [&](int row, int c) -> T& {
      return kOfKeys ? call_.k(batch_, first + row, c) : call_.q(batch_, first + row, c);
    });
    if constexpr (kWithValues) {
      values.template fetch<Call::kPacked>(count, [&](int row, int c) -> T& {
        if constexpr (kOfKeys) {
          return call_.v(batch_, first + row, c);
        } else {
          return call_.dy(batch_, first + row, c);
        }
      });
    }
  }

  int own_index(int r) const { return first_ + least(tile_.row(r), count_ - 1); }

  Reach reach_of(int band, int own) const {
    const int64 number = call_.number(band, kOwnsKeys, batch_, own);
    return kOwnsKeys ? Reach::between(number - Call::high(band), number - Call::low(band))
                     : Reach::between(number + Call::low(band), number + Call::high(band));
  }

  // Narrows the walk to the first and last of the others that any owned row may see.
  void find_visible() {
    const int others = kOwnsKeys ? call_.queries() : call_.keys();
    Reach any[kBands];
#pragma unroll
    for (int band = 0; band < kBands; ++band) {
      const Reach a = reach_of(band, first_ + least(tile_.lane, count_ - 1));
      const Reach b = reach_of(band, first_ + least(tile_.lane + 32, count_ - 1));
      any[band] = {across_threads<1, 32>(least(a.low, b.low), Least()),
                   across_threads<1, 32>(most(a.high, b.high), Most())};
      all_[band] = {across_threads<1, 32>(most(a.low, b.low), Most()),
                    across_threads<1, 32>(least(a.high, b.high), Least())};
    }
    begin_ = others;
    end_ = 0;
    for (int other = threadIdx.x; other < others; other += 128) {
      bool may_be_seen = true;
#pragma unroll
      for (int band = 0; band < kBands; ++band) {
        may_be_seen &= any[band].has(call_.number(band, !kOwnsKeys, batch_, other));
      }
      if (!may_be_seen) continue;
      begin_ = least(begin_, other);
      end_ = other + 1;
    }
    begin_ = across_threads<1, 128, 128>(begin_, Least());
    end_ = across_threads<1, 128, 128>(end_, Most());
  }

  Others& others_at(int first) const {
    return shared_.others[(first - begin_) / kTileSize % Call::kStages];
  }

  void start_fetching(int first) {
    const int count = least(end_ - first, kTileSize);
    Others& others = others_at(first);
    fetch<!kOwnsKeys, true>(others.keys, others.values, first, count);
    is_seen_by_all_ = count == kTileSize;
    if (threadIdx.x < kTileSize) {
      const int other = first + least<int>(threadIdx.x, count - 1);
#pragma unroll
      for (int band = 0; band < kBands; ++band) {
        const int number = call_.number(band, !kOwnsKeys, batch_, other);
        others.numbers[band][threadIdx.x] = number;
        is_seen_by_all_ &= all_[band].has(number);
      }
      if constexpr (kOwnsKeys) {
        start_copy<4>(&others.log_sums[threadIdx.x], &call_.log_sum(batch_, other), true);
        start_copy<4>(&others.means[threadIdx.x], &call_.mean(batch_, other), true);
      }
    }
    end_group_of_copies();
  }

  // Brings the next others, and gives the logits times log₂e, with -∞ for those that are hidden.
  void next_logits(int first, Logits& logits) {
    const int count = least(end_ - first, kTileSize);
    const Others& others = others_at(first);
    if constexpr (Call::kStages == 1) {
      __syncthreads();
      start_fetching(first);
    }
    await_copies<0>();
    const bool needs_mask = !__syncthreads_and(is_seen_by_all_);
    if (Call::kStages > 1 && first + kTileSize < end_) start_fetching(first + kTileSize);

    tile_.add_dots(logits, shared_.own_keys, others.keys);
    for_each_logit(first, [&](int r, int c, int query, int key) {
      logits[r][c] *= Call::kScale * kLog2E;
      if constexpr (Call::kHasBias) logits[r][c] += kLog2E * call_.bias(batch_, query, key);
    });
    if (!needs_mask) return;
#pragma unroll
    for (int r = 0; r < kRows; ++r) {
#pragma unroll
      for (int band = 0; band < kBands; ++band) {
        const Reach reach = reach_of(band, own_index(r));
#pragma unroll
        for (int c = 0; c < kColumns; ++c) {
          const int column = tile_.column(c);
          if (column >= count || !reach.has(others.numbers[band][column]))
            logits[r][c] = -kInfinity;
        }
      }
    }
  }

  template <class Visit>
  void for_each_logit(int first, Visit visit) const {
#pragma unroll
    for (int r = 0; r < kRows; ++r) {
#pragma unroll
      for (int c = 0; c < kColumns; ++c) {
        const int other = least(first + tile_.column(c), end_ - 1);
        visit(r, c, kOwnsKeys ? other : own_index(r), kOwnsKeys ? own_index(r) : other);
      }
    }
  }

  // Stores a row of sums, times `factor`.
  template <int kSize, int kCount, class Write>
  void write_row(int r, const float (&sums)[kCount], float factor, Write write) const {
    constexpr int kRun = Call::kPacked ? Tile::kRun : 1;
    if (tile_.row(r) >= count_) return;
#pragma unroll
    for (int c = 0; c < kCount; c += kRun) {
      if (tile_.channel(c) < kSize)
        write_run<kRun>(&write(own_index(r), tile_.channel(c)), sums + c, factor);
    }
  }
  template <int kRun, class Out>
  static void write_run(Out* to, const float* sums, float factor) {
    Pack<Out, kRun> run;
#pragma unroll
    for (int i = 0; i < kRun; ++i) run[i] = convert<Out>(sums[i] * factor);
    store(to, run);
  }

  void forward() {
    float sums[kRows][ValuePanel::kWidth / Tile::kLanes] = {};
    float totals[kRows] = {};
    float peaks[kRows];
    for (float& peak : peaks) peak = -kInfinity;
    for (int first = begin_; first < end_; first += kTileSize) {
      Logits weights = {};
      next_logits(first, weights);
#pragma unroll
      for (int r = 0; r < kRows; ++r) {
        float peak = peaks[r];
#pragma unroll
        for (const float logit : weights[r]) peak = fmaxf(peak, logit);
        peak = across_threads<1, Tile::kLanes>(peak, Most());
        const float shift = peak == -kInfinity ? 0 : peak;
        const float decay = quick_exp2(peaks[r] - shift);
        peaks[r] = peak;
        totals[r] *= decay;
#pragma unroll
        for (float& sum : sums[r]) sum *= decay;
#pragma unroll
        for (float& weight : weights[r]) totals[r] += weight = quick_exp2(weight - shift);
      }
      for_each_logit(first, [&](int r, int c, int query, int key) {
        weights[r][c] *= call_.dropout(batch_, query, key);
      });
      tile_.add_weighted(sums, weights, others_at(first).values, shared_.spare);
    }
#pragma unroll
    for (int r = 0; r < kRows; ++r) {
      const float total = across_threads<1, Tile::kLanes>(totals[r], Plus());
      const float inverse = total == 0 ? 0 : 1 / total;
      if constexpr (Call::kWritesResult) {
        write_row<Call::kValueSize>(r, sums[r], inverse,
                                    [&](int i, int c) -> auto& { return call_.y(batch_, i, c); });
      }
      if constexpr (Call::kSaves) {
        write_row<Call::kValueSize>(r, sums[r], inverse, [&](int i, int c) -> auto& {
          return call_.saved_y(batch_, i, c);
        });
        if (tile_.lane % Tile::kLanes == 0 && tile_.row(r) < count_) {
          call_.log_sum(batch_, own_index(r)) = total == 0 ? 0 : peaks[r] / kLog2E + logf(total);
        }
      }
    }
  }

  void backward() {
    float key_sums[kRows][KeyPanel::kWidth / Tile::kLanes] = {};
    float value_sums[kRows][ValuePanel::kWidth / Tile::kLanes] = {};
    float log_sums[kRows];
    float means[kRows];  // Of the weights' gradients, under the weights.
#pragma unroll
    for (int r = 0; r < kRows && !kOwnsKeys; ++r) {
      log_sums[r] = kLog2E * call_.log_sum(batch_, own_index(r));
      means[r] = call_.mean(batch_, own_index(r));
    }
    for (int first = begin_; first < end_; first += kTileSize) {
      Logits weights = {};
      Logits slopes = {};
      next_logits(first, weights);
      tile_.add_dots(slopes, shared_.own_values, others_at(first).values);
      for_each_logit(first, [&](int r, int c, int query, int key) {
        const int column = tile_.column(c);
        const float kept = call_.dropout(batch_, query, key);
        const float weight = quick_exp2(
            weights[r][c] - (kOwnsKeys ? kLog2E * others_at(first).log_sums[column] : log_sums[r]));
        slopes[r][c] = weight * (slopes[r][c] * kept -
                                 (kOwnsKeys ? others_at(first).means[column] : means[r]));
        weights[r][c] = weight * kept;
      });
      if constexpr (kOwnsKeys)
        tile_.add_weighted(value_sums, weights, others_at(first).values, shared_.spare);
      tile_.add_weighted(key_sums, slopes, others_at(first).keys, shared_.spare);
    }
#pragma unroll
    for (int r = 0; r < kRows; ++r) {
      if constexpr (kOwnsKeys) {
        write_row<Call::kKeySize>(r, key_sums[r], Call::kScale,
                                  [&](int i, int c) -> auto& { return call_.dk(batch_, i, c); });
        write_row<Call::kValueSize>(r, value_sums[r], 1,
                                    [&](int i, int c) -> auto& { return call_.dv(batch_, i, c); });
      } else {
        write_row<Call::kKeySize>(r, key_sums[r], Call::kScale,
                                  [&](int i, int c) -> auto& { return call_.dq(batch_, i, c); });
      }
    }
  }

  const Call& call_;
  Shared& shared_ = *reinterpret_cast<Shared*>(dynamic_shared_memory());
  Tile tile_;
  int batch_;
  int first_;  // Of the owned rows.
  int count_;
  int begin_;  // Of the walk.
  int end_;
  Reach all_[kBands];    // What every owned row sees.
  bool is_seen_by_all_;  // This thread's share of the others that were fetched last.
};

template <class Call>
void attend(const Call& call) {
  TiledAttention<Call, Pass::Forward>(call, blockIdx.x / call.batches()).run();
}

/// Both passes share one launch, so that each fills the other's gaps.
template <class Call>
void attend_backward(const Call& call) {
  const int turn = blockIdx.x / call.batches();
  if (turn % 2 == 0) {
    TiledAttention<Call, Pass::MemoryGradient>(call, turn / 2).run();
  } else {
    TiledAttention<Call, Pass::QueryGradient>(call, turn / 2).run();
  }
}

}  // namespace einloom
