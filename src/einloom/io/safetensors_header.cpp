#include "einloom/io/safetensors_header.h"

#include <algorithm>
#include <numeric>

#include "einloom/base/memory.h"
#include "einloom/io/json.h"

namespace einloom::io {
namespace {

constexpr Index kLengthBytes = 8;
/// The reference reader's limit.
constexpr Index kLargestHeader = 100'000'000;
constexpr std::string_view kMetadataKey = "__metadata__";
/// In the order of DType, up to complex64.
constexpr std::array<std::string_view, 14> kTypeCodes{"BOOL", "I8",  "I16", "I32", "I64",
                                                      "U8",   "U16", "U32", "U64", "F16",
                                                      "BF16", "F32", "F64", "C64"};

DType dtype_from(const std::string& code) {
  const auto* const found = std::ranges::find(kTypeCodes, code);
  if (found == kTypeCodes.end()) fail("Einloom has no type \"{:.40}\".", code);
  return static_cast<DType>(found - kTypeCodes.begin());
}

using Range = std::pair<Index, Index>;

Range read_entry(const Json& entry, TensorInfo& tensor) {
  tensor.dtype = dtype_from(entry.at("dtype").get<std::string>());
  tensor.shape = sizes_from(entry.at("shape"));
  const Extents range = sizes_from(entry.at("data_offsets"));
  const Index bytes = byte_count(tensor.dtype, tensor.shape);
  if (range.size() != 2 || range[1] - range[0] != bytes) {
    fail("{} takes {} bytes, but its offsets are {}.", describe(tensor), bytes, to_string(range));
  }
  return {range[0], range[1]};
}

void expect_tiled(std::vector<Range> ranges, Index data_bytes) {
  std::ranges::sort(ranges);
  Index end = 0;
  for (const Range& range : ranges) {
    if (range.first != end) fail("its tensors overlap or leave a gap at byte {} of the data.", end);
    end = range.second;
  }
  if (end != data_bytes) {
    fail("it {}: its tensors take {} bytes, and it has {}.",
         end > data_bytes ? "is truncated" : "is too long", end, data_bytes);
  }
}

SafetensorsHeader parse_header(const File& file) {
  if (file.size() < kLengthBytes) fail("it has only {} bytes.", file.size());
  std::uint64_t length = 0;
  file.read(0, std::as_writable_bytes(std::span(&length, 1)));
  if (length > std::min(kLargestHeader, file.size() - kLengthBytes)) {
    fail(
        "it claims a header of {} bytes, but its size is {} and the limit is {}. It may be "
        "truncated, or in another format.",
        length, file.size(), kLargestHeader);
  }
  SafetensorsHeader header{.file_bytes = file.size(),
                           .bytes = file.read_text(0, kLengthBytes + length)};
  const Index data_start = std::ssize(header.bytes);
  const Json json =
      parse_object(std::string_view(header.bytes).substr(kLengthBytes), /*lists_are_shapes=*/true);
  std::vector<Range> ranges;
  for (const auto& item : json.items()) {
    if (item.key() != kMetadataKey) {
      TensorInfo& tensor = header.tensors.emplace_back(TensorInfo{item.key()});
      ranges.push_back(explained(fmt::format("tensor \"{:.200}\"", tensor.name),
                                 [&] { return read_entry(item.value(), tensor); }));
    } else if (!item.value().is_null()) {
      header.metadata = explained("metadata", [&] { return item.value().get<Metadata>(); });
    }
  }
  expect_tiled(ranges, file.size() - data_start);
  for (const Range& range : ranges) header.starts.push_back(data_start + range.first);
  return header;
}

}  // namespace

SafetensorsHeader plan_safetensors(std::vector<TensorInfo> tensors, Metadata metadata) {
  SafetensorsHeader header{std::move(tensors), {}, std::move(metadata)};
  header.starts.resize(header.tensors.size());
  // The format has no padding, so wider types go first.
  std::vector<std::size_t> order(header.tensors.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater(),
                           [&](auto i) { return size_of(header.tensors[i].dtype); });

  Json json = Json::object();
  if (!header.metadata.empty()) json[std::string(kMetadataKey)] = header.metadata;
  Index end = 0;
  for (const std::size_t i : order) {
    const TensorInfo& tensor = header.tensors[i];
    if (tensor.dtype == DType::Complex128) {
      fail<TypeError>(
          "safetensors has no complex128, the type of \"{}\". Cast it to complex64, or save a "
          "checkpoint.",
          tensor.name);
    }
    if (tensor.name == kMetadataKey) fail("safetensors reserves the name \"{}\".", tensor.name);
    if (json.contains(tensor.name)) fail("tensor \"{}\" is given twice.", tensor.name);
    header.starts[i] = end;
    end += byte_count(tensor.dtype, tensor.shape);
    json[tensor.name] = {{"dtype", kTypeCodes[static_cast<int>(tensor.dtype)]},
                         {"shape", tensor.shape},
                         {"data_offsets", {header.starts[i], end}}};
  }
  std::string text = to_text(json);
  const Index length = round_up(std::ssize(text), kLengthBytes);
  if (length > kLargestHeader) {
    fail("a safetensors header may have {} bytes, and this one needs {}.", kLargestHeader, length);
  }
  text.resize(length, ' ');
  header.bytes = std::string(reinterpret_cast<const char*>(&length), kLengthBytes) + text;
  for (Index& start : header.starts) start += std::ssize(header.bytes);
  header.file_bytes = std::ssize(header.bytes) + end;
  return header;
}

SafetensorsHeader read_safetensors_header(const File& file) {
  return explained(fmt::format("cannot read {} as safetensors", file.path().string()),
                   [&] { return parse_header(file); });
}

}  // namespace einloom::io
