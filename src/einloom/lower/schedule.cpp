#include "einloom/lower/schedule.h"

#include <algorithm>
#include <map>
#include <ranges>
#include <span>
#include <tuple>

#include "einloom/prim/concat.h"
#include "einloom/prim/input.h"
#include "einloom/prim/map.h"
#include "einloom/prim/reduce.h"
#include "einloom/prim/split.h"
#include "einloom/prim/view.h"

namespace einloom {
namespace {

// A network moves this in several times its latency, so a larger bucket would gain little, and
// would start later.
constexpr Index kBucketBytes = 1 << 20;

template <class... Kinds>
bool is_one_of(const Primitive& primitive) {
  return (... || (dynamic_cast<const Kinds*>(&primitive) != nullptr));
}

// These become fused loops, which go over their data once, or no instruction at all.
bool is_light(const Primitive& primitive) {
  using namespace prim;
  return is_one_of<Map, View, Input, Reduce, Unview, Iota, Concat, SplitAxis>(primitive);
}

class Scheduler {
 public:
  Scheduler(const GraphData& graph, const Plan& plan, Router& router)
      : plan_(plan), holdings_(plan.holdings.size()) {
    steps_.reserve(plan.steps.size());
    for (const Plan::Step& step : plan.steps) {
      std::visit([&](const auto& kind) { describe(kind, graph, router); }, step);
    }
    for (const int parameter : plan.parameters) holdings_[parameter].is_ready = true;
  }

  Timetable run() && {
    const std::vector<int> order = choose_order();
    auto heavy_left = std::ranges::count(steps_, true, &Step::is_heavy);
    // Updates that follow the commit are made in place.
    const bool commits_early = heavy_left > 0 && !plan_.updates.empty();
    for (auto at = order.begin(); at != order.end(); ++at) {
      const Step& step = steps_[*at];
      for (const int holding : step.reads) await(holding);
      if (step.crosses()) {
        enqueue(*at);
        continue;
      }
      if (step.is_heavy && --heavy_left > 0) prefetch({at + 1, order.end()});
      add(Kind::Run, *at);
      if (step.is_heavy) relay_all();
      for (const int holding : step.writes) produce(holding);
      if (!step.is_heavy || heavy_left > 0) continue;
      start_all();
      if (commits_early) add(Kind::Commit);
    }
    start_all();
    relay_all();
    for (int bucket = 0; bucket < std::ssize(stages_); ++bucket) advance(bucket, Stage::Finished);
    if (!commits_early) add(Kind::Commit);
    return std::move(schedule_);
  }

 private:
  using Kind = Timetable::Action::Kind;
  enum class Stage : std::uint8_t { Open, Started, Relayed, Finished };

  struct Step {
    std::span<const int> reads;
    std::span<const int> writes;  // Some may be -1.
    bool is_heavy = false;
    Route route;

    bool crosses() const { return route.kind != Route::Kind::Local; }
  };
  struct Holding {
    bool is_ready = false;
    int bucket = -1;              // The one that brings it.
    std::vector<int> reductions;  // The steps that combine it across ranks.
  };
  struct OpenBucket {
    int index;
    Index bytes = 0;
  };

  void describe(const Plan::Compute& compute, const GraphData& graph, Router& /*router*/) {
    steps_.push_back(
        {compute.operands, compute.results, !is_light(*graph.nodes[compute.node].primitive)});
  }
  void describe(const Plan::Repeat& repeat, const GraphData& /*graph*/, Router& /*router*/) {
    steps_.push_back({repeat.operands, repeat.results, true});
  }
  void describe(const Plan::Move& move, const GraphData& /*graph*/, Router& router) {
    const Placement& have = plan_.holdings[move.from].placement;
    steps_.push_back({{&move.from, 1},
                      {&move.to, 1},
                      false,
                      router.route(have, plan_.holdings[move.to].placement)});
    if (steps_.back().crosses() && !have.partial.empty()) {
      holdings_[move.from].reductions.push_back(static_cast<int>(steps_.size()) - 1);
    }
  }

  // Inputs, which cost nothing, go first. What only waits for a transfer and holds up no heavy
  // step, such as a loss or an update, goes last.
  std::vector<int> choose_order() const {
    std::vector<bool> feeds_heavy(holdings_.size());
    for (const Step& step : steps_ | std::views::reverse) {
      const auto is_wanted = [&](int holding) { return holding >= 0 && feeds_heavy[holding]; };
      if (!step.is_heavy && std::ranges::none_of(step.writes, is_wanted)) continue;
      for (const int holding : step.reads) feeds_heavy[holding] = true;
    }
    std::vector<bool> is_late(holdings_.size());
    std::vector<int> first, middle, last;
    for (int index = 0; index < std::ssize(steps_); ++index) {
      const Step& step = steps_[index];
      const bool waits =
          std::ranges::any_of(step.reads, [&](int holding) -> bool { return is_late[holding]; });
      for (const int holding : step.writes) {
        if (waits || (step.crosses() && !feeds_heavy[holding])) is_late[holding] = true;
      }
      const bool is_input = step.reads.empty() && !step.is_heavy;
      (waits ? last : is_input ? first : middle).push_back(index);
    }
    for (const auto* rest : {&middle, &last}) first.insert(first.end(), rest->begin(), rest->end());
    return first;
  }

