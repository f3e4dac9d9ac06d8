// Attention, one block of queries at a time. Only that block's logits exist at once, and only for
// the tiles of keys that it may see. Half types are widened as they are packed.

#include "einloom/backend/cpu/attention.h"

#include <atomic>

#include "einloom/backend/cpu/attention/visibility.h"
#include "einloom/backend/cpu/threads.h"
#include "einloom/base/interrupt.h"
#include "einloom/base/memory.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "einloom/backend/cpu/attention.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "einloom/backend/cpu/attention/strips-inl.h"

HWY_BEFORE_NAMESPACE();
namespace einloom::cpu::attention::HWY_NAMESPACE {
namespace {

using Pass = prim::AttentionSpec::Pass;
using Heads = Extents AttentionArray::*;

constexpr Index padded(Index size, Index unit) { return (size + unit - 1) / unit * unit; }

// One matrix for each head.
struct Stack {
  Block block;
  Index heads = 0;
  Index head = 0;  // Strides.
  Index row = 0;

  Stack() = default;
  // The extra row keeps the heads out of each other's cache sets. Mixings write whole tiles.
  Stack(Index heads, Index rows, Index columns, Index spare_heads = 0)
      : heads(heads), head((rows + 1) * padded(columns, kWidth)), row(padded(columns, kWidth)) {
    block = allocate(byte_count(DType::Float32, Extents{heads + spare_heads, head}), "attention");
  }
  Matrix operator[](Index h) const {
    return {reinterpret_cast<float*>(block.get()) + h * head, row};
  }
  Matrix by_head() const { return {(*this)[0].data, head}; }
  const Stack& clear() const {
    std::fill_n((*this)[0].data, heads * head, 0.0F);
    return *this;
  }
};

// The arrays that go with the keys, or with the values.
struct Side {
  Heads heads;
  Index AttentionArray::* channel;
  Index count;  // Of heads.
  Index size;
  Stack memory;  // The keys or values.
  Stack memory_gradient;
  Stack block;    // The block's queries, or the gradient of its results.
  Stack scratch;  // One head of that, transposed; or of what the block gives.
};

struct Mixing {
  int operand;
  Heads from;
  Heads to;
  Index from_count;
  Index to_count;
  Stack matrix;
  Stack gradient;
};

class Worker {
 public:
  Worker(const AttentionCall& call, Pointers in, Pointers out)
      : call_(call),
        spec_(call.spec),
        in_(in),
        out_(out),
        visible_(call, in, kRows, kWidth),
        keys_(make_side(&AttentionArray::key_heads, &AttentionArray::key, call.key_size)),
        values_(make_side(&AttentionArray::value_heads, &AttentionArray::value, call.value_size)),
        before_(make_mixing(spec_.logits_mixing, keys_.heads, &AttentionArray::softmax_heads)),
        after_(make_mixing(spec_.weights_mixing, &AttentionArray::softmax_heads, values_.heads)) {
    const Index heads = std::max({call.key_heads, call.softmax_heads, call.value_heads});
    const auto strips = [&] {
      const Index spare = before_ || after_ ? padded(heads, kRows) - heads : 0;
      return Stack(heads, padded(call.keys, kRows), kWidth, spare);
    };
    const bool is_forward = spec_.pass == Pass::Forward;
    weights_ = strips();
    if (before_) products_ = strips();
    if (after_ || spec_.dropout_key || !is_forward) {
      mixed_ = is_forward && before_ ? products_ : strips();
    }
    if (after_ && !is_forward) slopes_ = strips();
    if (spec_.dropout_key) keeps_ = strips();
  }

  // The blocks `part`, `part + parts`, … of one entry of the batch.
  void run(Index batch, Index part, Index parts) {
    start_batch(batch);
    for (first_ = part * kWidth; first_ < call_.queries; first_ += parts * kWidth) {
      check_interrupt();
      queries_ = std::min(kWidth, call_.queries - first_);
      visible_.select_queries(first_);
      find_weights();
      if (spec_.pass == Pass::Forward) {
        write_block(final_weights(), values_, 1);
      } else {
        backward();
      }
    }
    if (spec_.pass == Pass::Backward) finish_batch();
  }

 private:
  Index count_of(Heads heads) const { return std::ssize(call_.draws.*heads); }

