// Moves whose pieces travel as they are. All that one rank has for another goes in one message.

#include <algorithm>
#include <set>

#include "einloom/lower/shipment.h"

namespace einloom {
namespace {

struct Parcel {
  int move;    // In the bucket.
  int source;  // A processor.
  Box box;

  auto operator<=>(const Parcel&) const = default;
};

// The parcels of one direction, by partner. Both partners sort them alike.
struct Manifest {
  std::map<int, std::map<Parcel, Index>> offsets;
  std::map<int, Interval> ranges;

  Index lay_out(const std::vector<int>& ranks) {
    Index end = 0;
    for (const int rank : ranks) {
      const Index begin = end;
      for (auto& [parcel, offset] : offsets[rank])
        offset = std::exchange(end, end + volume(parcel.box));
      ranges[rank] = {begin, end};
    }
    return end;
  }
};

Index largest_box(const Placement& placement) {
  Index product = 1;
  for (const AxisPlacement& axis : placement.axes) {
    const MeshAxes mesh_axes = axis.mesh_axes();
    Extents coordinates(placement.grid->shape().ndims());
    Index longest = 0;
    do {
      longest = std::max(longest, axis.part(*placement.grid, coordinates).size());
    } while (placement.grid->advance(coordinates, mesh_axes));
    product *= longest;
  }
  return product;
}

// Where `part` starts in the C order of `box`, if its elements are consecutive there.
std::optional<Index> start_within(const Box& box, const Box& part) {
  const Extents strides = row_major_strides(sizes_of(box));
  Index first = 0;
  Index last = 0;
  for (std::size_t axis = 0; axis < box.size(); ++axis) {
    first += (part[axis].begin - box[axis].begin) * strides[axis];
    last += (part[axis].end - 1 - box[axis].begin) * strides[axis];
  }
  return last - first + 1 == volume(part) ? std::optional(first) : std::nullopt;
}

class Parcels final : public Shipment {
 public:
  Parcels(const MoveContext& context, const Timetable::Bucket& bucket)
      : context_(context), bucket_(bucket), gathers_(bucket.route.kind == Route::Kind::AllGather) {
    packs_own_ = gathers_ || arrives_end_to_end();
    Manifest outgoing;
    for (int move = 0; move < std::ssize(bucket.moves); ++move) {
      list_incoming(move);
      if (!gathers_) list_outgoing(move, outgoing);
    }
    Transfer transfer{Transfer::Pattern::PointToPoint};
    if (bucket.route.ranks != nullptr) {
      transfer = {gathers_ ? Transfer::Pattern::AllGather : Transfer::Pattern::AllToAll,
                  *bucket.route.ranks};
    } else {
      std::set<int> partners;
      for (const Manifest* manifest : {&incoming_, &outgoing}) {
        for (const auto& [rank, parcels] : manifest->offsets) partners.insert(rank);
      }
      transfer.ranks.assign(partners.begin(), partners.end());
    }
    if (transfer.ranks.empty()) return;

    ProgramBuilder& builder = context.builder;
    const int own_rank = context.topology.rank();
    const DType dtype = context.plan.holdings[bucket.moves[0]->from].dtype;
    const Index received_count = incoming_.lay_out(transfer.ranks);
    const Flat received(builder, dtype, received_count);
    const Flat sent = gathers_ ? received : Flat(builder, dtype, outgoing.lay_out(transfer.ranks));
    for (const int rank : transfer.ranks) {
      if (rank == own_rank) {
        pack(received, incoming_.offsets[rank]);
      } else if (!gathers_) {
        pack(sent, outgoing.offsets[rank]);
      }
      const Interval range = gathers_ ? incoming_.ranges[own_rank] : outgoing.ranges[rank];
      transfer.sends.push_back(sent.range(rank == own_rank ? Interval() : range));
      const bool is_received = gathers_ || rank != own_rank;
      transfer.receives.push_back(
          received.range(is_received ? incoming_.ranges[rank] : Interval()));
    }
    transfer.bound = (gathers_ ? received_count : most_elements()) * size_of(dtype);
    received_ = received;
    flight_.emplace(builder, std::move(transfer), sent, received);
  }

  void finish() override {
    if (flight_) flight_->wait(context_.builder);
    for (int index = 0; index < std::ssize(bucket_.moves); ++index) {
      distribute(context_, *bucket_.moves[index],
                 [&](int position, const Box& box) { return unpack(index, position, box); });
    }
  }

 private:
  const Placement& have_of(int move) const {
    return context_.plan.holdings[bucket_.moves[move]->from].placement;
  }
  const Placement& need_of(int move) const {
    return context_.plan.holdings[bucket_.moves[move]->to].placement;
  }

  bool arrives(int source) const { return packs_own_ || !context_.shards.is_local(source); }

