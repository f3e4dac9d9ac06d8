#include "einloom/program/kernel_key.h"

namespace einloom {
namespace {

struct KeyWriter {
  std::string key;

  template <class... Values>
  void operator()(const Values&... values) {
    (add(values), ...);
  }

  template <class T>
    requires std::has_unique_object_representations_v<T>
  void add(const T& value) {
    key.append(reinterpret_cast<const char*>(&value), sizeof value);
  }

  void add(const Extents& numbers) {
    add(numbers.size());
    for (const Index number : numbers) add(number);
  }
};

}  // namespace

std::string kernel_key(const FusedLoop& loop) {
  KeyWriter write;
  write(loop.extents, loop.steps.size());
  for (const ScalarStep& step : loop.steps)
    write(step.kind, step.dtype, step.input, step.strides, step.constant.bits(), step.function,
          step.operands);
  for (const auto& [step, strides, combiner] : loop.outputs)
    write(step, strides, combiner.has_value(), combiner.value_or(Combiner::Sum));
  return std::move(write.key);
}

std::string kernel_key(const BoundCall& bound) {
  KeyWriter write{std::string(bound.call.primitive->name())};
  write(bound.extents, bound.call.accumulator);
  for (const auto* accesses : {&bound.inputs, &bound.outputs}) {
    for (const StridedAccess& access : *accesses) write(access.dtype, access.strides);
  }
  return std::move(write.key);
}

}  // namespace einloom
