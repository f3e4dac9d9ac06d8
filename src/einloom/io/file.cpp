#include "einloom/io/file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include <cerrno>
#include <random>
#include <system_error>

#include "einloom/base/fail.h"

namespace einloom::io {
namespace {

namespace fs = std::filesystem;

[[noreturn]] void fail_to(std::string_view action, const Path& path, int error = errno) {
  fail<OSError>("cannot {} {}: {}.", action, path.string(), std::generic_category().message(error));
}

int flags_of(File::Mode mode) {
  if (mode == File::Mode::Create) return O_RDWR | O_CREAT | O_EXCL;
  return mode == File::Mode::Update ? O_RDWR : O_RDONLY;
}

}  // namespace

File::File(Path path, Mode mode) : path_(std::move(path)) {
  if (path_.native().find('\0') != std::string::npos) fail("a path can't hold a null character.");
  // Without O_NONBLOCK, opening a named pipe would wait for a writer.
  descriptor_ = ::open(path_.c_str(), flags_of(mode) | O_CLOEXEC | O_NONBLOCK, 0666);
  if (descriptor_ < 0) fail_to(mode == Mode::Create ? "create" : "open", path_);
  struct stat status{};
  if (::fstat(descriptor_, &status) != 0 || !S_ISREG(status.st_mode)) {
    ::close(descriptor_);
    fail<OSError>("cannot open {}: it is not a regular file.", path_.string());
  }
  size_ = status.st_size;
}

File::~File() { ::close(descriptor_); }

void File::read(Index offset, std::span<std::byte> into) const {
  while (!into.empty()) {
    const ssize_t count = ::pread(descriptor_, into.data(), into.size(), offset);
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) fail_to("read", path_);
    if (count == 0) fail("{} is truncated: it ends before byte {}.", path_.string(), offset + 1);
    into = into.subspan(count);
    offset += count;
  }
}

std::string File::read_text(Index offset, Index count) const {
  std::string text(count, '\0');
  read(offset, std::as_writable_bytes(std::span(text)));
  return text;
}

void File::write(Index offset, std::span<const std::byte> bytes) const {
  while (!bytes.empty()) {
    const ssize_t count = ::pwrite(descriptor_, bytes.data(), bytes.size(), offset);
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) fail_to("write", path_);
    bytes = bytes.subspan(count);
    offset += count;
  }
}

void File::resize(Index bytes) const {
  if (::ftruncate(descriptor_, bytes) != 0) fail_to("write", path_);
}

void File::sync() const {
  if (::fsync(descriptor_) != 0) fail_to("write", path_);
}

Provisional::~Provisional() {
  if (!path_.empty()) ::unlink(path_.c_str());
}

void sync_directory(const Path& directory) {
  const int descriptor = ::open((directory / ".").c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  if (descriptor < 0) fail_to("open", directory);
  const int error = ::fsync(descriptor) == 0 ? 0 : errno;
  ::close(descriptor);
  // EINVAL is the answer of a file system that has no such operation.
  if (error != 0 && error != EINVAL) fail_to("write", directory, error);
}

void make_directories(const Path& directory) {
  if (directory.empty()) fail("the path of a directory can't be empty.");
  Path parent;
  for (const Path& name : directory) {
    std::error_code error;
    if (fs::create_directory(parent / name, error)) sync_directory(parent);
    if (error) fail_to("create the directory", parent / name, error.value());
    parent /= name;
  }
}

void replace_file(const Path& from, const Path& to) {
  if (struct stat old{}; ::stat(to.c_str(), &old) == 0) ::chmod(from.c_str(), old.st_mode & 0777);
  if (::rename(from.c_str(), to.c_str()) != 0) fail_to("replace", to);
  sync_directory(to.parent_path());
}

std::string unique_token() {
  std::random_device random;
  return fmt::format("{:08x}{:08x}{:08x}{:08x}", random(), random(), random(), random());
}

std::uint64_t checksum_of(std::span<const std::byte> bytes) {
  return XXH3_64bits(bytes.data(), bytes.size());
}

}  // namespace einloom::io
