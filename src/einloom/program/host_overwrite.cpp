#include "einloom/program/host_overwrite.h"

#include <algorithm>

namespace einloom {
namespace {

enum Operand { kOld, kEntry, kIndex, kOrigin, kBegin };

class OverwriteKernel {
 public:
  OverwriteKernel(const HostBackend& backend, const BoundCall& bound)
      : inputs_(bound.inputs),
        out_(bound.outputs[0]),
        places_{bound.call.origin[0], bound.call.origin[0] + bound.extents[0]},
        slot_count_(inputs_.size() > kOrigin ? bound.extents[1] : 0),
        rows_(bound.extents.size(), 1),
        point_(rows_.size()) {
    const auto copy = [&](const Extents& extents, const Extents& from, const Extents& to) {
      return backend.kernel_for(
          FusedLoop{extents, {{ScalarStep::Kind::Load, out_.dtype, 0, from}}, {{0, to}}});
    };
    // A row is what shares its indices.
    Extents row = bound.extents;
    row[0] = 1;
    for (std::size_t loop = slot_count_ > 0 ? 2 : 1; loop < row.size(); ++loop) {
      const auto varies = [&](const StridedAccess& access) { return access.strides[loop] != 0; };
      if (std::any_of(inputs_.begin() + kIndex, inputs_.end(), varies)) {
        std::swap(rows_[loop], row[loop]);
      }
    }
    copy_all_ = copy(bound.extents, inputs_[kOld].strides, out_.strides);
    copy_entry_ = copy(row, inputs_[kEntry].strides, out_.strides);
    if (slot_count_ == 0) return;
    row[1] = 1;
    slot_bytes_ = element_count(row) * size_of(out_.dtype);
    spare_.resize(slot_count_ * slot_bytes_);
    lift_ = copy(row, out_.strides, row_major_strides(row));
    put_ = copy(row, row_major_strides(row), out_.strides);
  }

  void operator()(Pointers in, Pointers out) {
    if (in[kOld] != out[0]) copy_all_(in.first(1), out);
    std::ranges::fill(point_, 0);
    do {
      const Index index = read(in, kIndex);
      if (slot_count_ > 0) {
        const Index begin = std::max(read(in, kBegin), places_.begin);
        for (Index place = begin; place < std::min(index, places_.end); ++place) {
          reorder(in, entry_at(out[0], place));
        }
      }
      if (index >= places_.begin && index < places_.end) {
        run(copy_entry_, row_of(in[kEntry], inputs_[kEntry]), entry_at(out[0], index));
      }
    } while (next_position(point_, rows_));
  }

 private:
  static void run(const HostKernel& copy, void* from, void* to) { copy({&from, 1}, {&to, 1}); }

  std::byte* row_of(void* base, const StridedAccess& access) const {
    Index offset = 0;
    for (std::size_t loop = 1; loop < point_.size(); ++loop) {
      offset += point_[loop] * access.strides[loop];
    }
    return static_cast<std::byte*>(base) + offset * size_of(access.dtype);
  }

  std::byte* entry_at(void* out, Index place) const {
    return row_of(out, out_) + (place - places_.begin) * out_.strides[0] * size_of(out_.dtype);
  }

  Index read(Pointers in, Operand operand, Index offset = 0) const {
    return reinterpret_cast<const Index*>(row_of(in[operand], inputs_[operand]))[offset];
  }

  // All that moves is lifted out before any of it is put back.
  void reorder(Pointers in, std::byte* entry) {
    const Index step = out_.strides[1] * size_of(out_.dtype);
    for (const bool lifts : {true, false}) {
      for (Index slot = 0; slot < slot_count_; ++slot) {
        const Index origin = read(in, kOrigin, slot * inputs_[kOrigin].strides[1]);
        if (origin == slot || origin < 0 || origin >= slot_count_) continue;
        std::byte* spare = spare_.data() + slot * slot_bytes_;
        lifts ? run(lift_, entry + origin * step, spare) : run(put_, spare, entry + slot * step);
      }
    }
  }

  std::vector<StridedAccess> inputs_;
  StridedAccess out_;
  Interval places_;
  Index slot_count_;  // The extent of the dimension that is reordered, or 0.
  Index slot_bytes_ = 0;
  Extents rows_;
  Extents point_;
  std::vector<std::byte> spare_;
  HostKernel copy_all_;
  HostKernel copy_entry_;
  HostKernel lift_;
  HostKernel put_;
};

}  // namespace

HostKernel overwrite_kernel(const HostBackend& backend, const BoundCall& bound) {
  return OverwriteKernel(backend, bound);
}

}  // namespace einloom
