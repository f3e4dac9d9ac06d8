#include "einloom/backend/reference/fused.h"

#include <map>

#include "einloom/backend/reference/elements.h"
#include "einloom/base/fail.h"
#include "einloom/prim/scalar_math.h"

namespace einloom::reference {
namespace {

using Function = Scalar (*)(const Scalar&, const Scalar&);

/// `function` on operands of `dtype`, or of float32 in place of a half type.
Function find_function(ScalarFunction function, DType dtype) {
  const Function found = visit_dtype(accumulator_type(dtype), [&]<class T>(T) {
    return scalar_math::visit_function(function, []<ScalarFunction F>() -> Function {
      if constexpr (scalar_math::Defined<F, T>) {
        return [](const Scalar& a, const Scalar& b) {
          return Scalar(scalar_math::evaluate<F>(a.as<T>(), b.as<T>()));
        };
      }
      return nullptr;
    });
  });
  if (found == nullptr) {
    fail<TypeError>("scalar function {} doesn't take {}", static_cast<int>(function),
                    name_of(dtype));
  }
  return found;
}

Scalar apply(const FusedLoop& loop, const ScalarStep& step, const std::vector<Scalar>& values) {
  const Scalar& a = values[step.operands[0]];
  const Scalar& b = step.operands[1] < 0 ? a : values[step.operands[1]];
  if (step.function == ScalarFunction::Cast) return a;
  if (step.function == ScalarFunction::Where) return a.as<bool>() ? b : values[step.operands[2]];
  if (step.function == ScalarFunction::Uniform) {
    const std::uint64_t bits = threefry(a.as<std::uint64_t>(), b.as<std::uint64_t>());
    if (step.dtype == DType::Float32) return uniform_from_bits<float>(bits);
    return uniform_from_bits<double>(bits);
  }
  return find_function(step.function, loop.steps[step.operands[0]].dtype)(a, b);
}

Scalar load(const void* data, DType dtype, Index offset) {
  return visit_dtype(dtype,
                     [&]<class T>(T) { return Scalar(static_cast<const T*>(data)[offset]); });
}

void store(void* data, DType dtype, Index offset, const Scalar& value) {
  visit_dtype(dtype, [&]<class T>(T) { static_cast<T*>(data)[offset] = value.as<T>(); });
}

Scalar evaluate(const FusedLoop& loop, const ScalarStep& step, const Extents& position,
                std::span<void* const> inputs, const std::vector<Scalar>& values) {
  switch (step.kind) {
    case ScalarStep::Kind::Load:
      return load(inputs[step.input], step.dtype, offset_at(step.strides, position));
    case ScalarStep::Kind::Constant:
      return step.constant;
    case ScalarStep::Kind::Position:
      return step.constant.as<std::uint64_t>() +
             static_cast<std::uint64_t>(offset_at(step.strides, position));
    case ScalarStep::Kind::Apply:
      break;
  }
  return apply(loop, step, values);
}

/// The totals of a reduced output by offset, each at the identity.
std::map<Index, Scalar> start_totals(const FusedLoop& loop, const LoopOutput& output) {
  std::map<Index, Scalar> totals;
  Extents kept = loop.extents;
  for (std::size_t axis = 0; axis < kept.size(); ++axis) {
    if (output.strides[axis] == 0) kept[axis] = 1;
  }
  if (!output.combiner || element_count(kept) == 0) return totals;
  const Scalar identity = identity_of(*output.combiner, loop.steps[output.step].dtype);
  Extents position(kept.size());
  do {
    totals[offset_at(output.strides, position)] = identity;
  } while (next_position(position, kept));
  return totals;
}

}  // namespace

void run_fused_loop(const FusedLoop& loop, std::span<void* const> inputs,
                    std::span<void* const> outputs) {
  std::vector<std::map<Index, Scalar>> totals;
  totals.reserve(loop.outputs.size());
  for (const LoopOutput& output : loop.outputs) totals.push_back(start_totals(loop, output));

  std::vector<Scalar> values(loop.steps.size());
  Extents position(loop.extents.size());
  for (bool more = element_count(loop.extents) > 0; more;
       more = next_position(position, loop.extents)) {
    for (std::size_t i = 0; i < values.size(); ++i) {
      const ScalarStep& step = loop.steps[i];
      values[i] = evaluate(loop, step, position, inputs, values).rounded_to(step.dtype);
    }
    for (std::size_t i = 0; i < loop.outputs.size(); ++i) {
      const LoopOutput& output = loop.outputs[i];
      const Scalar& value = values[output.step];
      const Index offset = offset_at(output.strides, position);
      if (output.combiner) {  // Totals are kept in the widest type of their kind.
        Scalar& total = totals[i][offset];
        total =
            find_function(scalar_math::function_of(*output.combiner), value.dtype())(total, value);
      } else {
        store(outputs[i], loop.steps[output.step].dtype, offset, value);
      }
    }
  }

  for (std::size_t i = 0; i < loop.outputs.size(); ++i) {
    for (const auto& [offset, total] : totals[i]) {
      store(outputs[i], loop.steps[loop.outputs[i].step].dtype, offset, total);
    }
  }
}

}  // namespace einloom::reference