  Side make_side(Heads heads, Index AttentionArray::* channel, Index size) const {
    const Index count = count_of(heads);
    const Index rows = padded(call_.keys, kRows);
    return {heads,
            channel,
            count,
            size,
            Stack(count, rows, size).clear(),
            spec_.pass == Pass::Backward ? Stack(count, rows, size) : Stack(),
            Stack(count, kWidth, size).clear(),
            Stack(1, kWidth, size)};
  }

  std::optional<Mixing> make_mixing(std::optional<int> operand, Heads from, Heads to) const {
    if (!operand) return {};
    const Stack matrix(1, padded(count_of(from), kRows), count_of(to));
    return Mixing{*operand,
                  from,
                  to,
                  count_of(from),
                  count_of(to),
                  matrix.clear(),
                  Stack(1, count_of(from), count_of(to))};
  }

  // One head of an array, from the block's first query on if it has queries.
  Region region(const AttentionArray& x, void* data, const Side& side, Index h) const {
    return {x.dtype, data, x.batches[batch_] + (x.*side.heads)[h] + first_ * x.query,
            x.query + x.memory, x.*side.channel};
  }

  template <class Visitor>
  void each_entry(const Mixing& mixing, const AttentionArray& x, Visitor visit) const {
    for (Index g = 0; g < mixing.from_count; ++g) {
      for (Index h = 0; h < mixing.to_count; ++h) {
        visit(g * mixing.matrix.row + h,
              x.batches[batch_] + (x.*mixing.from)[g] + (x.*mixing.to)[h]);
      }
    }
  }

  void start_batch(Index batch) {
    batch_ = batch;
    visible_.select_batch(batch);
    for (const int operand : {1, 2}) {
      const Side& side = operand == 1 ? keys_ : values_;
      for (Index h = 0; h < side.count; ++h) {
        pack(region(call_.inputs[operand], in_[operand], side, h), side.memory[h], call_.keys,
             side.size);
      }
      side.memory_gradient.clear();
    }
    for (const auto* each : {&before_, &after_}) {
      if (!each->has_value()) continue;
      const Mixing& mixing = **each;
      each_entry(mixing, call_.inputs[mixing.operand], [&](Index packed, Index offset) HWY_ATTR {
        mixing.matrix[0].data[packed] = static_cast<const float*>(in_[mixing.operand])[offset];
      });
      mixing.gradient.clear();
    }
  }

  void finish_batch() const {
    for (const int result : {1, 2}) {
      const Side& side = result == 1 ? keys_ : values_;
      for (Index h = 0; h < side.count; ++h) {
        unpack(side.memory_gradient[h], region(call_.outputs[result], out_[result], side, h),
               call_.keys, side.size, result == 1 ? scale() : 1);
      }
    }
    int result = 3;
    for (const auto* each : {&before_, &after_}) {
      if (!each->has_value()) continue;
      const Mixing& mixing = **each;
      each_entry(mixing, call_.outputs[result], [&](Index packed, Index offset) HWY_ATTR {
        static_cast<float*>(out_[result])[offset] = mixing.gradient[0].data[packed];
      });
      ++result;
    }
  }

  float scale() const { return static_cast<float>(spec_.scale); }

  // Packs the block's rows of an operand, and multiplies them by the side's visible memory.
  void read_block(int operand, const Side& side, float factor, const Stack& strips) const {
    if (queries_ < kWidth) side.block.clear();
    const Matrix lanes{side.scratch[0].data, kWidth};
    for (Index h = 0; h < side.count; ++h) {
      pack(region(call_.inputs[operand], in_[operand], side, h), side.block[h], queries_,
           side.size);
      transpose_block(side.block[h], lanes.data, side.size, factor);
      for (const auto [key, row, count] : visible_.runs) {
        multiply<false>(side.memory[h].from_row(key), lanes, strips[h].from_row(row), count,
                        side.size, kWidth);
      }
    }
  }

  // Result 0 is the side's visible memory, weighted by the strips.
  void write_block(const Stack& strips, const Side& side, float factor) const {
    constexpr Index kDepth = 128;  // So many rows of both operands stay in L1.
    for (Index h = 0; h < side.count; ++h) {
      side.scratch.clear();
      for (const auto [key, row, count] : visible_.runs) {
        for (Index done = 0; done < count; done += kDepth) {
          multiply<true>(strips[h].from_row(row + done).transposed(),
                         side.memory[h].from_row(key + done), side.scratch[0], queries_,
                         std::min(kDepth, count - done), side.size);
        }
      }
      unpack(side.scratch[0], region(call_.outputs[0], out_[0], side, h), queries_, side.size,
             factor);
    }
  }

