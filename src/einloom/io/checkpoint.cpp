#include "einloom/io/checkpoint.h"

#include <algorithm>
#include <iterator>

#include "einloom/base/fail.h"
#include "einloom/io/boxes.h"
#include "einloom/io/checkpoint_index.h"
#include "einloom/io/safetensors_header.h"

namespace einloom::io {
namespace {

namespace fs = std::filesystem;

/// The text of the index that a commit would replace, if there is one.
std::optional<std::string> replaceable_index(const Path& directory) {
  std::optional<std::string> text = read_index_text(directory);
  if (!text) return text;
  const std::optional<int> version = index_version(*text);
  if (version && *version <= kIndexVersion) return text;
  fail("will not replace {}, because it {}. Move it away, or save to another directory.",
       (directory / kIndexName).string(),
       version ? "was saved by a newer Einloom" : "is not the index of an Einloom checkpoint");
}

/// A file that can't be removed is only clutter, so that isn't an error.
void remove_unlisted(const Path& directory, const CheckpointIndex& index) {
  std::error_code error;
  for (const fs::directory_entry& entry : fs::directory_iterator(directory, error)) {
    const std::string name = entry.path().filename();
    if (is_save_file_name(name) && !index.files.contains(name) &&
        fs::is_regular_file(entry.symlink_status(error))) {
      fs::remove(entry.path(), error);
    }
  }
}

/// The box as its part's header lists it.
TensorInfo entry_of(const TensorBox& box) {
  TensorInfo entry{box.tensor.name, box.tensor.dtype, box.values.shape()};
  if (entry.shape != box.tensor.shape) entry.name += " at " + to_string(box.offset);
  if (entry.dtype == DType::Complex128) {
    entry.dtype = DType::Float64;
    entry.shape.push_back(2);
  }
  return entry;
}

/// Returns the checksums of the blocks.
std::vector<std::uint64_t> write_values(const File& file, Index start, const Array& values) {
  const Index width = size_of(values.dtype());
  const Index count = values.size();
  ElementStream elements(values);
  std::vector<std::uint64_t> checksums;
  for (Index done = 0; done < count; done += kBlockBytes / width) {
    const auto block = elements.take(std::min(kBlockBytes / width, count - done));
    checksums.push_back(checksum_of(block));
    file.write(start + done * width, block);
  }
  return checksums;
}

}  // namespace

void prepare_checkpoint(const Path& directory) {
  make_directories(directory);
  const std::optional<std::string> text = replaceable_index(directory);
  CheckpointIndex index;
  try {
    if (text) index = decode_index(*text, directory);
  } catch (const ValueError&) {
    return;  // The parts of a damaged index may be worth saving, so they stay until the commit.
  }
  // A save killed just after its rename may have left the disk with the index before this one.
  sync_directory(directory);
  remove_unlisted(directory, index);
}

std::string write_checkpoint_part(const Path& directory, std::span<const TensorBox> boxes) {
  CheckpointIndex record;
  std::vector<const TensorBox*> stored;
  std::vector<TensorInfo> entries;
  for (const TensorBox& box : boxes) {
    expect_valid(box);
    record.entry_for(box.tensor);
    if (box.values.size() == 0) continue;
    stored.push_back(&box);
    entries.push_back(entry_of(box));
  }
  if (stored.empty()) return encode_index(record);

  const SafetensorsHeader header = plan_safetensors(std::move(entries), {});
  const std::string name = new_part_name();
  const File file(directory / name, File::Mode::Create);
  Provisional provisional(file.path());
  file.write(0, bytes_of(header.bytes));
  record.files[name] = {header.file_bytes, std::ssize(header.bytes),
                        checksum_of(bytes_of(header.bytes))};
  for (std::size_t i = 0; i < stored.size(); ++i) {
    const auto& [tensor, offset, values] = *stored[i];
    record.entry_for(tensor).boxes.push_back({offset, values.shape(), name, header.starts[i],
                                              write_values(file, header.starts[i], values)});
  }
  file.sync();
  sync_directory(directory);
  std::string text = encode_index(record);
  provisional.keep();
  return text;
}

void commit_checkpoint(const Path& directory, std::span<const std::string> records,
                       const Fields& fields) {
  if (records.empty()) fail("cannot commit {}: no process gave a record.", directory.string());
  CheckpointIndex index{fields};
  for (const std::string& text : records) {
    CheckpointIndex record = decode_index(text, "the record of a part of " + directory.string());
    index.files.merge(record.files);
    for (auto& [name, tensor] : record.tensors) {
      std::ranges::move(tensor.boxes, std::back_inserter(index.entry_for(tensor.info).boxes));
    }
  }
  index.expect_complete();
  index.expect_parts(directory);
  replaceable_index(directory);

  const File draft(directory / new_draft_index_name(), File::Mode::Create);
  const Provisional unless_renamed(draft.path());
  draft.write(0, bytes_of(encode_index(index)));
  draft.sync();
  replace_file(draft.path(), directory / kIndexName);
  remove_unlisted(directory, index);
}

void discard_unfinished_save(const Path& directory) noexcept {
  try {
    prepare_checkpoint(directory);
  } catch (const std::exception&) {
    return;  // The next save will try again.
  }
}

void save_checkpoint(const Path& directory, std::span<const TensorBox> boxes,
                     const Fields& fields) {
  prepare_checkpoint(directory);
  const std::string record = write_checkpoint_part(directory, boxes);
  try {
    commit_checkpoint(directory, {&record, 1}, fields);
  } catch (const std::exception&) {
    discard_unfinished_save(directory);
    throw;
  }
}

}  // namespace einloom::io
