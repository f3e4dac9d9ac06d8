#pragma once

// What files hold: tensors by name, and boxes of them.

#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "einloom/base/array.h"

namespace einloom::io {

using Path = std::filesystem::path;

/// A whole tensor, however it is split.
struct TensorInfo {
  std::string name;
  DType dtype = DType::Float32;
  Extents shape;
  /// One per axis, or none. Plain safetensors files have none.
  std::vector<std::string> dimension_names;

  bool operator==(const TensorInfo&) const = default;
};

/// The part of a tensor that starts at `offset` and has the shape of `values`. It may be empty.
struct TensorBox {
  TensorInfo tensor;
  Extents offset;
  Array values;
};

/// The box that is all of `values`.
TensorBox whole_tensor(std::string name, Array values);

/// Such as "float32 (batch:100,io:784)", or "float32 (100, 784)".
std::string describe(const TensorInfo& tensor);

/// The text entries of a safetensors file.
using Metadata = std::map<std::string, std::string>;
/// The integers of a checkpoint, such as its step and seed.
using Fields = std::map<std::string, std::int64_t>;

}  // namespace einloom::io
