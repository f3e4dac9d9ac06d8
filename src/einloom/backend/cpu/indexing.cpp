#include "einloom/backend/cpu/indexing.h"

#include "einloom/backend/cpu/fused.h"

namespace einloom::cpu {
namespace {

using Kind = ScalarStep::Kind;

// Visits each index, and leaves the loops along which it is constant, a row, to a fused loop.
class IndexWalk {
 public:
  explicit IndexWalk(const BoundCall& bound)
      : data_(bound.inputs[0]),
        indices_(bound.inputs[1]),
        out_(bound.outputs[0]),
        hot_{bound.call.origin[0], bound.call.origin[0] + bound.extents[0]},
        outer_(bound.extents),
        row_(bound.extents) {
    outer_[0] = row_[0] = 1;
    for (std::size_t loop = 1; loop < row_.size(); ++loop) {
      const bool is_row = indices_.strides[loop] == 0 && out_.strides[loop] != 0;
      (is_row ? outer_ : row_)[loop] = 1;
    }
  }

  FusedPlan row_plan(std::vector<ScalarStep> steps) const {
    const int last = static_cast<int>(steps.size()) - 1;
    Extents strides = out_.strides;
    return FusedPlan({row_, std::move(steps), {{last, std::move(strides)}}});
  }

  /// Calls `visit(data, out, is_in_range)` with the address of each row.
  template <class Visit>
  void run(Pointers inputs, void* out, const Visit& visit) const {
    Extents point(outer_.size());
    const auto address = [&](void* base, const StridedAccess& access, Index hot) -> void* {
      Index offset = hot * access.strides[0];
      for (std::size_t loop = 1; loop < point.size(); ++loop)
        offset += point[loop] * access.strides[loop];
      return static_cast<std::byte*>(base) + offset * size_of(access.dtype);
    };
    do {
      const Index index = *static_cast<const Index*>(address(inputs[1], indices_, 0));
      const bool is_in_range = index >= hot_.begin && index < hot_.end;
      const Index hot = is_in_range ? index - hot_.begin : 0;
      visit(address(inputs[0], data_, hot), address(out, out_, hot), is_in_range);
    } while (next_position(point, outer_));
  }

 private:
  StridedAccess data_;
  StridedAccess indices_;
  StridedAccess out_;
  Interval hot_;
  Extents outer_;
  Extents row_;
};

}  // namespace

HostKernel gather_kernel(const BoundCall& bound) {
  const StridedAccess& table = bound.inputs[0];
  const DType dtype = bound.outputs[0].dtype;
  const IndexWalk walk(bound);
  const FusedPlan copy =
      walk.row_plan({{Kind::Load, table.dtype, 0, table.strides},
                     {.kind = Kind::Apply, .dtype = dtype, .operands = {0, -1, -1}}});
  const FusedPlan clear = walk.row_plan({{Kind::Constant, dtype}});
  return [=](Pointers inputs, Pointers outputs) {
    walk.run(inputs, outputs[0], [&](void* from, void* to, bool is_in_range) {
      (is_in_range ? copy : clear).run({&from, 1}, {&to, 1});
    });
  };
}

HostKernel scatter_kernel(const BoundCall& bound) {
  const StridedAccess& out = bound.outputs[0];
  const IndexWalk walk(bound);
  Extents whole = bound.extents;
  for (std::size_t loop = 0; loop < whole.size(); ++loop) {
    if (out.strides[loop] == 0) whole[loop] = 1;
  }
  const FusedPlan clear({whole, {{Kind::Constant, out.dtype}}, {{0, out.strides}}});
  const FusedPlan add = walk.row_plan({{Kind::Load, out.dtype, 0, bound.inputs[0].strides},
                                       {Kind::Load, out.dtype, 1, out.strides},
                                       {.kind = Kind::Apply,
                                        .dtype = out.dtype,
                                        .function = ScalarFunction::Add,
                                        .operands = {0, 1, -1}}});
  return [=](Pointers inputs, Pointers outputs) {
    clear.run({}, outputs);
    walk.run(inputs, outputs[0], [&](void* from, void* to, bool is_in_range) {
      if (is_in_range) add.run(std::array{from, to}, {&to, 1});
    });
  };
}

}  // namespace einloom::cpu
