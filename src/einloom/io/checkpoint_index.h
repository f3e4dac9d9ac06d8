#pragma once

// Internal: the index of a checkpoint directory. docs/checkpoints.md describes the format.

#include <optional>
#include <string_view>

#include "einloom/io/tensor.h"

namespace einloom::io {

inline constexpr std::string_view kIndexName = "einloom-checkpoint.json";

struct PartFile {
  Index bytes = 0;
  Index header_bytes = 0;
  std::uint64_t header_checksum = 0;
};

/// A box of a tensor, stored row-major from byte `start` of a file.
struct StoredBox {
  Extents offset;
  Extents sizes;
  std::string file;
  Index start = 0;
  std::vector<std::uint64_t> checksums;  ///< One per block. Plain safetensors files have none.
};

struct StoredTensor {
  TensorInfo info;
  std::vector<StoredBox> boxes;
};

/// A process's record is the index of its own part.
struct CheckpointIndex {
  Fields fields;
  std::map<std::string, PartFile> files;
  std::map<std::string, StoredTensor> tensors;

  /// The tensor's entry, which is made if need be. Throws ValueError if it is there with another
  /// type or shape.
  StoredTensor& entry_for(const TensorInfo& info);
  /// Throws ValueError unless each tensor's boxes hold each of its elements once.
  void expect_complete() const;
  /// Throws, naming the file, if a part is missing or has the wrong size.
  void expect_parts(const Path& directory) const;
};

std::string encode_index(const CheckpointIndex& index);
/// Throws ValueError, naming `source`, if the text is damaged or of a newer version.
CheckpointIndex decode_index(std::string_view text, const std::string& source);
/// The version that an index's text starts with, even if the rest is damaged.
std::optional<int> index_version(std::string_view text);
inline constexpr int kIndexVersion = 1;

/// Nothing if the directory has no index.
std::optional<std::string> read_index_text(const Path& directory);

/// A fresh name for a file of a save: a part, or an index that isn't yet in place.
std::string new_part_name();
std::string new_draft_index_name();
/// Whether a name is of either kind.
bool is_save_file_name(std::string_view name);

}  // namespace einloom::io
