#include "einloom/program/host_overwrite.h"

namespace einloom {

HostKernel overwrite_kernel(const HostBackend& backend, const BoundCall& bound) {
  const StridedAccess& entry = bound.inputs[1];
  const StridedAccess& index = bound.inputs[2];
  const StridedAccess& out = bound.outputs[0];
  const auto copy = [&](const Extents& extents, const StridedAccess& from) {
    return backend.kernel_for(FusedLoop{
        extents, {{ScalarStep::Kind::Load, from.dtype, 0, from.strides}}, {{0, out.strides}}});
  };
  // A row is what shares one index.
  Extents rows = bound.extents;
  Extents row = bound.extents;
  rows[0] = row[0] = 1;
  for (std::size_t loop = 1; loop < row.size(); ++loop) {
    (index.strides[loop] == 0 ? rows : row)[loop] = 1;
  }
  return [=, copy_all = copy(bound.extents, bound.inputs[0]), copy_row = copy(row, entry),
          first = bound.call.origin[0], count = bound.extents[0]](Pointers in, Pointers result) {
    if (in[0] != result[0]) copy_all(in.first(1), result);
    Extents point(rows.size());
    const auto address = [&](void* base, const StridedAccess& access, Index place) -> void* {
      Index offset = place * access.strides[0];
      for (std::size_t loop = 1; loop < point.size(); ++loop) {
        offset += point[loop] * access.strides[loop];
      }
      return static_cast<std::byte*>(base) + offset * size_of(access.dtype);
    };
    do {
      const Index place = *static_cast<const Index*>(address(in[2], index, 0));
      if (place < first || place >= first + count) continue;
      void* from = address(in[1], entry, 0);
      void* to = address(result[0], out, place - first);
      copy_row({&from, 1}, {&to, 1});
    } while (next_position(point, rows));
  };
}

}  // namespace einloom
