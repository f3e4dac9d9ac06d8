#pragma once

// The steps of attention between its products, for logits that are stored: mixing, bias, masks,
// softmax, mixing and dropout, and their gradients. A warp takes one query with all its heads.
//
// `Call` is generated. Its tables are functions of the entry of the batch, head, query and key.

#include "attention_rules.cuh"

namespace einloom {

template <class Call>
class AttentionRow {
  static constexpr int kWarps = 4;
  static constexpr int kHeads = Call::kSoftmaxHeads;
  template <int kCount>
  struct Heads {
    float of[kCount] = {};
  };
  // Without a mixing, this is the identity.
  template <int kFrom, int kTo>
  struct alignas(16) Mixing {
    template <class Read>
    void fill(Read read) {
      for (int i = threadIdx.x; i < kFrom * kTo; i += 32 * kWarps)
        at[i / kTo][i % kTo] = read(i / kTo, i % kTo);
    }
    Heads<kTo> forward(const Heads<kFrom>& x) const {
      Heads<kTo> y;
#pragma unroll
      for (int g = 0; g < kFrom; ++g) {
#pragma unroll
        for (int h = 0; h < kTo; ++h) y.of[h] = fma(x.of[g], at[g][h], y.of[h]);
      }
      return y;
    }
    Heads<kFrom> backward(const Heads<kTo>& y) const {
      Heads<kFrom> x;
#pragma unroll
      for (int g = 0; g < kFrom; ++g) {
#pragma unroll
        for (int h = 0; h < kTo; ++h) x.of[g] = fma(y.of[h], at[g][h], x.of[g]);
      }
      return x;
    }
    float at[kFrom][kTo];
  };
  struct Shared {
    Mixing<Call::kKeyHeads, kHeads> before;
    Mixing<kHeads, Call::kValueHeads> after;
  };

 public:
  explicit AttentionRow(const Call& call) : call_(call) {
    const int blocks = (call.queries() + kWarps - 1) / kWarps;
    batch_ = blockIdx.x / blocks;
    query_ = blockIdx.x % blocks * kWarps + threadIdx.x / 32;
  }

  void run() {
    shared_.before.fill([&](int g, int h) { return call_.logits_mixing(batch_, g, h); });
    shared_.after.fill([&](int g, int h) { return call_.weights_mixing(batch_, g, h); });
    __syncthreads();
    if (query_ >= call_.queries()) return;
    find_sums();
    Heads<kHeads> means;
    for_each_key([&](int key, bool is_seen) {
      Heads<kHeads> p;
      Heads<Call::kValueHeads> weights;
      if (is_seen) {
        p = probabilities(key);
        weights = dropped(shared_.after.forward(p), key);
      }
      each(weights, [&](int h, float x) { set(call_.weights(batch_, h, query_, key), x); });
      if constexpr (Call::kIsBackward) keep_slopes(key, is_seen, p, means);
    });
    if constexpr (Call::kIsBackward) finish_backward(means);
  }

 private:
  template <class T>
  static void set(T& element, float x) {
    element = convert<T>(x);
  }
  template <int kCount, class Visit>
  static void each(Heads<kCount>& heads, Visit visit) {
#pragma unroll
    for (int h = 0; h < kCount; ++h) visit(h, heads.of[h]);
  }

  template <class Visit>
  void for_each_key(Visit visit) const {
#pragma unroll 1
    for (int key = threadIdx.x % 32; key < call_.keys(); key += 32) {
      bool is_seen = true;
#pragma unroll
      for (int band = 0; band < Call::kBands; ++band) {
        const int64 distance = int64{call_.number(band, true, batch_, key)} -
                               call_.number(band, false, batch_, query_);
        is_seen &= Call::low(band) <= distance && distance <= Call::high(band);
      }
      visit(key, is_seen);
    }
  }

