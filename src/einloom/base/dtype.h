#pragma once

#include <array>
#include <cstdint>
#include <string_view>

namespace einloom {

enum class DType : std::uint8_t {
  Bool,
  Int8,
  Int16,
  Int32,
  Int64,
  UInt8,
  UInt16,
  UInt32,
  UInt64,
  Float16,
  BFloat16,
  Float32,
  Float64,
  Complex64,
  Complex128,
};

enum class DTypeKind : std::uint8_t { Bool, Unsigned, Signed, Float, Complex };

struct DTypeInfo {
  std::string_view name;
  DTypeKind kind;
  int bytes;
};

/// One row per DType, in its order.
inline constexpr std::array<DTypeInfo, 15> kDTypes{{
    {"bool", DTypeKind::Bool, 1},
    {"int8", DTypeKind::Signed, 1},
    {"int16", DTypeKind::Signed, 2},
    {"int32", DTypeKind::Signed, 4},
    {"int64", DTypeKind::Signed, 8},
    {"uint8", DTypeKind::Unsigned, 1},
    {"uint16", DTypeKind::Unsigned, 2},
    {"uint32", DTypeKind::Unsigned, 4},
    {"uint64", DTypeKind::Unsigned, 8},
    {"float16", DTypeKind::Float, 2},
    {"bfloat16", DTypeKind::Float, 2},
    {"float32", DTypeKind::Float, 4},
    {"float64", DTypeKind::Float, 8},
    {"complex64", DTypeKind::Complex, 8},
    {"complex128", DTypeKind::Complex, 16},
}};

constexpr std::string_view name_of(DType dtype) { return kDTypes[static_cast<int>(dtype)].name; }
constexpr DTypeKind kind_of(DType dtype) { return kDTypes[static_cast<int>(dtype)].kind; }
constexpr int size_of(DType dtype) { return kDTypes[static_cast<int>(dtype)].bytes; }

constexpr bool is_integer(DType dtype) {
  return kind_of(dtype) == DTypeKind::Signed || kind_of(dtype) == DTypeKind::Unsigned;
}
constexpr bool is_float(DType dtype) { return kind_of(dtype) == DTypeKind::Float; }
constexpr bool is_complex(DType dtype) { return kind_of(dtype) == DTypeKind::Complex; }
constexpr bool is_half(DType dtype) { return is_float(dtype) && size_of(dtype) == 2; }
/// Float or complex: the types that have gradients.
constexpr bool is_inexact(DType dtype) { return is_float(dtype) || is_complex(dtype); }

/// The type of a complex type's parts; any other type is returned as it is.
constexpr DType real_type(DType dtype) {
  if (!is_complex(dtype)) return dtype;
  return dtype == DType::Complex64 ? DType::Float32 : DType::Float64;
}

/// The type in which sums of `dtype` are kept until their one final rounding.
constexpr DType accumulator_type(DType dtype) { return is_half(dtype) ? DType::Float32 : dtype; }

/// The type with this NumPy name. Throws TypeError if there is none.
DType parse_dtype(std::string_view name);

/// NumPy's promotion, with bfloat16 ranked as float16 is; those two together give float32.
DType promote(DType a, DType b);

}  // namespace einloom
