#include "einloom/base/shape.h"

#include <algorithm>
#include <charconv>

#include "einloom/base/fail.h"

namespace einloom {
namespace {

std::string trimmed(std::string_view text) {
  constexpr std::string_view kSpace = " \t\r\n";
  const std::size_t first = text.find_first_not_of(kSpace);
  if (first == std::string_view::npos) return {};
  return std::string(text.substr(first, text.find_last_not_of(kSpace) + 1 - first));
}

std::vector<Dimension> parse_dimensions(const std::string& text) {
  std::vector<Dimension> dims;
  const DimensionRefs refs(text);
  for (const DimensionRef& entry : refs.entries()) {
    if (!entry.size) {
      fail(R"(dimension "{0:.80}" in "{1:.200}" has no size: write it as "{0:.80}:10")", entry.name,
           text);
    }
    dims.push_back({entry.name, *entry.size});
  }
  return dims;
}

}  // namespace

std::vector<std::pair<std::string, std::optional<std::string>>> split_pairs(std::string_view text) {
  std::vector<std::pair<std::string, std::optional<std::string>>> pairs;
  for (std::size_t begin = 0; begin < text.size();) {
    const std::size_t end = std::min(text.find_first_of(",;", begin), text.size());
    const std::string entry = trimmed(text.substr(begin, end - begin));
    begin = end + 1;
    const std::size_t colon = entry.find(':');
    if (colon != std::string::npos) {
      pairs.emplace_back(trimmed(entry.substr(0, colon)), trimmed(entry.substr(colon + 1)));
    } else if (!entry.empty()) {
      pairs.emplace_back(entry, std::nullopt);
    }
  }
  return pairs;
}

DimensionRefs::DimensionRefs(const std::string& text) {
  for (const auto& [name, digits] : split_pairs(text)) {
    entries_.emplace_back(name);
    if (!digits) continue;
    Index size = 0;
    const char* end = digits->data() + digits->size();
    const auto [stop, error] = std::from_chars(digits->data(), end, size);
    if (error != std::errc() || stop != end) {
      fail(R"(the size of "{:.80}" in "{:.200}" must be a whole number below 2^63, not "{:.80}")",
           name, text, *digits);
    }
    entries_.back().size = size;
  }
}

Shape DimensionRefs::resolve(const Shape& known) const {
  std::vector<Dimension> dims;
  dims.reserve(entries_.size());
  for (const DimensionRef& entry : entries_) {
    dims.push_back(entry.size ? Dimension{entry.name, *entry.size} : known.get_dim_by_name(entry));
  }
  return dims;
}

Shape DimensionRefs::within(std::string_view operation, const Shape& known) const {
  Shape shape = resolve(known);
  expect_within(operation, shape, known);
  return shape;
}

Dimension convert_to_dimension(const std::string& text) {
  const Shape shape(text);
  if (shape.ndims() != 1) fail(R"("{}" is not one dimension, such as "batch:100")", text);
  return shape[0];
}

Shape::Shape(const std::string& text) : Shape(parse_dimensions(text)) {}

Shape::Shape(std::vector<Dimension> dims) : dims_(std::move(dims)) {
  if (ndims() > kMaxShapeRank) {
    fail("a shape has at most {} dimensions, but this one has {}", kMaxShapeRank, dims_.size());
  }
  for (int axis = 0; axis < ndims(); ++axis) {
    const auto& [name, size] = dims_[axis];
    if (name.empty()) fail("a dimension of shape {} has no name", to_string(*this));
    if (size < 0) fail(R"(dimension "{}" has the negative size {})", name, size);
    if (find(name) != axis) fail(R"(shape {} repeats the dimension "{}")", to_string(*this), name);
  }
}

Extents Shape::to_integer_list() const {
  Extents sizes;
  sizes.reserve(dims_.size());
  for (const Dimension& dim : dims_) sizes.push_back(dim.size);
  return sizes;
}

std::vector<std::string> Shape::dimension_names() const {
  std::vector<std::string> names;
  names.reserve(dims_.size());
  for (const Dimension& dim : dims_) names.push_back(dim.name);
  return names;
}

std::optional<int> Shape::find(std::string_view name) const {
  const auto found = std::ranges::find(dims_, name, &Dimension::name);
  if (found == dims_.end()) return std::nullopt;
  return static_cast<int>(found - dims_.begin());
}

int Shape::axis_of(const DimensionRef& dimension) const {
  const std::optional<int> axis = find(dimension.name);
  if (!axis) fail(R"(shape {} has no dimension "{}")", to_string(*this), dimension.name);
  if (dimension.size && *dimension.size != dims_[*axis].size) {
    fail(R"(dimension "{}" has size {} in shape {}, not {})", dimension.name, dims_[*axis].size,
         to_string(*this), *dimension.size);
  }
  return *axis;
}

Shape Shape::rename_dimension(const DimensionRef& old_name, std::string new_name) const {
  std::vector<Dimension> dims = dims_;
  dims[axis_of(old_name)].name = std::move(new_name);
  return dims;
}

Shape Shape::resize_dimension(const DimensionRef& name, Index new_size) const {
  std::vector<Dimension> dims = dims_;
  dims[axis_of(name)].size = new_size;
  return dims;
}

std::string Shape::unused_name(std::string stem) const {
  while (contains(stem)) stem.insert(0, "_");
  return stem;
}

Shape operator+(const Shape& a, const Shape& b) {
  std::vector<Dimension> dims = a.dims();
  dims.insert(dims.end(), b.begin(), b.end());
  return dims;
}

Shape operator-(const Shape& a, const Shape& b) {
  std::vector<Dimension> dims = a.dims();
  std::erase_if(dims, [&](const Dimension& dim) { return std::ranges::count(b, dim) > 0; });
  return dims;
}

Shape merge(std::string_view operation, const Shape& a, const Shape& b) {
  const Shape extra = b - a;
  for (const Dimension& dim : extra) {
    if (!a.contains(dim.name)) continue;
    fail(R"({}: dimension "{}" has size {} in {}, but {} in {})", operation, dim.name,
         a.get_dim_by_name(dim.name).size, to_string(a), dim.size, to_string(b));
  }
  return extra.ndims() == 0 ? a : a + extra;
}

void expect_within(std::string_view operation, const Shape& part, const Shape& whole) {
  const Shape merged = merge(operation, whole, part);
  if (merged.ndims() == whole.ndims()) return;
  fail(R"({}: dimension "{}" of {} is not in {})", operation, merged[whole.ndims()].name,
       to_string(part), to_string(whole));
}

std::string to_string(const Shape& shape) {
  std::string text;
  for (const auto& [name, size] : shape) {
    text += fmt::format("{}{}:{}", text.empty() ? "" : ",", name, size);
  }
  return "(" + text + ")";
}

}  // namespace einloom
