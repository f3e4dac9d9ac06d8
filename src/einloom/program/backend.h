#pragma once

#include <memory>
#include <span>

#include "einloom/base/array.h"
#include "einloom/base/memory.h"
#include "einloom/program/program.h"

namespace einloom {

class Lockstep;

class Executable {
 public:
  virtual ~Executable() = default;

  /// `slots` holds the address of each block that the program's buffers lie in.
  virtual void run(std::span<void* const> slots, Lockstep& lockstep) = 0;
};

/// Where one of a program's blocks lies. All but a stored one are in the host's memory.
struct SlotUse {
  enum class Kind : std::uint8_t {
    Stored,    ///< It came from the back end's `allocate` or `store`.
    Constant,  ///< It is the same in every call.
    Input,
    Output,
  };
  Kind kind;
  Index bytes = 0;  ///< Unless it is stored.
};

class Backend {
 public:
  virtual ~Backend() = default;

  /// Whether programs should be fused and share buffers before they get here.
  virtual bool wants_optimized() const { return true; }
  /// The program must outlive the result.
  virtual std::unique_ptr<Executable> compile(const Program& program,
                                              std::span<const SlotUse> slots) const = 0;

  // Arenas and variables lie in the back end's own memory, which the host may be unable to read.
  virtual Block allocate(Index bytes, std::string_view purpose) const {
    return einloom::allocate(bytes, purpose);
  }
  /// A C-ordered array of the host's, in that memory.
  virtual Array store(const Array& array, std::string_view /*purpose*/) const { return array; }
  /// The other way.
  virtual Array fetch(const Array& stored) const { return stored; }
};

}  // namespace einloom