  void add_memory_gradient(const Stack& strips, const Side& side) const {
    for (Index h = 0; h < side.count; ++h) {
      for (const auto [key, row, count] : visible_.runs) {
        multiply<true>(strips[h].from_row(row), side.block[h],
                       side.memory_gradient[h].from_row(key), count, queries_, side.size);
      }
    }
  }

  Index elements() const { return visible_.rows * kWidth; }

  void mix(const Mixing& mixing, const Stack& x, const Stack& y) const {
    multiply<false>(mixing.matrix[0].transposed(), x.by_head(), y.by_head(), mixing.to_count,
                    mixing.from_count, elements());
  }

  // `x` was mixed, and `slopes` belong to the result. `x_slopes` may be any other strips.
  void unmix(const Mixing& mixing, const Stack& x, const Stack& slopes,
             const Stack& x_slopes) const {
    add_row_products(x.by_head(), mixing.from_count, slopes.by_head(), mixing.to_count,
                     mixing.gradient[0], elements());
    multiply<false>(mixing.matrix[0], slopes.by_head(), x_slopes.by_head(), mixing.from_count,
                    mixing.to_count, elements());
  }

  // Visits the row of the strip for each visible key, with the offset in `x` of its first query.
  template <class Visitor>
  HWY_INLINE void each_row(Matrix strip, const AttentionArray& x, Index head, Visitor visit) const {
    const Index start = x.batches[batch_] + head + first_ * x.query;
    for (const auto [key, row, count] : visible_.runs) {
      for (Index j = 0; j < std::min(count, call_.keys - key); ++j) {
        visit(strip.from_row(row + j).data, start + (key + j) * x.memory);
      }
    }
  }

  void find_weights() const {
    read_block(0, keys_, scale(), before_ ? products_ : weights_);
    if (before_) mix(*before_, products_, weights_);
    for (Index h = 0; h < call_.softmax_heads; ++h) {
      if (spec_.bias) {
        const AttentionArray& x = call_.inputs[*spec_.bias];
        const auto* const bias = static_cast<const float*>(in_[*spec_.bias]);
        each_row(weights_[h], x, x.softmax_heads[h], [&](float* row, Index offset) HWY_ATTR {
          for (Index i = 0; i < queries_; ++i) row[i] += bias[offset + i * x.query];
        });
      }
      hide(weights_[h]);
      softmax(weights_[h].data, visible_.rows);
    }
    if (spec_.dropout_key) draw_keeps(*static_cast<const std::uint64_t*>(in_[*spec_.dropout_key]));
  }

  void hide(Matrix strip) const {
    for (const auto [key, row, count] : visible_.partial_tiles) {
      const Index real = std::min(count, call_.keys - key);
      for (const Visibility::Band& band : visible_.bands) {
        for (Index j = 0; j < real; ++j) {
          hide_outside(strip.from_row(row + j).data, band.memory[key + j], band.low.data(),
                       band.high.data());
        }
      }
      std::fill(strip.from_row(row + real).data, strip.from_row(row + count).data, kHidden);
    }
  }

  void draw_keeps(std::uint64_t key) const {
    const auto rate = static_cast<float>(spec_.dropout_rate);
    const Index step = call_.draws.query;
    for (Index h = 0; h < call_.value_heads; ++h) {
      std::fill_n(keeps_[h].data, elements(), 0.0F);
      each_row(keeps_[h], call_.draws, call_.draws.value_heads[h],
               [=](float* row, Index draw) HWY_ATTR {
                 for (Index i = 0; i < kWidth; ++i) {
                   row[i] = AttentionCall::dropout_factor(key, draw + i * step, rate);
                 }
               });
    }
  }

  // Into mixed_.
  void drop(const Stack& x) const {
    for (Index h = 0; h < call_.value_heads; ++h) {
      for (Index n = 0; n < elements(); n += kLanes) {
        store(load(x[h].data + n) * load(keeps_[h].data + n), mixed_[h].data + n);
      }
    }
  }

  const Stack& final_weights() const {
    if (after_) mix(*after_, weights_, mixed_);
    if (spec_.dropout_key) drop(after_ ? mixed_ : weights_);
    return after_ || spec_.dropout_key ? mixed_ : weights_;
  }

