#pragma once

// Internal: POSIX files. Every failure is an OSError that names the file.

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <span>
#include <string>

#include "einloom/base/extents.h"

namespace einloom::io {

using Path = std::filesystem::path;

class File {
 public:
  enum class Mode : std::uint8_t {
    Read,
    Update,
    Create,  ///< Fails if the file exists.
  };

  File(Path path, Mode mode);
  File(const File&) = delete;
  File& operator=(const File&) = delete;
  ~File();

  const Path& path() const { return path_; }
  Index size() const { return size_; }  ///< When it was opened.

  /// Throws ValueError if the file ends too soon.
  void read(Index offset, std::span<std::byte> into) const;
  std::string read_text(Index offset, Index count) const;
  void write(Index offset, std::span<const std::byte> bytes) const;
  void resize(Index bytes) const;
  /// Returns once the disk has everything written.
  void sync() const;

 private:
  Path path_;
  int descriptor_;
  Index size_ = 0;
};

/// Removes a file when it goes out of scope, unless it is kept.
class Provisional {
 public:
  explicit Provisional(Path path) : path_(std::move(path)) {}
  Provisional(const Provisional&) = delete;
  Provisional& operator=(const Provisional&) = delete;
  ~Provisional();

  void keep() { path_.clear(); }

 private:
  Path path_;
};

/// Makes the directory's entries durable.
void sync_directory(const Path& directory);
/// Makes the directory and any missing parents, durably.
void make_directories(const Path& directory);
/// Renames atomically and durably. The new file takes the permissions of the one it replaces.
void replace_file(const Path& from, const Path& to);

/// 32 random hexadecimal digits.
std::string unique_token();
inline constexpr std::size_t kTokenLength = 32;

/// XXH3's 64-bit hash.
std::uint64_t checksum_of(std::span<const std::byte> bytes);

inline std::span<const std::byte> bytes_of(std::string_view text) {
  return std::as_bytes(std::span(text));
}

}  // namespace einloom::io
