#pragma once

// Writing one safetensors file. TensorReader reads them.

#include <span>

#include "einloom/io/tensor.h"

namespace einloom::io {

/// Writes whole arrays. The file appears complete and synced, or else `path` is left as it was.
void save_safetensors(const Path& path, const std::map<std::string, Array>& arrays,
                      const Metadata& metadata = {});

/// A safetensors file that several processes fill, so that none needs a whole tensor. One process
/// makes the draft and sends its path to the others; each calls write_boxes; the first then
/// publishes. An unpublished draft is removed when this object is destroyed.
class SafetensorsDraft {
 public:
  SafetensorsDraft(const Path& path, std::vector<TensorInfo> tensors,
                   const Metadata& metadata = {});
  SafetensorsDraft(const SafetensorsDraft&) = delete;
  SafetensorsDraft& operator=(const SafetensorsDraft&) = delete;
  ~SafetensorsDraft();

  /// A hidden file beside the final one.
  const Path& draft_path() const { return draft_; }

  /// Writes and syncs boxes, from any process, and returns a short record of them.
  static std::string write_boxes(const Path& draft_path, std::span<const TensorBox> boxes);

  /// Atomically gives the draft its final name. Throws ValueError unless the records' boxes hold
  /// every element exactly once.
  void publish(std::span<const std::string> records);

 private:
  Path path_;
  Path draft_;
  std::uint64_t coverage_ = 0;
};

}  // namespace einloom::io
