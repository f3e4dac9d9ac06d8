#pragma once

// What the bindings of the runtime share with those of the layout search.

#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/variant.h>

#include "einloom/runtime/auto_layout.h"
#include "graph_casters.h"

namespace einloom::python {

/// A description, or the path of its file.
using MachineArgument = std::optional<std::variant<Machine, std::filesystem::path>>;
std::optional<Machine> to_machine(const MachineArgument& machine);

/// From a float, so that 16e9 is a limit.
std::optional<Index> to_limit(std::optional<double> bytes);

nanobind::object from_explanation(const Explanation& explanation);

}  // namespace einloom::python

template <>
struct nanobind::detail::type_caster<einloom::Explanation> {
  static constexpr auto Name = const_name("einloom._explanation.Explanation");

  static handle from_cpp(const einloom::Explanation& value, rv_policy, cleanup_list*) {
    return einloom::python::from_explanation(value).release();
  }
};
