#include "einloom/backend/cpu/fused/simplify.h"

#include <map>

#include "einloom/backend/cpu/fused/kernels.h"

namespace einloom::cpu::fused {
namespace {

using Kind = ScalarStep::Kind;

/// Rewrites steps into those that have kernels.
class StepRewriter {
 public:
  explicit StepRewriter(const FusedLoop& loop) : old_(loop.steps), renamed_(old_.size(), -1) {
    std::vector<bool> used(old_.size());
    for (const LoopOutput& output : loop.outputs) used[output.step] = true;
    for (std::size_t i = old_.size(); i-- > 0;) {
      for (const int operand : old_[i].operands) {
        if (used[i] && operand >= 0) used[operand] = true;
      }
    }
    for (std::size_t i = 0; i < old_.size(); ++i) {
      if (used[i] && old_[i].kind == Kind::Apply) renamed_[i] = apply(old_[i]);
    }
  }

  int renamed(int old) {
    if (renamed_[old] < 0) renamed_[old] = add(old_[old]);
    return renamed_[old];
  }

  int widened(int step) { return cast(step, accumulator_type(steps_[step].dtype)); }

  std::vector<ScalarStep> take_steps() { return std::move(steps_); }

 private:
  int add(ScalarStep step) {
    steps_.push_back(std::move(step));
    return static_cast<int>(steps_.size()) - 1;
  }

  int apply(ScalarStep step) {
    const DType result = step.dtype;
    if (step.function == ScalarFunction::Cast) return cast(renamed(step.operands[0]), result);
    // A value that is computed is in float32 already, where its sign costs a chain less.
    const bool sets_sign = is_half(result) && changes_only_sign(step.function) &&
                           old_[step.operands[0]].kind == Kind::Load;
    const bool computes = step.function != ScalarFunction::Where && !sets_sign;
    for (int& operand : step.operands) {
      if (operand >= 0) operand = computes ? widened(renamed(operand)) : renamed(operand);
    }
    if (computes) step.dtype = accumulator_type(result);
    return cast(add(std::move(step)), result);
  }

  int cast(int step, DType to) {
    const DType from = steps_[step].dtype;
    if (from == to) return step;
    if (!has_cast_kernel(from, to)) {
      if (is_half(from) || (is_half(to) && !is_complex(from)))
        return cast(cast(step, DType::Float32), to);
      return cast(cast(step, real_type(is_complex(from) ? from : to)), to);
    }
    const auto [entry, is_new] = casts_.try_emplace({step, to});
    if (is_new) entry->second = add({.kind = Kind::Apply, .dtype = to, .operands = {step, -1, -1}});
    return entry->second;
  }

  const std::vector<ScalarStep>& old_;
  std::vector<int> renamed_;
  std::vector<ScalarStep> steps_;
  std::map<std::pair<int, DType>, int> casts_;
};

FusedLoop with_kernel_steps(const FusedLoop& loop) {
  StepRewriter rewriter(loop);
  FusedLoop result{loop.extents, {}, loop.outputs};
  for (LoopOutput& output : result.outputs) {
    output.step = rewriter.renamed(output.step);
    if (output.combiner) output.step = rewriter.widened(output.step);
  }
  result.steps = rewriter.take_steps();
  return result;
}

/// For a nest of no points. Outputs keep their numbers, so those not reduced lose their step.
FusedLoop storing_identities(const FusedLoop& loop) {
  FusedLoop result{loop.extents, {}, loop.outputs};
  for (LoopOutput& output : result.outputs) {
    if (!output.combiner) {
      output.step = -1;
      continue;
    }
    const DType dtype = loop.steps[output.step].dtype;
    output.step = static_cast<int>(result.steps.size());
    result.steps.push_back(
        {.kind = Kind::Constant, .dtype = dtype, .constant = identity_of(*output.combiner, dtype)});
    output.combiner.reset();
    for (std::size_t axis = 0; axis < loop.extents.size(); ++axis) {
      if (output.strides[axis] == 0) result.extents[axis] = 1;
    }
  }
  return element_count(result.extents) == 0 ? FusedLoop{} : result;
}

}  // namespace

FusedLoop simplify(const FusedLoop& loop) {
  FusedLoop result =
      element_count(loop.extents) == 0 ? storing_identities(loop) : with_kernel_steps(loop);
  arrange_loops(result);
  return result;
}

}  // namespace einloom::cpu::fused
