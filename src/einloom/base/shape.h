#pragma once

#include <initializer_list>
#include <iterator>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "einloom/base/extents.h"

namespace einloom {

/// Far above any real tensor, and low enough that per-axis work stays trivial.
inline constexpr int kMaxShapeRank = 64;

struct Dimension {
  std::string name;
  Index size = 0;

  bool operator==(const Dimension&) const = default;
};

/// An existing dimension, given by its name alone or whole.
struct DimensionRef {
  DimensionRef(std::string name) : name(std::move(name)) {}
  DimensionRef(const char* name) : name(name) {}
  DimensionRef(const Dimension& dimension) : name(dimension.name), size(dimension.size) {}

  std::string name;
  std::optional<Index> size;
};

/// An ordered list of dimensions whose names differ.
class Shape {
 public:
  Shape() = default;
  Shape(std::vector<Dimension> dims);
  Shape(std::initializer_list<Dimension> dims) : Shape(std::vector(dims)) {}
  /// From "batch:100,io:784"; ";" also separates entries.
  Shape(const char* text) : Shape(std::string(text)) {}
  Shape(const std::string& text);

  const std::vector<Dimension>& dims() const { return dims_; }
  int ndims() const { return static_cast<int>(dims_.size()); }
  const Dimension& operator[](int axis) const { return dims_[axis]; }
  auto begin() const { return dims_.begin(); }
  auto end() const { return dims_.end(); }
  Extents to_integer_list() const;
  std::vector<std::string> dimension_names() const;
  /// The number of elements.
  Index size() const { return element_count(to_integer_list()); }

  std::optional<int> find(std::string_view name) const;
  bool contains(std::string_view name) const { return find(name).has_value(); }
  /// Throws ValueError if the dimension is missing or has another size.
  int axis_of(const DimensionRef& dimension) const;
  const Dimension& get_dim_by_name(const DimensionRef& name) const { return dims_[axis_of(name)]; }

  Shape rename_dimension(const DimensionRef& old_name, std::string new_name) const;
  Shape resize_dimension(const DimensionRef& name, Index new_size) const;
  /// `stem`, with underscores in front if this shape has that name already.
  std::string unused_name(std::string stem) const;

  bool operator==(const Shape&) const = default;

 private:
  std::vector<Dimension> dims_;
};

Shape operator+(const Shape& a, const Shape& b);
/// The dimensions of `a` that `b` lacks.
Shape operator-(const Shape& a, const Shape& b);

/// The dimensions of `a`, then those that only `b` has. Throws ValueError, naming `operation`, if
/// a name has two sizes.
Shape merge(std::string_view operation, const Shape& a, const Shape& b);
/// Throws ValueError, naming `operation`, unless `whole` has every dimension of `part`.
void expect_within(std::string_view operation, const Shape& part, const Shape& whole);

/// "(batch:100,io:784)".
std::string to_string(const Shape& shape);

/// A dimension from "batch:100".
Dimension convert_to_dimension(const std::string& text);

/// The trimmed halves of each entry of "a:b,c:d". An entry without a colon has no second half.
std::vector<std::pair<std::string, std::optional<std::string>>> split_pairs(std::string_view text);

/// Several dimensions, of which those that exist already may be given by name alone.
class DimensionRefs {
 public:
  DimensionRefs() = default;
  DimensionRefs(std::vector<DimensionRef> entries) : entries_(std::move(entries)) {}
  DimensionRefs(std::initializer_list<DimensionRef> entries) : entries_(entries) {}
  DimensionRefs(const Dimension& dimension) : entries_{dimension} {}
  DimensionRefs(const Shape& shape) : entries_(shape.begin(), shape.end()) {}
  /// From "batch,io:784".
  DimensionRefs(const char* text) : DimensionRefs(std::string(text)) {}
  DimensionRefs(const std::string& text);

  const std::vector<DimensionRef>& entries() const { return entries_; }
  /// Takes the missing sizes from `known`.
  Shape resolve(const Shape& known) const;
  /// As resolve, and throws ValueError, naming `operation`, unless `known` has them all.
  Shape within(std::string_view operation, const Shape& known) const;

 private:
  std::vector<DimensionRef> entries_;
};

}  // namespace einloom

/// Otherwise std::ranges would take the number of elements for the number of dimensions.
template <>
inline constexpr bool std::ranges::disable_sized_range<einloom::Shape> = true;
