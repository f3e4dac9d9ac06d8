#include "einloom/runtime/array_einsum.h"

#include <array>
#include <cstdlib>
#include <limits>

#include "einloom/base/fail.h"
#include "einloom/base/memory.h"
#include "einloom/base/system_limits.h"
#include "einloom/runtime/array_contraction.h"
#include "einloom/runtime/array_copy.h"
#include "einloom/runtime/array_plan_cache.h"

namespace einloom {

struct ArrayPlan {
  DType dtype;
  Extents shape;
  Extents strides;
  /// Whether the strides are those of the call's `out`, and not of a new array.
  bool writes_out;
  ArrayContraction contraction;

  Array run(std::span<const Array> operands, const std::optional<Gpu>& gpu) const {
    Array result = new_array(dtype, shape, strides, "the result of a contraction", gpu);
    contraction.run(operands, result, gpu);
    return result;
  }
};

namespace {

// Two operands only need room to sum out labels that one of them has. The kernels' packing buffers
// take the other half of the 32 MiB that such a contraction may use.
constexpr Index kTwoOperandMemoryLimit = Index{16} << 20;

// NumPy's limit. More axes would be almost all of size 1.
constexpr std::size_t kMaxResultRank = 64;

Index default_memory_limit(std::size_t operand_count, bool is_on_gpu) {
  if (is_on_gpu) return std::numeric_limits<Index>::max();
  if (operand_count <= 2) return kTwoOperandMemoryLimit;
  // Asked once: it takes longer than planning, and equal calls should get equal plans.
  static const Index available = available_memory().value_or(std::numeric_limits<Index>::max());
  return std::max(available / 2, kTwoOperandMemoryLimit);
}

Extents column_major_strides(Extents shape) {
  std::ranges::reverse(shape);
  Extents strides = row_major_strides(shape);
  std::ranges::reverse(strides);
  return strides;
}

bool is_column_major(const Array& array) {
  return Array(array.dtype(), Extents(array.shape().rbegin(), array.shape().rend()),
               Extents(array.strides().rbegin(), array.strides().rend()), nullptr)
      .is_contiguous();
}

ContractionTypes types_of(std::span<const Array> operands, const EinsumOptions& options) {
  std::vector<DType> dtypes(operands.size());
  std::ranges::transform(operands, dtypes.begin(), &Array::dtype);
  const auto out = options.out ? std::optional(options.out->dtype()) : std::nullopt;
  return einsum_types(dtypes, options.dtype, out, options.casting);
}

ResolvedEinsum resolve(std::string_view equation, std::span<const Array> operands) {
  std::vector<Extents> shapes(operands.size());
  std::ranges::transform(operands, shapes.begin(), &Array::shape);
  return resolve_einsum(parse_equation(equation), shapes);
}

// Lists each operand's labels in the order of its strides, which the intermediates then follow.
Network in_memory_order(const ResolvedEinsum& einsum, std::span<const Array> operands) {
  Network network = einsum.network;
  Extents reach(network.sizes.size());
  for (std::size_t i = 0; i < operands.size(); ++i) {
    Labels& labels = network.operands[i];
    const Extents strides = strides_by_label(labels, einsum.operand_axes[i], operands[i].strides());
    for (std::size_t j = 0; j < labels.size(); ++j) reach[labels[j]] = std::abs(strides[j]);
    std::ranges::sort(labels, {}, [&](int label) { return std::pair(-reach[label], label); });
  }
  return network;
}

Schedule schedule_of(const ResolvedEinsum& einsum, std::span<const Array> operands,
                     DType accumulator, const EinsumOptions& options) {
  const Network network = in_memory_order(einsum, operands);
  return slice_to_fit(network, order_contractions(network, options.optimize), accumulator,
                      options.memory_limit.value_or(
                          default_memory_limit(operands.size(), options.gpu.has_value())));
}

std::shared_ptr<const ArrayPlan> make_plan(const ResolvedEinsum& einsum,
                                           std::span<const Array> operands, ContractionTypes types,
                                           const EinsumOptions& options) {
  const Extents shape = einsum.output_shape();
  if (shape.size() > kMaxResultRank) {
    fail("einsum: a result has at most {} axes, but this one needs {}.", kMaxResultRank,
         shape.size());
  }
  const std::optional<Array>& out = options.out;
  if (out && out->shape() != shape) {
    fail("einsum: out has shape {}, but the result has shape {}.", to_string(out->shape()),
         to_string(shape));
  }
  byte_count(types.result, shape);  // Refuses one that is too large, before any planning.
  const bool writes_out = out && out->dtype() == types.result && !may_overlap_itself(*out);
  const bool fortran = options.order == ResultOrder::Fortran ||
                       (options.order == ResultOrder::FortranIfAllOperandsAre &&
                        std::ranges::all_of(operands, is_column_major));
  Extents strides = fortran ? column_major_strides(shape) : row_major_strides(shape);
  if (writes_out) strides = out->strides();
  ArrayContraction contraction(einsum, schedule_of(einsum, operands, types.accumulator, options),
                               operands, types, strides);
  if (options.gpu) {
    Extents alignments;
    for (const Array& operand : operands)
      alignments.push_back(cuda::alignment_of(operand.raw_data()));
    alignments.push_back(cuda::alignment_of(writes_out ? out->raw_data() : nullptr));
    contraction.plan_for(*options.gpu, alignments);
  } else {
    contraction.plan_for_host();
  }
  return std::make_shared<const ArrayPlan>(
      ArrayPlan{types.result, shape, std::move(strides), writes_out, std::move(contraction)});
}

enum class Function : std::uint8_t { Einsum, DotGeneral };

// The thread's own key, whose buffer saves an allocation per call.
PlanKey& start_key(Function function, std::span<const Array> operands, std::optional<DType> dtype,
                   const std::optional<Gpu>& gpu) {
  thread_local PlanKey key;
  key.clear();
  key.add(static_cast<Index>(function));
  key.add(dtype ? static_cast<Index>(*dtype) : -1);
  key.add(static_cast<Index>(operands.size()));
  for (const Array& operand : operands) key.add_layout(operand);
  key.add(gpu ? 2 * gpu->device + (gpu->allows_tf32 ? 1 : 0) : -1);
  if (!gpu) return key;
  for (const Array& operand : operands) key.add(cuda::alignment_of(operand.raw_data()));
  return key;
}

std::shared_ptr<const ArrayPlan> einsum_plan(std::string_view equation,
                                             std::span<const Array> operands,
                                             const EinsumOptions& options) {
  PlanKey& key = start_key(Function::Einsum, operands, options.dtype, options.gpu);
  key.add_list(equation);
  const std::optional<Path>& path = options.optimize.path;
  key.add_list(std::array<std::uint8_t, 6>{
      static_cast<std::uint8_t>(options.order), static_cast<std::uint8_t>(options.casting),
      options.optimize.thorough, path.has_value(), options.memory_limit.has_value(),
      options.out.has_value()});
  if (options.memory_limit) key.add(*options.memory_limit);
  if (options.out) key.add_layout(*options.out);
  if (options.out && options.gpu) key.add(cuda::alignment_of(options.out->raw_data()));
  if (path) std::ranges::for_each(*path, [&](const auto& entry) { key.add_list(entry); });
  return cached_plan(key, [&] {
    const ResolvedEinsum einsum = resolve(equation, operands);
    return make_plan(einsum, operands, types_of(operands, options), options);
  });
}

// The kernels convert straight to the accumulator, which would skip the rounding to a half type.
std::vector<Array> rounded_to(DType dtype, std::vector<Array> operands,
                              const std::optional<Gpu>& gpu) {
  for (Array& operand : operands) {
    if (!can_cast(operand.dtype(), dtype, Casting::Safe)) operand = astype(operand, dtype, gpu);
  }
  return operands;
}

Array run_einsum(std::string_view equation, std::span<const Array> operands,
                 const EinsumOptions& options) {
  const std::shared_ptr<const ArrayPlan> plan = einsum_plan(equation, operands, options);
  if (!options.out) return plan->run(operands, options.gpu);
  const Array& out = *options.out;
  if (!plan->writes_out) {
    copy_into(out, plan->run(operands, options.gpu), options.gpu);
  } else if (std::ranges::any_of(operands, [&](const Array& x) { return may_overlap(x, out); })) {
    EinsumOptions apart = options;
    apart.out = new_array(out.dtype(), out.shape(), row_major_strides(out.shape()), "an array",
                          options.gpu);
    copy_into(out, run_einsum(equation, operands, apart), options.gpu);
  } else {
    plan->contraction.run(operands, out, options.gpu);
  }
  return out;
}

}  // namespace

Array einsum(std::string_view equation, const std::vector<Array>& operands,
             const EinsumOptions& options) {
  if (options.dtype && is_half(*options.dtype)) {
    return run_einsum(
        equation, rounded_to(types_of(operands, options).result, operands, options.gpu), options);
  }
  return run_einsum(equation, operands, options);
}

EinsumPath einsum_path(std::string_view equation, const std::vector<Array>& operands,
                       const EinsumOptions& options) {
  ResolvedEinsum einsum = resolve(equation, operands);
  Schedule schedule =
      schedule_of(einsum, operands, types_of(operands, options).accumulator, options);
  return {std::move(einsum), std::move(schedule)};
}

Array dot_general(const Array& lhs, const Array& rhs, const DotDimensions& dimensions,
                  const DotOptions& options, std::optional<Gpu> gpu) {
  if (gpu && options.precision == std::array{Precision::High, Precision::High})
    gpu->allows_tf32 = true;
  const std::array operands{lhs, rhs};
  PlanKey& key = start_key(Function::DotGeneral, operands, options.preferred_element_type, gpu);
  key.add_list(dimensions.lhs_contracting);
  key.add_list(dimensions.rhs_contracting);
  key.add_list(dimensions.lhs_batch);
  key.add_list(dimensions.rhs_batch);
  const std::shared_ptr<const ArrayPlan> plan = cached_plan(key, [&] {
    const ResolvedEinsum einsum = resolve_dot_general(lhs.shape(), rhs.shape(), dimensions);
    return make_plan(einsum, operands,
                     dot_general_types(lhs.dtype(), rhs.dtype(), options.preferred_element_type),
                     {.gpu = gpu});
  });
  return plan->run(operands, gpu);
}

}  // namespace einloom
