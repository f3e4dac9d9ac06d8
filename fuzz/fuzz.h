#pragma once

// What the fuzz targets share. Each defines `fuzz`, which may throw a ValueError to refuse its
// input. Any other exception, and any broken invariant, is a finding.

#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <string>
#include <string_view>

#include "einloom/base/error.h"

namespace einloom {

void fuzz(std::string_view input);

inline void expect(bool holds, const char* invariant) {
  if (holds) return;
  std::fprintf(stderr, "Broken invariant: %s\n", invariant);
  std::abort();
}

/// Returns `step()`, which must not refuse what an earlier step has accepted.
template <class Step>
auto accepted(const Step& step) {
  try {
    return step();
  } catch (const ValueError& error) {
    std::fprintf(stderr, "Refused after being accepted: %s\n", error.what());
    std::abort();
  }
}

/// Removes the first line from `input`, and returns it.
inline std::string take_line(std::string_view& input) {
  const std::string line(input.substr(0, input.find('\n')));
  input.remove_prefix(line.size() + (line.size() < input.size() ? 1 : 0));
  return line;
}

}  // namespace einloom
