#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "einloom/base/array.h"
#include "einloom/base/function_ref.h"

namespace einloom::models {

/// Batches of bytes, as int32 [batch_size, length]. No text has a zero, which is padding.
class TextData {
 public:
  /// The last `held_out` of each text, a fraction, is kept out of training.
  TextData(const std::vector<std::string>& texts, double held_out, Index batch_size, Index length);

  /// Stretches of the training text that depend only on the arguments. So all ranks agree, and a
  /// run that is resumed needs nothing but its step.
  Array training_batch(std::uint64_t seed, std::uint64_t step) const;

  /// All of the held-out text or, if it has more than about `most_bytes`, evenly spaced stretches.
  std::vector<Array> held_out_batches(Index most_bytes) const;

  Index training_bytes() const { return std::ssize(training_); }
  Index held_out_bytes() const { return std::ssize(held_out_); }

 private:
  /// One row from each start on; what is left over is padding.
  Array batch_of(const std::string& text, Index rows, FunctionRef<Index(Index)> start_of) const;

  std::string training_;
  std::string held_out_;
  Index batch_size_;
  Index length_;
};

}  // namespace einloom::models