  void backward() const {
    read_block(static_cast<int>(in_.size()) - 1, values_, 1, mixed_);
    if (spec_.dropout_key) drop(mixed_);
    if (after_) unmix(*after_, weights_, mixed_, slopes_);
    const Stack& slopes = after_ ? slopes_ : mixed_;
    for (Index h = 0; h < call_.softmax_heads; ++h) {
      softmax_gradient(weights_[h].data, slopes[h].data, visible_.rows);
    }
    if (spec_.pass == Pass::BiasBackward) return add_bias_gradient(slopes);
    if (before_) unmix(*before_, products_, slopes, products_);
    add_memory_gradient(before_ ? products_ : slopes, keys_);
    write_block(before_ ? products_ : slopes, keys_, scale());
    add_memory_gradient(final_weights(), values_);
  }

  void add_bias_gradient(const Stack& slopes) const {
    const AttentionArray& x = call_.outputs[0];
    auto* const sums = static_cast<float*>(out_[0]);
    for (Index h = 0; h < call_.softmax_heads; ++h) {
      for (Index i = 0; batch_ % call_.sharing == 0 && i < queries_; ++i) {
        float* const row = sums + x.batches[batch_] + x.softmax_heads[h] + (first_ + i) * x.query;
        for (Index j = 0; j < call_.keys; ++j) row[j * x.memory] = 0;
      }
      each_row(slopes[h], x, x.softmax_heads[h], [&](const float* row, Index offset) HWY_ATTR {
        for (Index i = 0; i < queries_; ++i) sums[offset + i * x.query] += row[i];
      });
    }
  }

  const AttentionCall& call_;
  const prim::AttentionSpec& spec_;
  Pointers in_;
  Pointers out_;
  Visibility visible_;
  Side keys_;
  Side values_;
  std::optional<Mixing> before_;  // The softmax.
  std::optional<Mixing> after_;
  // Strips.
  Stack products_;  // Before the first mixing.
  Stack weights_;   // The logits, and then their softmax.
  Stack mixed_;     // The weights after the second mixing and dropout, or their gradient.
  Stack slopes_;    // That gradient, before the second mixing.
  Stack keeps_;     // The dropout's factors.
  Index batch_ = 0;
  Index first_ = 0;  // The block's first query, and how many it has.
  Index queries_ = 0;
};

}  // namespace

void run_attention(const AttentionCall& call, Pointers in, Pointers out) {
  // Fewer products than this take less time than waking another thread.
  constexpr double kSharedProducts = 1 << 16;
  const double products = static_cast<double>(call.batches) * call.softmax_heads * call.queries *
                          call.keys * (call.key_size + call.value_size);
  const Index threads = products < kSharedProducts ? 1 : thread_count();
  // A few units of work for each thread even out the load.
  const Index wanted = threads == 1 ? 1 : 4 * threads;
  const Index groups = call.batches / call.sharing;
  // All blocks add to the gradients of the keys and values, so that pass keeps them together.
  const Index parts = call.spec.pass == Pass::Backward
                          ? 1
                          : std::min(divide_up(wanted, groups), divide_up(call.queries, kWidth));
  const Index units = groups * parts;
  // Neighbouring heads share cache lines, so a thread takes several units at once.
  const Index portion = divide_up(units, 2 * wanted);
  std::atomic<Index> next = 0;
  parallel_for(std::min(units, threads), [&](Index /*task*/) HWY_ATTR {
    Worker worker(call, in, out);
    for (Index first = 0; (first = next.fetch_add(portion)) < units;) {
      for (Index unit = first; unit < std::min(units, first + portion); ++unit) {
        for (Index member = 0; member < call.sharing; ++member) {
          worker.run(unit / parts * call.sharing + member, unit % parts, parts);
        }
      }
    }
  });
}

}  // namespace einloom::cpu::attention::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace einloom::cpu {
namespace attention {

HWY_EXPORT(run_attention);

static void run(const AttentionCall& call, Pointers in, Pointers out) {
  HWY_DYNAMIC_DISPATCH(run_attention)(call, in, out);
}

}  // namespace attention

HostKernel attention_kernel(const BoundCall& bound) {
  return
      [call = AttentionCall(bound)](Pointers in, Pointers out) { attention::run(call, in, out); };
}

}  // namespace einloom::cpu
#endif
