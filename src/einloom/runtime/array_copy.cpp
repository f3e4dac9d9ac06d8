#include "einloom/runtime/array_copy.h"

#include <cstdlib>
#include <cstring>

#include "einloom/backend/cpu/contraction.h"
#include "einloom/backend/cuda/backend.h"
#include "einloom/base/fail.h"

namespace einloom {
namespace {

// Up to here one thread has finished a copy before others would have started.
constexpr Index kPlainCopyBytes = Index{256} << 10;

struct AddressRange {
  std::intptr_t begin;
  std::intptr_t end;
};

AddressRange address_range(const Array& array) {
  const auto origin = reinterpret_cast<std::intptr_t>(array.raw_data());
  AddressRange range{origin, origin + size_of(array.dtype())};
  for (int axis = 0; axis < array.rank(); ++axis) {
    const Index reach = (array.shape()[axis] - 1) * array.strides()[axis] * size_of(array.dtype());
    (reach < 0 ? range.begin : range.end) += reach;
  }
  return range;
}

}  // namespace

Array new_array(DType dtype, const Extents& shape, const Extents& strides, std::string_view purpose,
                const std::optional<Gpu>& gpu) {
  const Index bytes = byte_count(dtype, shape);
  Block block = gpu ? cuda::allocate(*gpu, bytes, purpose) : allocate(bytes, purpose);
  void* const data = block.get();
  return {dtype, shape, strides, data, std::move(block)};
}

Array astype(const Array& array, DType dtype, const std::optional<Gpu>& gpu) {
  Array result = new_array(dtype, array.shape(), row_major_strides(array.shape()), "an array", gpu);
  copy_into(result, array, gpu);
  return result;
}

void copy_into(const Array& destination, const Array& source, const std::optional<Gpu>& gpu) {
  const bool same_shape = source.shape() == destination.shape();
  if (!same_shape && source.rank() != 0) {
    fail("cannot copy an array of shape {} into one of shape {}.", to_string(source.shape()),
         to_string(destination.shape()));
  }
  const Index count = destination.size();
  if (count == 0) return;
  if (!gpu && same_shape && source.dtype() == destination.dtype() &&
      count <= kPlainCopyBytes / size_of(source.dtype()) && source.is_contiguous() &&
      destination.is_contiguous()) {
    std::memmove(destination.raw_data(), source.raw_data(), count * size_of(source.dtype()));
    return;
  }
  if (may_overlap(destination, source)) {
    copy_into(destination, astype(source, source.dtype(), gpu), gpu);
    return;
  }

  Contraction copy{.lhs = source.dtype(),
                   .accumulator = accumulator_type(source.dtype()),
                   .out = destination.dtype()};
  for (int axis = 0; axis < destination.rank(); ++axis) {
    // A loop that doesn't move in the destination would be a sum.
    if (destination.strides()[axis] == 0) continue;
    copy.loops.push_back({.extent = destination.shape()[axis],
                          .lhs = same_shape ? source.strides()[axis] : 0,
                          .rhs = 0,
                          .out = destination.strides()[axis]});
  }
  if (!gpu)
    return cpu::ContractionPlan(copy).run(source.raw_data(), nullptr, destination.raw_data());
  const std::array addresses{source.raw_data(), destination.raw_data()};
  const Extents alignments{cuda::alignment_of(addresses[0]), cuda::alignment_of(addresses[1])};
  cuda::plan_chain(*gpu, {{copy}}, alignments)(addresses, gpu->stream);
}

bool may_overlap(const Array& a, const Array& b) {
  if (a.size() == 0 || b.size() == 0) return false;
  const AddressRange first = address_range(a);
  const AddressRange second = address_range(b);
  return first.begin < second.end && second.begin < first.end;
}

bool may_overlap_itself(const Array& array) {
  if (array.is_contiguous()) return false;
  std::vector<std::pair<Index, Index>> axes;
  for (int axis = 0; axis < array.rank(); ++axis) {
    const Index size = array.shape()[axis];
    if (size > 1) axes.emplace_back(std::abs(array.strides()[axis]), size);
  }
  std::ranges::sort(axes);
  Index reach = 0;
  for (const auto& [stride, size] : axes) {
    if (stride <= reach) return true;
    reach += stride * (size - 1);
  }
  return false;
}

}  // namespace einloom
