#pragma once

// What the files that bind `einloom.transformer` share.

#include "einloom/nn/transformer/context.h"
#include "graph_casters.h"

namespace einloom::python {

using OptionalTypes = std::optional<VariableDType>;

/// From "train" or "eval".
inline transformer::Mode to_mode(const std::string& mode) {
  return static_cast<transformer::Mode>(expect_choice("mode", mode, {"train", "eval"}));
}

void bind_transformer_layers(nanobind::module_& module);

}  // namespace einloom::python
