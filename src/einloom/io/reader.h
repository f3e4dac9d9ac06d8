#pragma once

#include <memory>

#include "einloom/io/tensor.h"

namespace einloom::io {

/// Reads a checkpoint directory or a plain safetensors file. Errors name the file: an OSError if
/// the system can't read it, and a ValueError if it is damaged or lacks what is asked for. Several
/// threads may read at once.
class TensorReader {
 public:
  /// Reads and checks the index or the header, but no tensor.
  explicit TensorReader(const Path& path);

  bool is_checkpoint() const;
  /// Sorted by name.
  std::vector<TensorInfo> tensors() const;
  bool contains(const std::string& name) const;
  const TensorInfo& info(const std::string& name) const;
  /// Throws unless the tensor is there with this type and shape and, where both have them, these
  /// dimension names.
  void expect(const TensorInfo& wanted) const;

  /// A checkpoint's integers, or none.
  const Fields& fields() const;
  /// A plain file's metadata, or none.
  const Metadata& metadata() const;

  Array read(const std::string& name) const;
  /// Fills `out`, which may be strided, with the box of its shape at `offset`. Reads only the
  /// blocks that the box touches, and checks their checksums. On an error, `out` is partly written.
  void read_into(const std::string& name, const Extents& offset, const Array& out) const;

 private:
  struct Contents;
  std::shared_ptr<const Contents> contents_;
};

}  // namespace einloom::io
