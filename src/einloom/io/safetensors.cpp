#include "einloom/io/safetensors.h"

#include <algorithm>
#include <charconv>

#include "einloom/base/fail.h"
#include "einloom/io/boxes.h"
#include "einloom/io/safetensors_header.h"

namespace einloom::io {
namespace {

namespace fs = std::filesystem;

/// Leaves room in a draft's name for its token, within the usual limit of 255 bytes.
constexpr std::size_t kLongestStem = 200;
/// As many as Linux follows.
constexpr int kMostLinks = 40;

/// The file that `path` leads to. Renaming onto a link or a device would replace that instead.
Path target_of(const Path& path) {
  if (path.native().find('\0') != std::string::npos) fail("a path can't hold a null character.");
  std::error_code error;
  const Path absolute = fs::absolute(path, error);
  Path target = error ? path : fs::weakly_canonical(absolute, error);
  // That leaves a link whose file doesn't exist yet.
  for (int links = 0; !error; ++links) {
    if (std::error_code missing; !fs::is_symlink(target, missing)) break;
    if (links == kMostLinks)
      fail<OSError>("cannot write {}: its links form a loop.", path.string());
    const Path next = target.parent_path() / fs::read_symlink(target, error);
    if (!error) target = fs::weakly_canonical(next, error);
  }
  if (error) fail<OSError>("cannot write {}: {}.", path.string(), error.message());
  if (fs::exists(target, error) && !fs::is_regular_file(target, error)) {
    fail<OSError>("cannot write {}: it is not a regular file.", path.string());
  }
  return target;
}

void write_box(const File& file, Index start, const TensorBox& box) {
  const Index width = size_of(box.tensor.dtype);
  ElementStream elements(box.values);
  for_each_run(box.tensor.shape, box.offset, box.values.shape(), [&](Index first, Index count) {
    for (Index done = 0; done < count; done += kBlockBytes / width) {
      file.write(start + (first + done) * width,
                 elements.take(std::min(kBlockBytes / width, count - done)));
    }
  });
}

}  // namespace

SafetensorsDraft::SafetensorsDraft(const Path& path, std::vector<TensorInfo> tensors,
                                   const Metadata& metadata)
    : path_(target_of(path)) {
  const SafetensorsHeader header = plan_safetensors(std::move(tensors), metadata);
  Coverage whole;
  for (const TensorInfo& tensor : header.tensors) whole += Coverage(tensor);
  coverage_ = whole.sum();
  const std::string name = path_.filename();
  draft_ =
      path_.parent_path() /
      fmt::format(".{}.{}.tmp", name.size() > kLongestStem ? "safetensors" : name, unique_token());
  const File file(draft_, File::Mode::Create);
  Provisional provisional(draft_);
  file.write(0, bytes_of(header.bytes));
  file.resize(header.file_bytes);
  provisional.keep();
}

SafetensorsDraft::~SafetensorsDraft() { const Provisional unpublished(draft_); }

std::string SafetensorsDraft::write_boxes(const Path& draft_path,
                                          std::span<const TensorBox> boxes) {
  const File file(draft_path, File::Mode::Update);
  const SafetensorsHeader header = read_safetensors_header(file);
  Coverage coverage;
  for (const TensorBox& box : boxes) {
    expect_valid(box);
    const TensorInfo& tensor = box.tensor;
    const auto found = std::ranges::lower_bound(header.tensors, tensor.name, {}, &TensorInfo::name);
    if (found == header.tensors.end() ||
        *found != TensorInfo{tensor.name, tensor.dtype, tensor.shape}) {
      fail("{} has no tensor \"{}\" of {}.", draft_path.string(), tensor.name, describe(tensor));
    }
    write_box(file, header.starts[found - header.tensors.begin()], box);
    coverage += Coverage(tensor, box.offset, box.values.shape());
  }
  file.sync();
  return std::to_string(coverage.sum());
}

void SafetensorsDraft::publish(std::span<const std::string> records) {
  Coverage written;
  for (const std::string& record : records) {
    std::uint64_t sum = 0;
    std::from_chars(record.data(), record.data() + record.size(), sum);
    written += Coverage(sum);
  }
  if (written.sum() != coverage_) {
    fail("cannot save {}: the boxes written overlap, or leave part of a tensor out.",
         path_.string());
  }
  File(draft_, File::Mode::Update).sync();
  replace_file(draft_, path_);
}

void save_safetensors(const Path& path, const std::map<std::string, Array>& arrays,
                      const Metadata& metadata) {
  std::vector<TensorBox> boxes;
  std::vector<TensorInfo> tensors;
  for (const auto& [name, array] : arrays) {
    boxes.push_back(whole_tensor(name, array));
    tensors.push_back(boxes.back().tensor);
  }
  SafetensorsDraft draft(path, std::move(tensors), metadata);
  const std::string record = SafetensorsDraft::write_boxes(draft.draft_path(), boxes);
  draft.publish({&record, 1});
}

}  // namespace einloom::io
