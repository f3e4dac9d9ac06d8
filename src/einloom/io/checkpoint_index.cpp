#include "einloom/io/checkpoint_index.h"

#include <charconv>

#include "einloom/base/memory.h"
#include "einloom/io/boxes.h"
#include "einloom/io/file.h"
#include "einloom/io/json.h"

namespace einloom::io {
namespace {

constexpr std::string_view kOpening = R"({"format":"einloom-checkpoint","version":)";
constexpr std::string_view kNamePrefix = "einloom-";
constexpr std::string_view kPartSuffix = ".safetensors";
constexpr std::string_view kDraftSuffix = ".json.tmp";
constexpr std::size_t kChecksumDigits = 16;
/// Enough for some tens of terabytes of tensors.
constexpr Index kLargestIndex = 1 << 30;

std::string to_hex(std::uint64_t checksum) { return fmt::format("{:016x}", checksum); }

std::vector<std::uint64_t> checksums_from(const Json& json, Index count) {
  const auto& text = json.get_ref<const std::string&>();
  if (text.size() != count * kChecksumDigits) fail("it has the wrong number of checksums.");
  std::vector<std::uint64_t> checksums(count);
  for (Index i = 0; i < count; ++i) {
    const char* first = text.data() + i * kChecksumDigits;
    std::from_chars(first, first + kChecksumDigits, checksums[i], 16);
  }
  return checksums;
}

/// What precedes `body` in an index.
std::string first_line(std::string_view body) {
  return fmt::format("{}{},\"checksum\":\"{}\",\n", kOpening, kIndexVersion,
                     to_hex(checksum_of(bytes_of(body))));
}

Json encode_tensor(const StoredTensor& tensor) {
  Json boxes = Json::array();
  for (const StoredBox& box : tensor.boxes) {
    std::string checksums;
    for (const std::uint64_t checksum : box.checksums) checksums += to_hex(checksum);
    boxes.push_back({{"offset", box.offset},
                     {"shape", box.sizes},
                     {"file", box.file},
                     {"start", box.start},
                     {"checksums", std::move(checksums)}});
  }
  return {{"dtype", name_of(tensor.info.dtype)},
          {"shape", tensor.info.shape},
          {"dimensions", tensor.info.dimension_names},
          {"boxes", std::move(boxes)}};
}

StoredTensor decode_tensor(const std::string& name, const Json& json,
                           const CheckpointIndex& index) {
  StoredTensor tensor{{name, parse_dtype(json.at("dtype").get<std::string>()),
                       sizes_from(json.at("shape")),
                       json.at("dimensions").get<std::vector<std::string>>()}};
  for (const Json& entry : json.at("boxes")) {
    StoredBox box{sizes_from(entry.at("offset")), sizes_from(entry.at("shape")),
                  entry.at("file").get<std::string>(), size_from(entry.at("start"))};
    expect_inside(tensor.info, box.offset, box.sizes);
    const Index bytes = byte_count(tensor.info.dtype, box.sizes);
    const auto file = index.files.find(box.file);
    if (file == index.files.end() || bytes > file->second.bytes - box.start) {
      fail("a box of tensor \"{}\" lies outside the files.", name);
    }
    box.checksums = checksums_from(entry.at("checksums"), divide_up(bytes, kBlockBytes));
    tensor.boxes.push_back(std::move(box));
  }
  return tensor;
}

CheckpointIndex decode(std::string_view text) {
  const std::optional<int> version = index_version(text);
  if (!version) fail("it is not the index of an Einloom checkpoint.");
  if (*version > kIndexVersion) {
    fail("it has version {}, and this Einloom reads up to version {}. Upgrade Einloom.", *version,
         kIndexVersion);
  }
  if (!text.starts_with(first_line(text.substr(text.find('\n') + 1)))) {
    fail("its checksum is wrong, so it has been truncated or altered.");
  }
  const Json json = parse_object(text, /*lists_are_shapes=*/true);
  CheckpointIndex index;
  for (const auto& [name, value] : json.at("fields").get_ref<const Json::object_t&>())
    index.fields[name] = integer_from(value);
  for (const auto& [name, file] : json.at("files").items()) {
    if (!is_save_file_name(name)) fail("\"{}\" is not the name of a part.", name);
    index.files[name] = {size_from(file.at("bytes")), size_from(file.at("header_bytes")),
                         checksums_from(file.at("header_checksum"), 1).front()};
    if (index.files[name].header_bytes > index.files[name].bytes) fail("a header is too long.");
  }
  for (const auto& [name, tensor] : json.at("tensors").items()) {
    index.tensors[name] = decode_tensor(name, tensor, index);
  }
  return index;
}

}  // namespace

StoredTensor& CheckpointIndex::entry_for(const TensorInfo& info) {
  StoredTensor& tensor = tensors.try_emplace(info.name, StoredTensor{info}).first->second;
  if (tensor.info != info) {
    fail("tensor \"{}\" is given both as {} and as {}.", info.name, describe(tensor.info),
         describe(info));
  }
  return tensor;
}

void CheckpointIndex::expect_complete() const {
  for (const auto& [name, tensor] : tensors) {
    Coverage coverage;
    for (const StoredBox& box : tensor.boxes)
      coverage += Coverage(tensor.info, box.offset, box.sizes);
    if (coverage != Coverage(tensor.info)) {
      fail("the boxes of tensor \"{}\" overlap, or leave part of it out.", name);
    }
  }
}

void CheckpointIndex::expect_parts(const Path& directory) const {
  for (const auto& [name, part] : files) {
    const File file(directory / name, File::Mode::Read);
    if (file.size() != part.bytes) {
      fail("{} has been truncated or altered: it has {} bytes, and was saved with {}.",
           file.path().string(), file.size(), part.bytes);
    }
  }
}

std::string encode_index(const CheckpointIndex& index) {
  Json json{{"fields", index.fields}, {"files", Json::object()}, {"tensors", Json::object()}};
  for (const auto& [name, file] : index.files) {
    json["files"][name] = {{"bytes", file.bytes},
                           {"header_bytes", file.header_bytes},
                           {"header_checksum", to_hex(file.header_checksum)}};
  }
  for (const auto& [name, tensor] : index.tensors) json["tensors"][name] = encode_tensor(tensor);
  const std::string body = to_text(json).substr(1) + "\n";  // The first line opens the object.
  std::string text = first_line(body) + body;
  if (std::ssize(text) > kLargestIndex)
    fail("a checkpoint's index is limited to {} bytes.", kLargestIndex);
  return text;
}

CheckpointIndex decode_index(std::string_view text, const std::string& source) {
  return explained("cannot read " + source, [&] { return decode(text); });
}

std::optional<int> index_version(std::string_view text) {
  if (!text.starts_with(kOpening)) return std::nullopt;
  int version = 0;
  std::from_chars(text.data() + kOpening.size(), text.data() + text.size(), version);
  return version;
}

std::optional<std::string> read_index_text(const Path& directory) {
  std::error_code error;
  const Path path = directory / kIndexName;
  if (symlink_status(path, error).type() == std::filesystem::file_type::not_found)
    return std::nullopt;
  const File file(path, File::Mode::Read);
  if (file.size() > kLargestIndex)
    fail("{} is too large to be a checkpoint's index.", path.string());
  return file.read_text(0, file.size());
}

std::string new_part_name() {
  return fmt::format("{}{}{}", kNamePrefix, unique_token(), kPartSuffix);
}

std::string new_draft_index_name() {
  return fmt::format("{}{}{}", kNamePrefix, unique_token(), kDraftSuffix);
}

bool is_save_file_name(std::string_view name) {
  if (!name.starts_with(kNamePrefix)) return false;
  name.remove_prefix(kNamePrefix.size());
  if (name.find_first_not_of("0123456789abcdef") != kTokenLength) return false;
  name.remove_prefix(kTokenLength);
  return name == kPartSuffix || name == kDraftSuffix;
}

}  // namespace einloom::io
