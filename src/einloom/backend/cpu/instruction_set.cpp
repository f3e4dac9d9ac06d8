#include "einloom/backend/cpu/instruction_set.h"

#include <hwy/targets.h>

#include <cstdint>

#include "einloom/base/fail.h"

namespace einloom::cpu {
namespace {

std::string_view name_of_target(std::int64_t target) {
  if (target == HWY_AVX3) return "AVX-512";
  if (target == HWY_AVX2) return "AVX2";
  return target == HWY_EMU128 || target == HWY_SCALAR ? "portable" : "NEON";
}

// Highway gives better targets lower bits.
std::int64_t best_of(std::int64_t targets) { return targets & -targets; }

// The static target always runs, even if the shared library was built with another fallback.
std::int64_t enabled_targets() {
  return (hwy::SupportedTargets() & HWY_TARGETS) | HWY_STATIC_TARGET;
}

// Remembered, because Highway forgets what the processor has once a test has narrowed it.
std::int64_t processor_targets() {
  static const std::int64_t targets = enabled_targets();
  return targets;
}

}  // namespace

std::string_view instruction_set() { return name_of_target(best_of(enabled_targets())); }

std::vector<std::string_view> supported_instruction_sets() {
  std::vector<std::string_view> names;
  for (std::int64_t rest = processor_targets(); rest != 0; rest -= best_of(rest)) {
    const std::string_view name = name_of_target(best_of(rest));
    if (names.empty() || names.back() != name) names.push_back(name);
  }
  return names;
}

void use_instruction_set(std::string_view name) {
  for (std::int64_t rest = processor_targets(); rest != 0; rest -= best_of(rest)) {
    if (name_of_target(best_of(rest)) == name) return hwy::SetSupportedTargetsForTest(rest);
  }
  fail("this processor cannot run the instruction set \"{}\".", name);
}

}  // namespace einloom::cpu
