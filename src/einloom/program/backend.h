#pragma once

#include <memory>
#include <span>

#include "einloom/program/program.h"

namespace einloom {

class Lockstep;

class Executable {
 public:
  virtual ~Executable() = default;

  /// `slots` holds the address of each block that the program's buffers lie in.
  virtual void run(std::span<void* const> slots, Lockstep& lockstep) = 0;
};

class Backend {
 public:
  virtual ~Backend() = default;

  /// Whether programs should be fused and share buffers before they get here.
  virtual bool wants_optimized() const { return true; }
  /// The program must outlive the result.
  virtual std::unique_ptr<Executable> compile(const Program& program) const = 0;
};

}  // namespace einloom
