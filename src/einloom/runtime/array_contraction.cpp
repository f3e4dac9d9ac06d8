#include "einloom/runtime/array_contraction.h"

#include <map>

#include "einloom/base/fail.h"
#include "einloom/base/memory.h"
#include "einloom/base/pick.h"
#include "einloom/runtime/array_copy.h"

namespace einloom {
namespace {

void fill_with_zeros(const Array& array) {
  std::complex<double> zero;  // All bits clear, and wide enough for any type.
  copy_into(array, Array(array.dtype(), {}, {}, &zero));
}

Contraction empty_sums(DType dtype, const Extents& shape, const Extents& strides) {
  Contraction sums{{{.extent = 0}}, dtype, {}, accumulator_type(dtype), dtype};
  for (std::size_t axis = 0; axis < shape.size(); ++axis)
    sums.loops.push_back({.extent = shape[axis], .out = strides[axis]});
  return sums;
}

// Both are dense, and `total` has the running total type of `part`.
void add_into(const Array& total, const Array& part) {
  visit_dtype(part.dtype(), [&, count = part.size()]<class T>(T) {
    const auto add = [&]<class Sum>(Sum) {
      auto* sums = static_cast<Sum*>(total.raw_data());
      const auto* terms = static_cast<const T*>(part.raw_data());
      for (Index i = 0; i < count; ++i) sums[i] = sums[i] + convert_element<Sum>(terms[i]);
    };
    if constexpr (IntegerElement<T>) {
      add(std::make_unsigned_t<T>{});
    } else if constexpr (std::is_same_v<T, bool>) {
      add(bool{});
    } else {
      add(std::conditional_t<ComplexElement<T>, std::complex<double>, double>{});
    }
  });
}

// Walks the slices of some labels in C order, keeping each label's range up to date.
class SliceCursor {
 public:
  SliceCursor(const Network& network, const Schedule& schedule, bool summed)
      : network_(network), schedule_(schedule) {
    for (int label = 0; label < network.sizes.size(); ++label) {
      const bool is_summed = std::ranges::count(network.output, label) == 0;
      if (is_summed == summed && schedule.slice_sizes[label] < network.sizes[label]) {
        labels_.push_back(label);
      }
    }
  }

  // Returns false once it is back at the first slice.
  bool advance(Extents& begins, Extents& sizes) const {
    for (std::size_t i = labels_.size(); i-- > 0;) {
      const int label = labels_[i];
      begins[label] = (begins[label] + sizes[label]) % network_.sizes[label];
      sizes[label] = std::min(schedule_.slice_sizes[label], network_.sizes[label] - begins[label]);
      if (begins[label] != 0) return true;
    }
    return false;
  }

