#pragma once

// Saving a checkpoint directory from any number of processes that share it. TensorReader reads it.
//
//   1. One process calls prepare_checkpoint, and the others wait for it.
//   2. Each calls write_checkpoint_part, and sends the record to the first.
//   3. That one calls commit_checkpoint.
//
// The directory holds the previous checkpoint, whole, until the instant of the commit. It takes
// one save at a time.

#include <span>

#include "einloom/io/tensor.h"

namespace einloom::io {

/// Makes the directory if need be, and removes what unfinished saves left. Throws ValueError if a
/// commit would replace a file that isn't an index, or an index of a newer version.
void prepare_checkpoint(const Path& directory);

/// Writes and syncs this process's boxes, and returns a text record of them.
std::string write_checkpoint_part(const Path& directory, std::span<const TensorBox> boxes);

/// Makes the parts the directory's checkpoint, and removes the previous one. Throws ValueError, and
/// commits nothing, unless the boxes hold each element of each tensor exactly once.
void commit_checkpoint(const Path& directory, std::span<const std::string> records,
                       const Fields& fields = {});

/// Tidies up after a save that failed, as far as it can. It hides no error, since it throws none.
void discard_unfinished_save(const Path& directory) noexcept;

/// All three steps, for a single process.
void save_checkpoint(const Path& directory, std::span<const TensorBox> boxes,
                     const Fields& fields = {});

}  // namespace einloom::io
