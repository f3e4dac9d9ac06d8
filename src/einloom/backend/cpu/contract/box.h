#pragma once

#include <array>
#include <memory>

#include "einloom/backend/cpu/contract/move.h"
#include "einloom/backend/cpu/contract/schedule.h"

namespace einloom::cpu::contract {

/// The tables for every box of one shape: the kernel's, and those that pack its tensors.
class Box {
 public:
  /// The shape is the `box` of each of the schedule's axes.
  Box(Schedule schedule, const Machine& machine);

  bool is_packed(Side side) const { return moves_[side] != nullptr; }

  /// The size of a packed tensor's buffer, with room to convert it.
  Index buffer_bytes(Side side) const { return buffers_[side].total_bytes; }

  /// The cache lines of a tensor that are worth asking for before this box is started.
  std::span<const Index> lookahead(Side side) const { return lookahead_[side]; }

  /// Into the tensor's buffer, and for unpack out of it.
  void pack(Side side, const std::byte* from, std::byte* to) const;
  /// Each address is that of the tensor's buffer if it is packed.
  void multiply(const Work& work) const { kernel_(tables_, work); }
  void unpack(std::byte* from, std::byte* to) const;

  /// All the work of Method::Copy, in the buffer of lhs.
  void copy(const std::byte* from, std::byte* buffer, std::byte* to) const;

 private:
  struct Buffer {
    Index elements = 0;
    Index row_length = 0;
    Index staging = 0;  // Where elements lie in the tensor's own type: 0 unless they are changed.
    Index total_bytes = 0;
    Conversion conversion;
  };

  void plan_buffer(Schedule& schedule, Side side);
  void plan_tables(const Schedule& schedule, const Machine& machine);
  void group_steps();

  const Kernels* kernels_;
  Kernel kernel_;
  Index run_ = 0;
  int run_axes_ = 0;
  Index steps_ = 1;
  Tables tables_;
  std::array<std::vector<Index>, 3> lookahead_;
  std::array<Buffer, 3> buffers_;
  std::array<std::unique_ptr<const Move>, 3> moves_;
};

}  // namespace einloom::cpu::contract
