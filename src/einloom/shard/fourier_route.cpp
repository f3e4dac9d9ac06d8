#include "einloom/shard/fourier_route.h"

#include <algorithm>
#include <numeric>
#include <tuple>

#include "einloom/prim/fft.h"

namespace einloom {
namespace {

// Axes are numbered as in the chain's first operand.
class FourierRouter {
 public:
  FourierRouter(const GraphData& graph, const Usage& usage, const Grid& grid, int first,
                std::vector<Split> splits)
      : graph_(graph), grid_(grid), splits_(std::move(splits)), wishes_(splits_.size()) {
    std::vector<int> axes(splits_.size());
    std::iota(axes.begin(), axes.end(), 0);
    for (int index = first; index >= 0;) {
      const Node& node = graph.nodes[index];
      const auto& fft = static_cast<const prim::Fft&>(*node.primitive);
      if (is_pending(axes[fft.axis]) || (index != first && fft.is_real() && fft.is_forward()))
        break;
      links_.push_back({index, &fft, axes[fft.axis], axes});
      pending_.push_back(links_.back());
      const ValueId result = node.results[0];
      for (std::size_t i = 0; i < axes.size(); ++i) {
        const std::size_t factor = node.signature.results[0][i].terms[0].loop;
        axes[i] = links_.back().axes[factor < axes.size() ? factor : fft.axis];
        wishes_[axes[i]] = grid.axes_of(graph.values[result].shape[static_cast<int>(i)].name);
      }
      const auto next = usage.transforms.find(result);
      const bool goes_on = next != usage.transforms.end() && usage.of(result).count == 1 &&
                           is_complex(graph.values[result].dtype);
      index = goes_on ? next->second : -1;
    }
  }

  std::vector<FourierStep> run() && {
    std::vector<FourierStep> steps;
    for (const Link& link : links_) {
      const auto next = link.fft->is_real() ? pending_.begin() : cheapest_complex();
      const Link& chosen = *next;
      for (const int mesh_axis : std::exchange(splits_[chosen.axis].axes, {})) {
        rehome(mesh_axis, chosen.axis);
      }
      grant_wishes();
      steps.push_back(step_for(link, chosen));
      if (link.fft->is_real()) splits_[chosen.axis].extent = steps.back().factors.back().extent;
      done_.push_back(chosen.axis);
      pending_.erase(next);
    }
    return steps;
  }

 private:
  struct Link {
    int node;
    const prim::Fft* fft;
    int axis;
    std::vector<int> axes;  // By factor of the node.
  };

  bool is_pending(int axis) const { return std::ranges::count(pending_, axis, &Link::axis) > 0; }
  bool is_done(int axis) const { return std::ranges::count(done_, axis) > 0; }

  // A whole axis, or else one whose mesh axes can go straight to where the layout wants them.
  std::vector<Link>::iterator cheapest_complex() {
    return std::ranges::min_element(pending_, {}, [&](const Link& link) {
      const MeshAxes& held = splits_[link.axis].axes;
      const bool is_awaited =
          std::ranges::any_of(done_, [&](int axis) { return overlap(wishes_[axis], held); });
      return std::tuple(link.fft->is_real(), !held.empty(), !is_awaited);
    });
  }

  // To an axis from which it won't have to move again, if one is long enough to share out.
  void rehome(int mesh_axis, int from) {
    Split* best = nullptr;
    std::tuple<bool, bool, bool, Index> best_rank;
    for (int axis = 0; axis < std::ssize(splits_); ++axis) {
      const Index length = splits_[axis].extent / grid_.count(splits_[axis].axes);
      const bool is_wanted = is_done(axis) && overlap(wishes_[axis], {mesh_axis});
      const bool is_lasting = !is_pending(axis) && length >= grid_.count({mesh_axis});
      const std::tuple rank(is_wanted, is_lasting, is_lasting && is_done(axis), length);
      if (axis == from || length <= 1 || (best != nullptr && rank <= best_rank)) continue;
      best = &splits_[axis];
      best_rank = rank;
    }
    if (best != nullptr) best->axes.push_back(mesh_axis);
  }

  // Splitting over a mesh axis that is free sends nothing.
  void grant_wishes() {
    for (const int axis : done_) {
      for (const int mesh_axis : wishes_[axis]) {
        const auto holds = [&](const Split& split) { return overlap(split.axes, {mesh_axis}); };
        if (std::ranges::none_of(splits_, holds)) splits_[axis].axes.push_back(mesh_axis);
      }
    }
  }

  FourierStep step_for(const Link& link, const Link& chosen) const {
    FourierStep step{link.node};
    for (const int axis : link.axes) step.factors.push_back(splits_[axis]);
    if (link.fft->is_real())
      step.factors.push_back({graph_.nodes[link.node].signature.factors.back().extent});
    const auto factor = std::ranges::find(link.axes, chosen.axis) - link.axes.begin();
    step.transform = std::make_shared<prim::Fft>(chosen.fft->kind, static_cast<int>(factor),
                                                 chosen.fft->length, chosen.fft->scale);
    return step;
  }

  const GraphData& graph_;
  const Grid& grid_;
  std::vector<Split> splits_;
  std::vector<MeshAxes> wishes_;  // What the layout says of the chain's result.
  std::vector<Link> links_;
  std::vector<Link> pending_;
  std::vector<int> done_;
};

}  // namespace

std::vector<FourierStep> route_transforms(const GraphData& graph, const Usage& usage,
                                          const Grid& grid, int first, std::vector<Split> splits) {
  return FourierRouter(graph, usage, grid, first, std::move(splits)).run();
}

}  // namespace einloom
