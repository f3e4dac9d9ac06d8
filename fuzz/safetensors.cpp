// A safetensors file. Mutations would seldom keep its length right, so an input that starts with
// "{" is a header on one line, then the data.

#include <sys/mman.h>
#include <unistd.h>

#include "einloom/io/reader.h"
#include "einloom/io/safetensors_header.h"
#include "fuzz.h"

namespace einloom {
namespace {

io::TensorReader open_in_memory(std::string_view bytes) {
  static const int descriptor = memfd_create("fuzz", 0);
  expect(ftruncate(descriptor, 0) == 0 &&
             pwrite(descriptor, bytes.data(), bytes.size(), 0) == std::ssize(bytes),
         "the file can be written");
  return io::TensorReader("/proc/self/fd/" + std::to_string(descriptor));
}

std::string bytes_in(const Array& array) {
  const Array dense = array.clone();
  return {static_cast<const char*>(dense.raw_data()),
          static_cast<std::size_t>(dense.size() * size_of(dense.dtype()))};
}

void check_boxes(const io::TensorReader& reader, const std::string& name, const Array& whole) {
  for (int axis = 0; axis < whole.rank(); ++axis) {
    Extents offset(whole.rank());
    offset[axis] = whole.shape()[axis] / 2;
    const Array expected = whole.slice(axis, offset[axis], whole.shape()[axis] - offset[axis]);
    const Array box(whole.dtype(), expected.shape());
    reader.read_into(name, offset, box);
    expect(bytes_in(box) == bytes_in(expected), "a box is a slice of the whole");
  }
}

void check_contents(const io::TensorReader& reader) {
  const io::SafetensorsHeader header = io::plan_safetensors(reader.tensors(), reader.metadata());
  std::string file = header.bytes;
  file.resize(header.file_bytes);
  std::vector<std::string> contents;
  for (const io::TensorInfo& tensor : header.tensors) {
    const Array whole = reader.read(tensor.name);
    check_boxes(reader, tensor.name, whole);
    const Index start = header.starts[contents.size()];
    contents.push_back(bytes_in(whole));
    file.replace(start, contents.back().size(), contents.back());
  }
  const io::TensorReader again = open_in_memory(file);
  expect(again.tensors() == header.tensors && again.metadata() == header.metadata,
         "a header survives being written");
  for (std::size_t i = 0; i < contents.size(); ++i) {
    expect(bytes_in(again.read(header.tensors[i].name)) == contents[i],
           "values survive being written");
  }
}

}  // namespace

void fuzz(std::string_view input) {
  std::string file;
  if (input.starts_with('{')) {
    const std::string header = take_line(input);
    const std::uint64_t length = header.size();
    file = std::string(reinterpret_cast<const char*>(&length), sizeof length) + header;
  }
  const io::TensorReader reader = open_in_memory(file.append(input));
  accepted([&] { check_contents(reader); });
}

}  // namespace einloom
