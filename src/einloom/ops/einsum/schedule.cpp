#include "einloom/ops/einsum/schedule.h"

#include <algorithm>
#include <tuple>
#include <utility>

#include "einloom/base/fail.h"
#include "einloom/ops/einsum/tree.h"

namespace einloom {
namespace {

class Slicer {
 public:
  Slicer(const Network& network, std::vector<ContractionStep> steps, DType accumulator)
      : network_(network),
        schedule_{.steps = std::move(steps), .slice_sizes = network.sizes},
        element_bytes_(size_of(accumulator)),
        total_bytes_(element_bytes_ + size_of(running_total_type(accumulator))),
        labels_(network.sizes.size()) {
    for (const int label : network.output) labels_[label].in_output = true;
    measure();
  }

  Schedule fit(Index memory_limit) && {
    while (schedule_.workspace_bytes > static_cast<double>(memory_limit) &&
           schedule_.flops <= kMaxFlops) {
      const std::optional<int> label = best_label_to_halve();
      if (!label) break;
      schedule_.slice_sizes[*label] = divide_up(schedule_.slice_sizes[*label], 2);
      schedule_.keeps_total |= !labels_[*label].in_output;
      measure();
    }
    return std::move(schedule_);
  }

 private:
  struct Label {
    bool in_output = false;
    double flops = 0;  // Of the steps that loop over it.
    double bytes = 0;  // Of the buffers that have it.
    int seen_in = -1;
  };

  double slices_along(int label) const {
    const Index size = network_.sizes[label];
    const Index slice = schedule_.slice_sizes[label];
    return slice == size ? 1 : static_cast<double>(divide_up(size, slice));
  }

  double elements_of(const Labels& labels) const {
    double elements = 1;
    for (const int label : labels) elements *= static_cast<double>(schedule_.slice_sizes[label]);
    return elements;
  }

  double add_buffer(const Labels& labels, double element_bytes) {
    const double bytes = elements_of(labels) * element_bytes;
    for (const int label : labels) labels_[label].bytes += bytes;
    return bytes;
  }

  // A step is repeated for every slice of the labels that it lacks.
  double add_flops(int number) {
    const ContractionStep& step = schedule_.steps[number];
    loops_.clear();
    for (const std::optional<int> value : {std::optional(step.lhs), step.rhs}) {
      if (!value) continue;
      for (const int label : labels_of(*value, network_, schedule_.steps)) {
        if (std::exchange(labels_[label].seen_in, number) != number) loops_.push_back(label);
      }
    }
    double points = schedule_.slice_count;
    int summed = 0;
    for (const int label : loops_) {
      points *= static_cast<double>(network_.sizes[label]) / slices_along(label);
      summed += network_.sizes[label] > 1;
    }
    for (const int label : step.result) summed -= network_.sizes[label] > 1;
    const double flops = step_flops(points, summed > 0 && step.rhs);
    for (const int label : loops_) labels_[label].flops += flops;
    return flops;
  }

  void measure() {
    Schedule& plan = schedule_;
    plan.slice_count = 1;
    for (int label = 0; label < labels_.size(); ++label) {
      labels_[label] = {.in_output = labels_[label].in_output};
      plan.slice_count *= slices_along(label);
    }
    plan.flops_by_step.clear();
    plan.flops = plan.largest_intermediate = 0;
    double live = plan.keeps_total ? add_buffer(network_.output, total_bytes_) : 0;
    plan.workspace_bytes = live;
    for (int number = 0; number < plan.steps.size(); ++number) {
      const ContractionStep& step = plan.steps[number];
      plan.flops += plan.flops_by_step.emplace_back(add_flops(number));
      if (number + 1 == plan.steps.size()) break;
      live += add_buffer(step.result, element_bytes_);
      plan.workspace_bytes = std::max(plan.workspace_bytes, live);
      plan.largest_intermediate = std::max(plan.largest_intermediate, elements_of(step.result));
      for (const int value : {step.lhs, step.rhs.value_or(0)}) {
        if (value < network_.operands.size()) continue;
        live -= elements_of(labels_of(value, network_, plan.steps)) * element_bytes_;
      }
    }
  }

  // The most bytes saved for the flops repeated. A tie goes to the longer label, whose halves are
  // still good loops for the kernels.
  std::optional<int> best_label_to_halve() const {
    // Even a slice that repeats nothing costs a little, in calls and shorter loops.
    constexpr double kSliceOverhead = 0.05;
    const double new_total =
        schedule_.keeps_total ? 0 : elements_of(network_.output) * total_bytes_;
    std::optional<std::tuple<double, Index, int>> best;
    for (int number = 0; number < labels_.size(); ++number) {
      const Label& label = labels_[number];
      if (schedule_.slice_sizes[number] <= 1 || label.bytes == 0) continue;
      const double saved = label.bytes / 2 - (label.in_output ? 0 : new_total);
      const double repeated = 1 - label.flops / std::max(schedule_.flops, 1.0) + kSliceOverhead;
      const std::tuple score(saved > 0 ? saved / repeated : saved, schedule_.slice_sizes[number],
                             number);
      if (!best || score > *best) best = score;
    }
    return best ? std::optional(std::get<2>(*best)) : std::nullopt;
  }

  const Network& network_;
  Schedule schedule_;
  double element_bytes_;
  double total_bytes_;  // Per element: one slice's sum, and the running total.
  std::vector<Label> labels_;
  Labels loops_;
};

}  // namespace

DType running_total_type(DType accumulator) {
  if (!is_inexact(accumulator)) return accumulator;
  return is_complex(accumulator) ? DType::Complex128 : DType::Float64;
}

Schedule slice_to_fit(const Network& network, std::vector<ContractionStep> steps, DType accumulator,
                      Index memory_limit) {
  if (memory_limit < 0) fail("einsum: the memory limit is negative: {}.", memory_limit);
  return Slicer(network, std::move(steps), accumulator).fit(memory_limit);
}

}  // namespace einloom
