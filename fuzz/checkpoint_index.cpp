// The index of a checkpoint. No mutation would keep its checksum right, so an input that doesn't
// start with "{" gets a first line that fits it.

#include "einloom/io/checkpoint_index.h"

#include <fmt/core.h>

#include <algorithm>
#include <numeric>

#include "einloom/io/file.h"
#include "fuzz.h"

namespace einloom {
namespace {

// Counting each element's boxes stays quick up to this.
constexpr Index kMostCountedElements = 4096;

bool holds_each_element_once(const io::StoredTensor& tensor) {
  const Extents strides = row_major_strides(tensor.info.shape);
  std::vector<int> counts(element_count(tensor.info.shape));
  for (const io::StoredBox& box : tensor.boxes) {
    if (element_count(box.sizes) == 0) continue;
    const Index first = std::inner_product(strides.begin(), strides.end(), box.offset.begin(), 0L);
    Extents position(strides.size());
    do {
      ++counts.at(std::inner_product(strides.begin(), strides.end(), position.begin(), first));
    } while (next_position(position, box.sizes));
  }
  return std::ranges::count(counts, 1) == std::ssize(counts);
}

bool passes_as_complete(const io::StoredTensor& tensor) {
  try {
    io::CheckpointIndex{.tensors = {{tensor.info.name, tensor}}}.expect_complete();
  } catch (const ValueError&) {
    return false;
  }
  return true;
}

}  // namespace

void fuzz(std::string_view input) {
  std::string text;
  if (!input.starts_with('{')) {
    text = fmt::format(R"({{"format":"einloom-checkpoint","version":1,"checksum":"{:016x}",{})",
                       io::checksum_of(io::bytes_of(input)), '\n');
  }
  const io::CheckpointIndex index = io::decode_index(text.append(input), "the input");
  accepted([&] {
    const std::string encoded = io::encode_index(index);
    expect(io::encode_index(io::decode_index(encoded, "its own text")) == encoded,
           "an index survives being written");
    for (const auto& entry : index.files) {
      expect(entry.first.find('/') == std::string::npos, "a part lies in the directory");
    }
    for (const auto& entry : index.tensors) {
      const bool passes = passes_as_complete(entry.second);
      if (element_count(entry.second.info.shape) > kMostCountedElements) continue;
      expect(passes == holds_each_element_once(entry.second), "gaps and overlaps are found");
    }
  });
}

}  // namespace einloom
