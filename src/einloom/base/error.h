#pragma once

#include <new>
#include <stdexcept>
#include <string>

namespace einloom {

// Each of these becomes the Python exception of the same name.

/// A wrong value or shape.
class ValueError : public std::invalid_argument {
 public:
  using std::invalid_argument::invalid_argument;
};

/// A wrong element type, or an argument of the wrong kind.
class TypeError : public std::logic_error {
 public:
  using std::logic_error::logic_error;
};

/// A failed file operation.
class OSError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// A failed allocation.
class MemoryError : public std::bad_alloc {
 public:
  explicit MemoryError(const std::string& message) : message_(message) {}
  const char* what() const noexcept override { return message_.what(); }

 private:
  std::runtime_error message_;  // Unlike a string, it copies without throwing.
};

}  // namespace einloom
