#pragma once

// The instructions that carry out moves.

#include <memory>

#include "einloom/lower/assemble.h"
#include "einloom/lower/schedule.h"
#include "einloom/lower/shards.h"

namespace einloom {

struct MoveContext {
  const Topology& topology;
  const Plan& plan;
  ProgramBuilder& builder;
  Shards& shards;
};

/// Gives each local processor its box of `move.to`, which `make` builds once for each distinct box
/// from the first position that needs it.
void distribute(const MoveContext& context, const Plan::Move& move,
                FunctionRef<Source(int position, const Box& box)> make);

/// Joins the fragments of a box of `move.to`.
Source assemble(const MoveContext& context, const Plan::Move& move, const Box& box,
                const std::vector<Fragment>& fragments);

/// A move whose pieces all stay in their processes.
void emit_local_move(const MoveContext& context, const Plan::Move& move);

/// A bucket on its way between ranks. Making one emits its start.
class Shipment {
 public:
  virtual ~Shipment() = default;

  virtual void relay() {}
  virtual void finish() = 0;
};

std::unique_ptr<Shipment> start_all_reduce(const MoveContext& context,
                                           const Timetable::Bucket& bucket);
/// Any other route.
std::unique_ptr<Shipment> start_parcels(const MoveContext& context,
                                        const Timetable::Bucket& bucket);

/// A buffer of one axis, which boxes are packed into.
class Flat {
 public:
  Flat(ProgramBuilder& builder, DType dtype, Index count);

  /// The elements from `offset` on, as those of `box` in C order.
  Source view(Index offset, const Box& box) const;
  /// The bytes that some elements take up.
  Transfer::Range range(Interval elements) const;
  Access access() const { return {buffer_, IndexMap(1)}; }

 private:
  DType dtype_;
  int buffer_;
};

/// Emits the start of a transfer, and later its wait.
class Flight {
 public:
  Flight(ProgramBuilder& builder, Transfer transfer, const Flat& sent, const Flat& received);
  void wait(ProgramBuilder& builder) const;

 private:
  Instruction instruction_;
};

}  // namespace einloom
