#pragma once

#include <fmt/core.h>

#include <string_view>

#include "einloom/backend/cuda/plan/recipe.h"
#include "einloom/base/scalar.h"

namespace einloom::cuda {

/// With no more points a kernel takes only as long as its launch, so it is made to serve many
/// shapes.
inline constexpr Index kTinyKernel = 1 << 12;

/// Prints one kernel, as the member `run` of the struct `Call` that is its argument. The code has
/// the types `Offset` and (unsigned) `Count`, which have 32 bits wherever that is enough.
class KernelWriter {
 public:
  /// `header` is the file of kernels/ that the code needs. Where there are many `points` of work,
  /// numbers become literals. Otherwise they are arguments, so that one kernel serves many shapes.
  KernelWriter(std::string name, std::string_view header, double points);

  template <class... Args>
  void line(fmt::format_string<Args...> format, Args&&... args) {
    body_ += fmt::format(format, std::forward<Args>(args)...) + "\n";
  }
  template <class... Args>
  void member(fmt::format_string<Args...> format, Args&&... args) {
    members_ += fmt::format(format, std::forward<Args>(args)...) + "\n";
  }
  /// Opens a loop of `variable` from 0 to `count`, which is unrolled. A line "}" closes it.
  void open_unrolled(std::string_view variable, Index count);

  // These give expressions.
  std::string count(Index value);
  std::string signed_offset(Index value);
  std::string wide(Index value);  ///< An int64 of any size.
  std::string pointer(const Place& place, std::string_view type);
  std::string pointer(const Operand& operand) {
    return pointer(operand.place, name_of(operand.dtype));
  }
  /// The offset of point number `index` of `loops`.
  std::string offset(std::string_view index, const Extents& extents, const Extents& strides,
                     const Loops& loops);
  /// The parameters and body of a function that takes a point's number in each of `groups`, and
  /// gives a reference to the element.
  std::string accessor(const Operand& operand, const Extents& extents,
                       const std::vector<Loops>& groups);

  /// Makes sure that `Offset` can hold the distance between any two of the elements.
  void cover(const Extents& extents, const Extents& strides);

  void launch(Recipe& recipe, Index blocks, int threads, int shared_bytes = 0,
              int least_blocks = 1);
  /// With one thread for each number `point` below `points`, for which the lines are run.
  void launch_for_each(Recipe& recipe, Index points);

 private:
  std::string name_;
  std::string header_;
  bool has_literals_;
  bool shares_arguments_;
  double reach_ = 0;
  std::string members_;
  std::string body_;
  std::vector<Place> places_;
  Extents numbers_;
};

/// An expression for exactly that element.
std::string literal(const Scalar& value, DType dtype);

}  // namespace einloom::cuda