  void add(Kind kind, int index = 0) { schedule_.actions.push_back({kind, index}); }

  // A reduction frees more memory than it takes, so it starts as soon as it can.
  void produce(int holding) {
    if (holding < 0) return;
    holdings_[holding].is_ready = true;
    for (const int step : holdings_[holding].reductions) enqueue(step);
  }

  // Other moves take memory, so they start only one heavy step ahead.
  void prefetch(std::span<const int> ahead) {
    std::vector<int> buckets;
    for (const int index : ahead) {
      const Step& step = steps_[index];
      if (step.is_heavy) break;
      if (!step.crosses() || !holdings_[step.reads[0]].is_ready) continue;
      if (holdings_[step.writes[0]].bucket >= 0) continue;
      enqueue(index);
      buckets.push_back(holdings_[step.writes[0]].bucket);
    }
    for (const int bucket : buckets) advance(bucket, Stage::Started);
  }

  void enqueue(int index) {
    const auto& move = std::get<Plan::Move>(plan_.steps[index]);
    if (holdings_[move.to].bucket >= 0) return;
    const Plan::Holding& from = plan_.holdings[move.from];
    const Plan::Holding& to = plan_.holdings[move.to];
    const Route route = steps_[index].route;
    const Placement& larger = from.placement.partial.empty() ? to.placement : from.placement;
    const Index bytes = volume(larger.box(larger.grid->coordinates(0))) * size_of(from.dtype);

    const Key key{route, from.dtype, to.dtype, from.placement.combiner};
    auto open = open_.find(key);
    if (bytes >= kBucketBytes) {
      holdings_[move.to].bucket = new_bucket(route);
    } else {
      if (open == open_.end() || stages_[open->second.index] != Stage::Open) {
        open = open_.insert_or_assign(key, OpenBucket{new_bucket(route)}).first;
      }
      holdings_[move.to].bucket = open->second.index;
      open->second.bytes += bytes;
    }
    const int bucket = holdings_[move.to].bucket;
    schedule_.buckets[bucket].moves.push_back(&move);
    if (bytes >= kBucketBytes || open->second.bytes >= kBucketBytes)
      advance(bucket, Stage::Started);
  }

  int new_bucket(const Route& route) {
    schedule_.buckets.push_back({route});
    stages_.push_back(Stage::Open);
    return static_cast<int>(stages_.size()) - 1;
  }

  void await(int holding) {
    const int bucket = holdings_[holding].bucket;
    if (bucket >= 0) advance(bucket, Stage::Finished);
  }

  void advance(int bucket, Stage target) {
    if (stages_[bucket] >= target) return;
    for (Stage& stage = stages_[bucket]; stage < target;) {
      stage = static_cast<Stage>(static_cast<int>(stage) + 1);
      if (stage == Stage::Started) {
        add(Kind::Start, bucket);
        started_.push_back(bucket);
      } else {
        add(stage == Stage::Relayed ? Kind::Relay : Kind::Finish, bucket);
      }
    }
    if (target != Stage::Finished) return;
    for (const Plan::Move* move : schedule_.buckets[bucket].moves)
      holdings_[move->to].is_ready = true;
  }

  // In the order of their numbers: that of the keys depends on addresses.
  void start_all() {
    for (; first_unstarted_ < std::ssize(stages_); ++first_unstarted_) {
      advance(first_unstarted_, Stage::Started);
    }
  }

  void relay_all() {
    for (const int bucket : std::exchange(started_, {})) advance(bucket, Stage::Relayed);
  }

  using Key = std::tuple<Route, DType, DType, Combiner>;

  const Plan& plan_;
  std::vector<Step> steps_;
  std::vector<Holding> holdings_;
  std::vector<Stage> stages_;  // By bucket.
  std::map<Key, OpenBucket> open_;
  std::vector<int> started_;
  int first_unstarted_ = 0;
  Timetable schedule_;
};

}  // namespace

Timetable make_schedule(const GraphData& graph, const Plan& plan, Router& router) {
  return Scheduler(graph, plan, router).run();
}

}  // namespace einloom
