#include "einloom/io/reader.h"

#include <algorithm>
#include <atomic>
#include <optional>
#include <utility>

#include "einloom/base/fail.h"
#include "einloom/base/memory.h"
#include "einloom/io/boxes.h"
#include "einloom/io/checkpoint_index.h"
#include "einloom/io/safetensors_header.h"

namespace einloom::io {
namespace {

/// Reads a stored box in whole blocks, of which it keeps the last.
class BlockReader {
 public:
  BlockReader(const File& file, const TensorInfo& tensor, const StoredBox& box)
      : file_(file), tensor_(tensor), box_(box), bytes_(byte_count(tensor.dtype, box.sizes)) {}

  /// Puts `count` elements, from number `first` on, into `out`.
  void copy(Index first, Index count, ElementStream& out) {
    const Index width = size_of(tensor_.dtype);
    const Index end = (first + count) * width;
    for (Index at = first * width; at < end;) {
      const Index block = at / kBlockBytes;
      const Index block_bytes = std::min(kBlockBytes, bytes_ - block * kBlockBytes);
      const Index length = std::min(end - at, block_bytes - at % kBlockBytes);
      std::byte* direct = length == block_bytes ? out.skip_consecutive(length / width) : nullptr;
      if (direct != nullptr) {
        load(block, {direct, direct + length});
      } else {
        buffer_.resize(block_bytes);
        if (std::exchange(buffered_, block) != block) load(block, buffer_);
        out.put(std::span(buffer_).subspan(at % kBlockBytes, length));
      }
      at += length;
    }
  }

 private:
  void load(Index block, std::span<std::byte> into) const {
    file_.read(box_.start + block * kBlockBytes, into);
    if (!box_.checksums.empty() && checksum_of(into) != box_.checksums[block]) {
      fail("{} has been altered: the checksum of tensor \"{}\" is wrong.", file_.path().string(),
           tensor_.name);
    }
    if (tensor_.dtype != DType::Bool) return;
    for (std::byte& byte : into) byte = static_cast<std::byte>(byte != std::byte{0});
  }

  const File& file_;
  const TensorInfo& tensor_;
  const StoredBox& box_;
  Index bytes_;
  std::vector<std::byte> buffer_;
  Index buffered_ = -1;
};

}  // namespace

struct TensorReader::Contents {
  Path path;
  CheckpointIndex index;
  Metadata metadata;
  /// Kept open, so that a save over it can't mix two files. Parts have names of their own.
  std::optional<File> plain_file;
  mutable std::map<std::string, std::atomic<bool>> header_checked;

  void open_checkpoint() {
    const std::string source = path / kIndexName;
    const std::optional<std::string> text = read_index_text(path);
    if (!text) fail<OSError>("{} holds no checkpoint: {} is missing.", path.string(), kIndexName);
    index = decode_index(*text, source);
    try {
      index.expect_complete();
    } catch (const ValueError& error) {
      fail("cannot read {}: {}", source, error.what());
    }
    index.expect_parts(path);
    for (const auto& [name, part] : index.files) header_checked[name] = false;
  }

  void open_plain_file() {
    SafetensorsHeader header = read_safetensors_header(plain_file.emplace(path, File::Mode::Read));
    for (std::size_t i = 0; i < header.tensors.size(); ++i) {
      const TensorInfo& tensor = header.tensors[i];
      index.entry_for(tensor).boxes.push_back(
          {Extents(tensor.shape.size()), tensor.shape, {}, header.starts[i]});
    }
    metadata = std::move(header.metadata);
  }

  const StoredTensor& find(const std::string& name) const {
    const auto found = index.tensors.find(name);
    if (found == index.tensors.end()) fail("{} has no tensor \"{}\".", path.string(), name);
    return found->second;
  }

  /// Opens the box's part in `part`, unless the file is a plain one.
  const File& file_of(const StoredBox& box, std::optional<File>& part) const {
    if (plain_file) return *plain_file;
    const File& file = part.emplace(path / box.file, File::Mode::Read);
    const PartFile& saved = index.files.at(box.file);
    std::atomic<bool>& checked = header_checked.at(box.file);
    if (!checked &&
        checksum_of(bytes_of(file.read_text(0, saved.header_bytes))) != saved.header_checksum) {
      fail("{} has been altered: the checksum of its header is wrong.", file.path().string());
    }
    checked = true;
    return file;
  }
};

TensorReader::TensorReader(const Path& path) {
  const auto contents = std::make_shared<Contents>();
  contents->path = path;
  if (std::error_code error; is_directory(path, error)) {
    contents->open_checkpoint();
  } else {
    contents->open_plain_file();
  }
  contents_ = contents;
}

std::vector<TensorInfo> TensorReader::tensors() const {
  std::vector<TensorInfo> infos;
  infos.reserve(contents_->index.tensors.size());
  for (const auto& [name, tensor] : contents_->index.tensors) infos.push_back(tensor.info);
  return infos;
}

bool TensorReader::is_checkpoint() const { return !contents_->plain_file; }

bool TensorReader::contains(const std::string& name) const {
  return contents_->index.tensors.contains(name);
}
const TensorInfo& TensorReader::info(const std::string& name) const {
  return contents_->find(name).info;
}
const Fields& TensorReader::fields() const { return contents_->index.fields; }
const Metadata& TensorReader::metadata() const { return contents_->metadata; }

void TensorReader::expect(const TensorInfo& wanted) const {
  const TensorInfo& saved = info(wanted.name);
  const bool both_named = !saved.dimension_names.empty() && !wanted.dimension_names.empty();
  if (saved.dtype != wanted.dtype || saved.shape != wanted.shape ||
      (both_named && saved.dimension_names != wanted.dimension_names)) {
    fail("{} has tensor \"{}\" as {}, not as {}.", contents_->path.string(), wanted.name,
         describe(saved), describe(wanted));
  }
}

Array TensorReader::read(const std::string& name) const {
  const TensorInfo& tensor = info(name);
  const Block block = allocate(byte_count(tensor.dtype, tensor.shape),
                               fmt::format("tensor \"{}\" of {}", name, contents_->path.string()));
  Array values(tensor.dtype, tensor.shape, row_major_strides(tensor.shape), block.get(), block);
  read_into(name, Extents(tensor.shape.size()), values);
  return values;
}

void TensorReader::read_into(const std::string& name, const Extents& offset,
                             const Array& out) const {
  const auto& [tensor, boxes] = contents_->find(name);
  expect({name, out.dtype(), tensor.shape});
  expect_inside(tensor, offset, out.shape());
  for (const StoredBox& box : boxes) {
    Array shared = out;
    Extents within_box(offset.size());
    bool overlaps = true;
    for (int axis = 0; overlaps && axis < out.rank(); ++axis) {
      const Index begin = std::max(offset[axis], box.offset[axis]);
      const Index end =
          std::min(offset[axis] + out.shape()[axis], box.offset[axis] + box.sizes[axis]);
      overlaps = begin < end;
      // Slicing a whole axis would cost a copy of the shape for nothing.
      if (overlaps && end - begin < out.shape()[axis]) {
        shared = shared.slice(axis, begin - offset[axis], end - begin);
      }
      within_box[axis] = begin - box.offset[axis];
    }
    if (!overlaps) continue;
    std::optional<File> part;
    BlockReader blocks(contents_->file_of(box, part), tensor, box);
    ElementStream elements(shared);
    for_each_run(box.sizes, within_box, shared.shape(),
                 [&](Index first, Index count) { blocks.copy(first, count, elements); });
  }
}

}  // namespace einloom::io