  Heads<kHeads> logits(int key) const {
    Heads<Call::kKeyHeads> products;
    each(products,
         [&](int h, float& x) { x = call_.products(batch_, h, query_, key) * Call::kScale; });
    Heads<kHeads> mixed = shared_.before.forward(products);
    each(mixed, [&](int h, float& x) { x += call_.bias(batch_, h, query_, key); });
    return mixed;
  }

  static float exp_of_difference(float x, float peak) {
    return quick_exp2((x - (peak == -kInfinity ? 0 : peak)) * 1.44269504088896341F);
  }

  void find_sums() {
    each(peaks_, [](int, float& peak) { peak = -kInfinity; });
    Heads<kHeads> totals;
    for_each_key([&](int key, bool is_seen) {
      if (!is_seen) return;
      Heads<kHeads> mixed = logits(key);
      each(mixed, [&](int h, float x) {
        const float peak = fmaxf(peaks_.of[h], x);
        totals.of[h] =
            totals.of[h] * exp_of_difference(peaks_.of[h], peak) + exp_of_difference(x, peak);
        peaks_.of[h] = peak;
      });
    });
    each(totals, [&](int h, float total) {
      const float peak = across_threads<1, 32>(peaks_.of[h], Most());
      total = across_threads<1, 32>(total * exp_of_difference(peaks_.of[h], peak), Plus());
      peaks_.of[h] = peak;
      inverses_.of[h] = total == 0 ? 0 : 1 / total;
    });
  }

  Heads<kHeads> probabilities(int key) const {
    Heads<kHeads> p = logits(key);
    each(p, [&](int h, float& x) { x = exp_of_difference(x, peaks_.of[h]) * inverses_.of[h]; });
    return p;
  }

  Heads<Call::kValueHeads> dropped(Heads<Call::kValueHeads> weights, int key) const {
    each(weights, [&](int h, float& x) { x *= call_.dropout(batch_, h, query_, key); });
    return weights;
  }

  // Applies the dropout to the weights' gradient in place, and adds to its mean under `p`.
  void keep_slopes(int key, bool is_seen, Heads<kHeads> p, Heads<kHeads>& means) const {
    each(p, [&](int h, float x) { call_.probabilities(batch_, h, query_, key) = x; });
    if (!is_seen) return;
    Heads<Call::kValueHeads> slopes = dropped(weight_slopes(key), key);
    if constexpr (Call::kHasDropout) {
      each(slopes, [&](int h, float x) { call_.weight_slopes(batch_, h, query_, key) = x; });
    }
    Heads<kHeads> mixed = shared_.after.backward(slopes);
    each(mixed, [&](int h, float x) { means.of[h] += p.of[h] * x; });
  }

  Heads<Call::kValueHeads> weight_slopes(int key) const {
    Heads<Call::kValueHeads> slopes;
    each(slopes, [&](int h, float& x) { x = call_.weight_slopes(batch_, h, query_, key); });
    return slopes;
  }

  void finish_backward(Heads<kHeads> means) const {
    each(means, [](int, float& mean) { mean = across_threads<1, 32>(mean, Plus()); });
    for_each_key([&](int key, bool is_seen) {
      Heads<kHeads> slopes;
      Heads<Call::kKeyHeads> unmixed;
      if (is_seen) {
        slopes = shared_.after.backward(weight_slopes(key));
        each(slopes, [&](int h, float& x) {
          x = call_.probabilities(batch_, h, query_, key) * (x - means.of[h]);
        });
        unmixed = shared_.before.backward(slopes);
      }
      each(slopes, [&](int h, float x) {
        call_.logit_slopes(batch_, h, query_, key) = x * Call::kLogitSlopeFactor;
      });
      each(unmixed, [&](int h, float x) {
        set(call_.product_slopes(batch_, h, query_, key), x * Call::kScale);
      });
    });
  }

  const Call& call_;
  Shared& shared_ = *reinterpret_cast<Shared*>(dynamic_shared_memory());
  int batch_;
  int query_;
  Heads<kHeads> peaks_;
  Heads<kHeads> inverses_;
};

}  // namespace einloom
