#include "einloom/backend/cuda/run/kernel_cache.h"

#include <fmt/core.h>
#define XXH_INLINE_ALL
#include <xxhash.h>

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <optional>
#include <random>
#include <sstream>

namespace einloom::cuda {
namespace {

std::optional<std::filesystem::path> cache_folder() {
  for (const auto& [variable, below] :
       {std::pair("EINLOOM_CACHE_DIR", "kernels"), std::pair("XDG_CACHE_HOME", "einloom/kernels"),
        std::pair("HOME", ".cache/einloom/kernels")}) {
    const char* folder = std::getenv(variable);
    if (folder != nullptr && *folder != '\0') return std::filesystem::path(folder) / below;
  }
  return std::nullopt;
}

constexpr std::size_t kDigestLength = 32;

std::string digest(std::string_view bytes) {
  const XXH128_hash_t hash = XXH3_128bits(bytes.data(), bytes.size());
  return fmt::format("{:016x}{:016x}", hash.high64, hash.low64);
}

}  // namespace

// A file starts with the digest of the rest, so one that a crash has cut short is made again.
std::string cached_code(const std::string& key, FunctionRef<std::string()> make) {
  const std::optional<std::filesystem::path> folder = cache_folder();
  if (!folder) return make();
  const std::filesystem::path path = *folder / digest(key);
  const std::string stored =
      (std::ostringstream() << std::ifstream(path, std::ios::binary).rdbuf()).str();
  std::string code = stored.substr(std::min(stored.size(), kDigestLength));
  if (stored.starts_with(digest(code))) return code;

  code = make();
  const std::filesystem::path draft = fmt::format("{}.{}", path.string(), std::random_device()());
  std::error_code ignored;
  std::filesystem::create_directories(*folder, ignored);
  std::ofstream(draft, std::ios::binary) << digest(code) << code;
  std::filesystem::rename(draft, path, ignored);
  return code;
}

}  // namespace einloom::cuda
