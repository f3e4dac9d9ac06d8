#include "einloom/base/system_limits.h"

#include <algorithm>
#include <fstream>
#include <string_view>
#include <vector>

namespace einloom {
namespace {

// The number after the word `key`, or with no key the first word. "max" is not a number.
std::optional<Index> read_number(const std::string& path, std::string_view key = {}) {
  std::ifstream file(path);
  std::string word;
  while (word != key && file >> word) {
  }
  Index number = 0;
  if (file >> number) return number;
  return std::nullopt;
}

// The folders of this process's groups and their ancestors, in both versions of control groups.
// A container may show only the upper ones.
std::vector<std::string> group_folders(const std::string& root, const std::string& controller) {
  std::vector<std::string> folders;
  std::ifstream file(root + "/proc/self/cgroup");
  for (std::string id, controllers, path; std::getline(file, id, ':') &&
                                          std::getline(file, controllers, ':') &&
                                          std::getline(file, path);) {
    std::string mount = root + "/sys/fs/cgroup";
    if (!controllers.empty()) {
      if (("," + controllers + ",").find("," + controller + ",") == std::string::npos) continue;
      mount += "/" + controller;
    }
    if (!path.ends_with('/')) path += '/';
    for (auto end = path.find('/'); end != std::string::npos; end = path.find('/', end + 1)) {
      folders.push_back(mount + path.substr(0, end + 1));
    }
  }
  return folders;
}

void tighten(std::optional<Index>& limit, Index value) {
  limit = std::min(limit.value_or(value), value);
}

}  // namespace

std::optional<Index> cpu_quota(const std::string& root) {
  std::optional<Index> processors;
  for (const std::string& folder : group_folders(root, "cpu")) {
    Index quota = 0;
    Index period = 0;
    if (!(std::ifstream(folder + "cpu.max") >> quota >> period)) {
      quota = read_number(folder + "cpu.cfs_quota_us").value_or(0);
      period = read_number(folder + "cpu.cfs_period_us").value_or(0);
    }
    if (quota > 0 && period > 0) tighten(processors, divide_up(quota, period));
  }
  return processors;
}

std::optional<Index> available_memory(const std::string& root) {
  struct Names {
    const char* limit;
    const char* usage;
    const char* active_files;
    const char* inactive_files;
  };
  constexpr Names kVersions[] = {
      {"memory.max", "memory.current", "active_file", "inactive_file"},
      {"memory.limit_in_bytes", "memory.usage_in_bytes", "total_active_file",
       "total_inactive_file"},
  };
  constexpr Index kNoLimit = Index{1} << 60;  // Version 1 writes "none" as nearly 2^63.

  std::optional<Index> bytes;
  const std::string meminfo = root + "/proc/meminfo";
  if (const auto kibibytes = read_number(meminfo, "MemAvailable:")) {
    bytes = (*kibibytes + read_number(meminfo, "SwapFree:").value_or(0)) * 1024;
  }
  for (const std::string& folder : group_folders(root, "memory")) {
    for (const Names& names : kVersions) {
      const Index limit = read_number(folder + names.limit).value_or(kNoLimit);
      if (limit >= kNoLimit) continue;
      // Cached files count as usage, but give way on demand.
      const Index files = read_number(folder + "memory.stat", names.active_files).value_or(0) +
                          read_number(folder + "memory.stat", names.inactive_files).value_or(0);
      const Index usage = read_number(folder + names.usage).value_or(0);
      tighten(bytes, std::max<Index>(0, limit - usage + files));
    }
  }
  return bytes;
}

}  // namespace einloom
