#include "einloom/nn/settings.h"

#include <algorithm>

#include "einloom/base/fail.h"

namespace einloom {

Index expect_positive(std::string_view setting, Index value) {
  if (value < 1) fail("{} is {}, but must be at least 1", setting, value);
  return value;
}

Index expect_layer_count(std::string_view setting, Index value) {
  constexpr Index kMostLayers = 10'000;
  if (value > kMostLayers) fail("{} is {}, but must be at most {}", setting, value, kMostLayers);
  return expect_positive(setting, value);
}

double expect_rate(std::string_view setting, double value) {
  if (!(value >= 0) || value >= 1)
    fail("{} is {}, but must be at least 0 and below 1", setting, value);
  return value;
}

int expect_choice(std::string_view setting, std::string_view value,
                  const std::vector<std::string_view>& choices) {
  const auto found = std::ranges::find(choices, value);
  if (found != choices.end()) return static_cast<int>(found - choices.begin());
  std::string list;
  for (const std::string_view choice : choices) {
    list += fmt::format(R"({}"{}")", list.empty() ? "" : ", ", choice);
  }
  fail(R"({} is "{}", but must be one of {})", setting, value, list);
}

}  // namespace einloom