 private:
  const Network& network_;
  const Schedule& schedule_;
  Labels labels_;
};

}  // namespace

Extents strides_by_label(const Labels& labels, const Labels& axes, const Extents& strides) {
  Extents sums(labels.size());
  for (std::size_t axis = 0; axis < axes.size(); ++axis) {
    if (axes[axis] == kBroadcastAxis) continue;
    sums[std::ranges::find(labels, axes[axis]) - labels.begin()] += strides[axis];
  }
  return sums;
}

ArrayContraction::ArrayContraction(const ResolvedEinsum& einsum, Schedule schedule,
                                   std::span<const Array> operands, ContractionTypes types,
                                   const Extents& result_strides)
    : network_(einsum.network),
      schedule_(std::move(schedule)),
      accumulator_(types.accumulator),
      result_{types.result, strides_by_label(network_.output, einsum.output_axes, result_strides)},
      zeros_(empty_sums(types.result, einsum.output_shape(), result_strides)),
      has_terms_(std::ranges::count(network_.sizes, 0) == 0),
      starts_from_zeros_(!has_terms_ || einsum.output_axes.size() > network_.output.size()) {
  if (!has_terms_) return;
  if (schedule_.flops > kMaxFlops) {
    fail("einsum: the best plan found takes {:.3g} flops, and the limit is {:.0e}.",
         schedule_.flops, kMaxFlops);
  }
  for (std::size_t i = 0; i < operands.size(); ++i) {
    operands_.push_back(
        {operands[i].dtype(),
         strides_by_label(network_.operands[i], einsum.operand_axes[i], operands[i].strides())});
  }
}

void ArrayContraction::plan_for_host() {
  if (has_terms_ && schedule_.slice_count == 1) kernels_ = plan_kernels(network_.sizes);
}

void ArrayContraction::plan_for(const Gpu& gpu, const Extents& alignments) {
  if (schedule_.slice_count > 1) {
    fail("einsum: on a GPU the intermediates aren't sliced, and they don't fit in memory_limit.");
  }
  std::vector<ChainStep> steps = has_terms_ ? bind_steps(network_.sizes) : std::vector<ChainStep>();
  if (starts_from_zeros_) steps.insert(steps.begin(), {zeros_});
  chain_ = cuda::plan_chain(gpu, steps, alignments);
}

std::vector<ArrayContraction::Kernel> ArrayContraction::plan_kernels(const Extents& sizes) const {
  std::vector<Kernel> kernels;
  for (const ChainStep& step : bind_steps(sizes))
    kernels.push_back({cpu::ContractionPlan(step.contraction), step.result_bytes});
  return kernels;
}

std::vector<ChainStep> ArrayContraction::bind_steps(const Extents& sizes) const {
  std::vector<Layout> values = operands_;
  std::vector<ChainStep> steps;
  std::vector<int> loop_of(sizes.size(), -1);
  for (const ContractionStep& step : schedule_.steps) {
    const bool is_last = &step == &schedule_.steps.back();
    const Extents shape = pick(sizes, step.result);
    const Index result_bytes = is_last ? 0 : byte_count(accumulator_, shape);
    const bool writes_result = is_last && !schedule_.keeps_total;
    values.push_back(writes_result ? result_ : Layout{accumulator_, row_major_strides(shape)});

    Contraction contraction{
        .lhs = values[step.lhs].dtype, .accumulator = accumulator_, .out = values.back().dtype};
    Labels looped;
    const auto add_strides = [&](int value, Index ContractionLoop::* stride) {
      const Labels& labels = labels_of(value, network_, schedule_.steps);
      for (std::size_t i = 0; i < labels.size(); ++i) {
        if (sizes[labels[i]] == 1) continue;
        if (loop_of[labels[i]] < 0) {
          loop_of[labels[i]] = static_cast<int>(looped.size());
          looped.push_back(labels[i]);
          contraction.loops.push_back({.extent = sizes[labels[i]], .lhs = 0, .rhs = 0, .out = 0});
        }
        contraction.loops[loop_of[labels[i]]].*stride = values[value].strides[i];
      }
    };
    add_strides(static_cast<int>(values.size()) - 1, &ContractionLoop::out);
    add_strides(step.lhs, &ContractionLoop::lhs);
    if (step.rhs) {
      add_strides(*step.rhs, &ContractionLoop::rhs);
      contraction.rhs = values[*step.rhs].dtype;
    }
    for (const int label : looped) loop_of[label] = -1;
    steps.push_back({std::move(contraction), step.lhs, step.rhs, result_bytes});
  }
  return steps;
}

void ArrayContraction::run(std::span<const Array> operands, const Array& result,
                           const std::optional<Gpu>& gpu) const {
  if (gpu) {
    std::vector<void*> addresses;
    addresses.reserve(operands.size() + 1);
    for (const Array& operand : operands) addresses.push_back(operand.raw_data());
    addresses.push_back(result.raw_data());
    return chain_(addresses, gpu->stream);
  }
  if (starts_from_zeros_) fill_with_zeros(result);
  if (!has_terms_) return;
  if (kernels_.empty()) return run_slices(operands, result);
  if (kernels_.size() == 1) {
    const ContractionStep& step = schedule_.steps[0];
    kernels_[0].plan.run(operands[step.lhs].raw_data(),
                         step.rhs ? operands[*step.rhs].raw_data() : nullptr, result.raw_data());
    return;
  }
  std::vector<const void*> values;
  values.reserve(operands.size() + kernels_.size());
  for (const Array& operand : operands) values.push_back(operand.raw_data());
  run_kernels(kernels_, std::move(values), result.raw_data());
}

void ArrayContraction::run_kernels(std::span<const Kernel> kernels, std::vector<const void*> values,
                                   void* result) const {
  std::vector<Block> blocks(values.size() + kernels.size());
  for (std::size_t number = 0; number < kernels.size(); ++number) {
    const ContractionStep& step = schedule_.steps[number];
    void* out = result;
    if (number + 1 < kernels.size()) {
      blocks[values.size()] = allocate(kernels[number].result_bytes, "an intermediate of einsum");
      out = blocks[values.size()].get();
    }
    kernels[number].plan.run(values[step.lhs], step.rhs ? values[*step.rhs] : nullptr, out);
    values.push_back(out);
    blocks[step.lhs].reset();
    if (step.rhs) blocks[*step.rhs].reset();
  }
}

void ArrayContraction::run_slices(std::span<const Array> operands, const Array& result) const {
  Extents begins(network_.sizes.size());
  Extents sizes = schedule_.slice_sizes;
  const auto origin = [&](const Array& array, const Layout& layout, const Labels& labels) {
    Index offset = 0;
    for (std::size_t i = 0; i < labels.size(); ++i) offset += begins[labels[i]] * layout.strides[i];
    return static_cast<std::byte*>(array.raw_data()) + offset * size_of(array.dtype());
  };

  // Each ragged label doubles the shapes that a slice can have, so only the latest plans are kept.
  constexpr std::size_t kMostSliceShapes = 64;
  std::map<Extents, std::vector<Kernel>> kernels_by_sizes;
  const auto run_slice = [&](void* out) {
    if (kernels_by_sizes.size() > kMostSliceShapes) kernels_by_sizes.clear();
    std::vector<Kernel>& kernels = kernels_by_sizes[sizes];
    if (kernels.empty()) kernels = plan_kernels(sizes);
    std::vector<const void*> values;
    values.reserve(operands.size() + kernels.size());
    for (std::size_t i = 0; i < operands.size(); ++i) {
      values.push_back(origin(operands[i], operands_[i], network_.operands[i]));
    }
    run_kernels(kernels, std::move(values), out);
  };

  const SliceCursor kept(network_, schedule_, false);
  const SliceCursor summed(network_, schedule_, true);
  do {
    void* const out = origin(result, result_, network_.output);
    if (!schedule_.keeps_total) {
      run_slice(out);
      continue;
    }
    const Array part(accumulator_, pick(sizes, network_.output));
    const Array total(running_total_type(accumulator_), part.shape());
    fill_with_zeros(total);
    do {
      run_slice(part.raw_data());
      add_into(total, part);
    } while (summed.advance(begins, sizes));
    copy_into(Array(result_.dtype, part.shape(), result_.strides, out), total);
  } while (kept.advance(begins, sizes));
}

}  // namespace einloom
