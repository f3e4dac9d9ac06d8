#pragma once

// Internal: strict reading of JSON from files that may be damaged.

#include <nlohmann/json.hpp>

#include "einloom/base/fail.h"
#include "einloom/base/shape.h"
#include "einloom/io/tensor.h"

namespace einloom::io {

using Json = nlohmann::json;

/// Parses an object whose keys differ. Deep nesting is refused before it can fill the memory, and
/// so is a long list of plain values if those are all shapes.
inline Json parse_object(std::string_view text, bool lists_are_shapes = false) {
  constexpr int kDeepest = 8;
  int depth = 0;
  int commas = 0;  // Since the last key.
  std::size_t keys = 0;
  bool quoted = false;
  for (std::size_t i = 0; i < text.size(); ++i) {
    const char c = text[i];
    if (c == '"') quoted = !quoted;
    if (c == '\\') ++i;
    if (c == '\0') fail("its JSON has a null byte.");
    if (quoted) continue;
    depth += static_cast<int>(c == '{' || c == '[') - static_cast<int>(c == '}' || c == ']');
    if (depth > kDeepest) fail("its JSON is nested too deeply.");
    if (depth == 1 && c == ':') ++keys;
    if (c == ':') commas = 0;
    if (lists_are_shapes && c == ',' && ++commas > kMaxShapeRank)
      fail("a list is too long: a tensor has at most {} axes.", kMaxShapeRank);
  }
  Json object = Json::parse(text);
  if (!object.is_object()) fail("its JSON is not an object.");
  if (object.size() != keys) fail("its JSON has a name twice.");
  return object;
}

inline std::string to_text(const Json& json) {
  try {
    return json.dump();
  } catch (const Json::type_error&) {
    fail("names and metadata must be valid UTF-8.");
  }
}

/// Json::get would cut off a fraction, and is undefined for a number that is out of range.
inline Index integer_from(const Json& json) {
  if (!json.is_number_integer() || (json.is_number_unsigned() && json.get<Index>() < 0))
    fail("{:.40} is not a whole number of at most 63 bits.", json.dump());
  return json.get<Index>();
}

inline Index size_from(const Json& json) {
  if (!json.is_number_unsigned() || json.get<Index>() < 0) {
    fail("{:.40} is not a valid size.", json.dump());
  }
  return json.get<Index>();
}

inline Extents sizes_from(const Json& json) {
  if (json.size() > kMaxShapeRank)
    fail("a tensor has at most {} axes, not {}.", kMaxShapeRank, json.size());
  Extents sizes;
  for (const Json& size : json.get_ref<const Json::array_t&>()) sizes.push_back(size_from(size));
  return sizes;
}

/// Returns `read()`, or throws a ValueError that starts with `problem` and gives the reason.
template <class Read>
auto explained(const std::string& problem, const Read& read) {
  try {
    return read();
  } catch (const OSError&) {
    throw;
  } catch (const std::exception& error) {
    std::string_view reason = error.what();
    if (reason.starts_with("[json.")) reason.remove_prefix(reason.find(' ') + 1);
    // The parser quotes the bytes that it can't read, which needn't be text.
    fail("{}: {:.400}", problem, reason.substr(0, reason.find("; last read")));
  }
}

}  // namespace einloom::io
