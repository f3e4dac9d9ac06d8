#pragma once

// Internal: the header of a safetensors file, which says where each tensor is.

#include "einloom/io/file.h"
#include "einloom/io/tensor.h"

namespace einloom::io {

struct SafetensorsHeader {
  std::vector<TensorInfo> tensors;
  std::vector<Index> starts;  ///< For each tensor, where in the file its data is.
  Metadata metadata;
  Index file_bytes = 0;
  std::string bytes;  ///< All that precedes the data.
};

/// Lays a file out so that each tensor is aligned. Throws TypeError for complex128, and ValueError
/// for names that the format can't hold.
SafetensorsHeader plan_safetensors(std::vector<TensorInfo> tensors, Metadata metadata);

/// The tensors come sorted by name. Throws ValueError, naming the file, unless it is well formed.
SafetensorsHeader read_safetensors_header(const File& file);

}  // namespace einloom::io