  // Whether an all-to-all would leave this rank's box in one piece, if its own parcel lay among the
  // others. Then only that one is copied.
  bool arrives_end_to_end() const {
    const Placement& need = need_of(0);
    const auto& members = context_.shards.members_of(*need.grid);
    if (bucket_.route.ranks == nullptr || bucket_.moves.size() > 1 || members.size() != 1 ||
        !have_of(0).partial.empty()) {
      return false;
    }
    const Box box = need.box(members[0].coordinates);
    return std::ranges::all_of(parcels_for(0, members[0].position), [&](const Parcel& parcel) {
      return start_within(box, parcel.box).has_value();
    });
  }

  std::vector<Parcel> parcels_for(int move, int position) const {
    std::vector<Parcel> parcels;
    for (auto& [source, box] : Exchange(have_of(move), need_of(move)).pieces_for(position)) {
      parcels.push_back({move, have_of(move).grid->processors()[source], std::move(box)});
    }
    return parcels;
  }

  void list_incoming(int move) {
    const Placement& need = need_of(move);
    std::set<Box> seen;
    for (const auto& [position, processor, coordinates] : context_.shards.members_of(*need.grid)) {
      if (!seen.insert(need.box(coordinates)).second) continue;
      for (const Parcel& parcel : parcels_for(move, position)) {
        if (arrives(parcel.source))
          incoming_.offsets[context_.topology.rank_of(parcel.source)][parcel];
      }
    }
  }

  // The mirror of the other ranks' list_incoming.
  void list_outgoing(int move, Manifest& outgoing) const {
    const Placement& have = have_of(move);
    const Placement& need = need_of(move);
    const Exchange exchange(have, need);
    const auto& members = context_.shards.members_of(*have.grid);
    std::set<std::pair<int, Box>> seen;
    for (int position = 0; !members.empty() && position < need.grid->size(); ++position) {
      const int processor = need.grid->processors()[position];
      if (context_.shards.is_local(processor)) continue;
      const auto [entry, is_first] = seen.emplace(context_.topology.rank_of(processor),
                                                  need.box(need.grid->coordinates(position)));
      for (const Shards::Member& member : members) {
        if (!is_first || !exchange.may_take(position, member.position)) continue;
        Box common = intersect(entry->second, have.box(member.coordinates));
        if (!is_empty(common))
          outgoing.offsets[entry->first][{move, member.processor, std::move(common)}];
      }
    }
  }

  // More than any rank sends or receives.
  Index most_elements() const {
    Index count = 0;
    for (int move = 0; bucket_.route.ranks != nullptr && move < std::ssize(bucket_.moves); ++move) {
      const Placement& have = have_of(move);
      const Placement& need = need_of(move);
      count += std::min(largest_box(have), largest_box(need)) *
               have.grid->count(Exchange(have, need).moving_axes());
    }
    return count * context_.topology.processors_of(0).size();
  }

  void pack(const Flat& buffer, const std::map<Parcel, Index>& offsets) const {
    for (const auto& [parcel, offset] : offsets) {
      const auto& [move, source, box] = parcel;
      context_.builder.copy(buffer.view(offset, box),
                            context_.shards.at(bucket_.moves[move]->from, source), box);
    }
  }

  Source unpack(int index, int position, const Box& box) {
    const Plan::Move& move = *bucket_.moves[index];
    std::vector<Fragment> fragments;
    std::set<std::optional<Index>> origins;  // Where each fragment would have all of the box start.
    Index covered = 0;
    for (const Parcel& parcel : parcels_for(index, position)) {
      covered += volume(parcel.box);
      if (!arrives(parcel.source)) {
        fragments.push_back({parcel.box, context_.shards.at(move.from, parcel.source)});
        origins.emplace();
        continue;
      }
      const Index offset =
          incoming_.offsets.at(context_.topology.rank_of(parcel.source)).at(parcel);
      fragments.push_back({parcel.box, received_.value().view(offset, parcel.box)});
      const std::optional<Index> start = start_within(box, parcel.box);
      origins.insert(start ? std::optional(offset - *start) : std::nullopt);
    }
    // Pieces that arrive end to end need no copy.
    if (const auto origin = origins.size() == 1 ? *origins.begin() : std::nullopt;
        origin && covered == volume(box)) {
      fragments = {{box, received_.value().view(*origin, box)}};
    }
    return assemble(context_, move, box, fragments);
  }

  MoveContext context_;
  const Timetable::Bucket& bucket_;
  bool gathers_;
  bool packs_own_ = false;  // Whether a rank's own pieces lie among those that it receives.
  Manifest incoming_;
  std::optional<Flat> received_;
  std::optional<Flight> flight_;
};

}  // namespace

std::unique_ptr<Shipment> start_parcels(const MoveContext& context,
                                        const Timetable::Bucket& bucket) {
  return std::make_unique<Parcels>(context, bucket);
}

}  // namespace einloom
