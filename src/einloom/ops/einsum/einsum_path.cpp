#include "einloom/ops/einsum/einsum_path.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

namespace einloom {
namespace {

// Gives each axis under the ellipsis a letter that the equation doesn't use.
Subscripts printable_names(Subscripts names) {
  Subscripts taken = names;
  std::ranges::sort(taken);
  int next = 0;
  for (int& name : names) {
    while (name == kEllipsis) {
      const int candidate = numbered_label(next++);
      if (!std::ranges::binary_search(taken, candidate)) name = candidate;
    }
  }
  return names;
}

}  // namespace

double EinsumPath::naive_flops() const {
  const Network& network = einsum_.network;
  double points = 1;
  for (const Index size : network.sizes) points *= static_cast<double>(size);
  const bool sums = network.output.size() < network.sizes.size();
  return points * static_cast<double>(std::max<std::size_t>(network.operands.size() - 1 + sums, 1));
}

std::string EinsumPath::report() const {
  const Network& network = einsum_.network;
  const Subscripts names = printable_names(einsum_.names);
  const auto term = [&](const Labels& labels) {
    Subscripts codes;
    for (const int label : labels) {
      if (label != kBroadcastAxis) codes.push_back(names[label]);
    }
    return spell(codes);
  };

  std::vector<std::string> operands(network.operands.size());
  std::ranges::transform(einsum_.operand_axes, operands.begin(), term);
  std::string text = fmt::format(
      "Contraction:           {}->{}\n"
      "Flops:                 {:.4g} (naive: {:.4g})\n"
      "Largest intermediate:  {:.4g} elements\n"
      "Workspace:             {:.4g} bytes\n",
      fmt::join(operands, ","), term(einsum_.output_axes), schedule_.flops, naive_flops(),
      schedule_.largest_intermediate, schedule_.workspace_bytes);

  std::vector<std::string> sliced;
  for (int label = 0; label < network.sizes.size(); ++label) {
    if (schedule_.slice_sizes[label] == network.sizes[label]) continue;
    sliced.push_back(fmt::format("{} by {} of {}", term({label}), schedule_.slice_sizes[label],
                                 network.sizes[label]));
  }
  if (!sliced.empty()) {
    text += fmt::format("Slices:                {:.4g} ({})\n", schedule_.slice_count,
                        fmt::join(sliced, ", "));
  }

  text += fmt::format("\n{:<12}{:>10}{:>10}  Step", "Order", "Flops", "Elements");
  const Path order = path();
  for (std::size_t number = 0; number < order.size(); ++number) {
    const ContractionStep& step = schedule_.steps[number];
    std::string inputs = term(labels_of(step.lhs, network, schedule_.steps));
    if (step.rhs) inputs += "," + term(labels_of(*step.rhs, network, schedule_.steps));
    double elements = 1;
    for (const int label : step.result)
      elements *= static_cast<double>(schedule_.slice_sizes[label]);
    text += fmt::format("\n{:<12}{:>10.4g}{:>10.4g}  {}->{}",
                        to_string(Extents(order[number].begin(), order[number].end())),
                        schedule_.flops_by_step[number], elements, inputs, term(step.result));
  }
  return text;
}

}  // namespace einloom
