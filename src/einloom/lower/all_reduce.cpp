// An all-reduce is an all-to-all, a sum and an all-gather: each rank adds up one chunk for all. So
// every rank gets the same bits, half types are summed in float32, and a maximum keeps its NaNs,
// none of which MPI_Allreduce promises. Two ranks just swap their terms, which is no more bytes.

#include <algorithm>

#include "einloom/lower/shipment.h"

namespace einloom {
namespace {

class AllReduce final : public Shipment {
 public:
  AllReduce(const MoveContext& context, const Timetable::Bucket& bucket)
      : context_(context), bucket_(bucket), ranks_(*bucket.route.ranks) {
    const Plan::Holding& from = context.plan.holdings[bucket.moves[0]->from];
    wide_ = from.dtype;
    combiner_ = from.placement.combiner;
    own_place_ = std::ranges::find(ranks_, context.topology.rank()) - ranks_.begin();
    for (const Plan::Move* move : bucket.moves) add_entries(*move);
    if (count_ == 0) return;

    ProgramBuilder& builder = context.builder;
    const Flat terms(builder, wide_, is_swap() ? 2 * count_ : count_);
    for (const auto& entries : entries_) {
      for (const auto& [need, entry] : entries) {
        if (entry.terms.empty()) continue;
        const Index offset = entry.offset + (is_swap() ? own_place_ * count_ : 0);
        const Box& box = entry.terms[0].box;
        builder.copy(terms.view(offset, box), add_up(box, entry.terms, wide_), box);
      }
    }
    terms_ = terms;
    if (is_swap()) {
      all_gather(terms, 2 * count_);
    } else {
      all_to_all(terms);
    }
  }

  void relay() override {
    if (!arrivals_) return;
    ProgramBuilder& builder = context_.builder;
    flight_.value().wait(builder);
    const DType dtype = context_.plan.holdings[bucket_.moves[0]->to].dtype;
    const Flat sums(builder, dtype, count_);
    const Box own{chunk(count_, own_place_)};
    if (!is_empty(own)) {
      std::vector<Fragment> terms;
      terms.reserve(ranks_.size());
      for (Index place = 0; place < std::ssize(ranks_); ++place) {
        terms.push_back({own, place == own_place_ ? terms_.value().view(own[0].begin, own)
                                                  : arrivals_->view(arrival(place).begin, own)});
      }
      builder.copy(sums.view(own[0].begin, own), add_up(own, terms, dtype), own);
    }
    terms_ = sums;
    all_gather(sums, count_);
  }

  void finish() override {
    if (flight_) flight_->wait(context_.builder);
    for (std::size_t i = 0; i < entries_.size(); ++i) {
      const Plan::Move& move = *bucket_.moves[i];
      distribute(context_, move, [&](int /*position*/, const Box& need) {
        const auto& [terms, offset] = entries_[i].at(need);
        std::vector<Fragment> fragments;
        for (int half = 0; !terms.empty() && half < (is_swap() ? 2 : 1); ++half) {
          const Box& box = terms[0].box;
          fragments.push_back({box, terms_.value().view(half * count_ + offset, box)});
        }
        return assemble(context_, move, need, fragments);
      });
    }
  }

 private:
  struct Entry {
    std::vector<Fragment> terms;  // This rank's. They have one box, which isn't empty.
    Index offset = 0;
  };

  bool is_swap() const { return ranks_.size() == 2; }
  Interval chunk(Index count, Index place) const {
    return split_interval({0, count}, std::ssize(ranks_), place);
  }
  // Where another rank's term of this rank's chunk arrives.
  Interval arrival(Index place) const {
    const Index size = chunk(count_, own_place_).size();
    const Index begin = (place - (place > own_place_ ? 1 : 0)) * size;
    return {begin, begin + (place == own_place_ ? 0 : size)};
  }

  // The ranks of a group need the same boxes, so they lay them out alike.
  void add_entries(const Plan::Move& move) {
    const Placement& have = context_.plan.holdings[move.from].placement;
    const Placement& need = context_.plan.holdings[move.to].placement;
    const Exchange exchange(have, need);
    const auto& members = context_.shards.members_of(*have.grid);
    std::map<Box, Entry>& entries = entries_.emplace_back();
    for (const auto& [position, processor, coordinates] : members) {
      const auto [entry, is_first] = entries.try_emplace(need.box(coordinates));
      const Box box = intersect(entry->first, have.box(coordinates));
      if (!is_first || is_empty(box)) continue;
      for (const Shards::Member& source : members) {
        if (!exchange.may_take(position, source.position)) continue;
        entry->second.terms.push_back({box, context_.shards.at(move.from, source.processor)});
      }
    }
    for (auto& [box, entry] : entries) {
      entry.offset = count_;
      if (!entry.terms.empty()) count_ += volume(entry.terms[0].box);
    }
  }

  Source add_up(const Box& box, const std::vector<Fragment>& terms, DType dtype) const {
    return assemble(context_.builder, box, dtype, terms, combiner_, 0);
  }

  void all_to_all(const Flat& terms) {
    const Index size = std::ssize(ranks_);
    const Flat arrivals(context_.builder, wide_, (size - 1) * chunk(count_, own_place_).size());
    Transfer transfer{Transfer::Pattern::AllToAll, ranks_};
    transfer.bound = (count_ + size) * size_of(wide_);
    for (Index place = 0; place < size; ++place) {
      transfer.sends.push_back(
          terms.range(place == own_place_ ? Interval() : chunk(count_, place)));
      transfer.receives.push_back(arrivals.range(arrival(place)));
    }
    arrivals_ = arrivals;
    flight_.emplace(context_.builder, std::move(transfer), terms, arrivals);
  }

  void all_gather(const Flat& buffer, Index count) {
    Transfer transfer{Transfer::Pattern::AllGather, ranks_};
    transfer.bound = buffer.range({0, count}).bytes;
    for (Index place = 0; place < std::ssize(ranks_); ++place) {
      transfer.sends.push_back(
          buffer.range(place == own_place_ ? Interval() : chunk(count, own_place_)));
      transfer.receives.push_back(buffer.range(chunk(count, place)));
    }
    flight_.emplace(context_.builder, std::move(transfer), buffer, buffer);
  }

  MoveContext context_;
  const Timetable::Bucket& bucket_;
  const std::vector<int>& ranks_;
  Index own_place_;
  DType wide_;
  Combiner combiner_;
  std::vector<std::map<Box, Entry>> entries_;  // By move, then by the box that is needed.
  Index count_ = 0;
  std::optional<Flat> terms_;  // After the relay, the sums.
  std::optional<Flat> arrivals_;
  std::optional<Flight> flight_;
};

}  // namespace

std::unique_ptr<Shipment> start_all_reduce(const MoveContext& context,
                                           const Timetable::Bucket& bucket) {
  return std::make_unique<AllReduce>(context, bucket);
}

}  // namespace einloom
