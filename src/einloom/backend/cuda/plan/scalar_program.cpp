#include "einloom/backend/cuda/plan/scalar_program.h"

#include "einloom/prim/scalar_table.h"

namespace einloom::cuda {
namespace {

std::string application(const ScalarStep& step) {
  const auto [a, b, c] = step.operands;
  if (step.function == ScalarFunction::Cast)
    return fmt::format("convert<{}>(s{})", name_of(step.dtype), a);
  if (step.function == ScalarFunction::Where) return fmt::format("s{} ? s{} : s{}", a, b, c);
  return fmt::format("apply<ScalarFunction{{{}}}, {}>(s{}, s{})", static_cast<int>(step.function),
                     name_of(step.dtype), a, b < 0 ? a : b);
}

}  // namespace

std::string PlacedLoop::name() const {
  constexpr std::size_t kLongEnough = 40;
  std::string text = "loop";
  for (const ScalarStep& step : loop.steps) {
    if (step.kind != ScalarStep::Kind::Apply || step.function == ScalarFunction::Cast) continue;
    if (text.size() < kLongEnough) (text += '_') += prim::row_of(step.function).name;
  }
  for (const LoopOutput& output : loop.outputs) {
    if (output.combiner && text.size() < 2 * kLongEnough)
      (text += '_') += name_of(*output.combiner);
  }
  return text;
}

void write_steps(KernelWriter& writer, const FusedLoop& loop,
                 FunctionRef<std::string(int)> source) {
  for (int i = 0; i < std::ssize(loop.steps); ++i) {
    const ScalarStep& step = loop.steps[i];
    std::string value;
    switch (step.kind) {
      case ScalarStep::Kind::Load:
        value = source(i);
        break;
      case ScalarStep::Kind::Constant:
        value = literal(step.constant, step.dtype);
        break;
      case ScalarStep::Kind::Position:
        value = fmt::format("convert<{}>(int64(uint64({}) + uint64({})))", name_of(step.dtype),
                            writer.wide(step.constant.as<Index>()), source(i));
        break;
      case ScalarStep::Kind::Apply:
        value = application(step);
    }
    writer.line("const {} s{} = {};", name_of(step.dtype), i, value);
  }
}

}  // namespace einloom::cuda
