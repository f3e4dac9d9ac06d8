#include "einloom/base/system_limits.h"

#include <sys/mman.h>
#include <unistd.h>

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

// Of a list such as "0-3,8".
Index count_listed(const std::string& path) {
  std::ifstream file(path);
  Index count = 0;
  for (Index first = 0; file >> first;) {
    Index last = first;
    if (file.get() == '-') (file >> last).ignore();
    count += last - first + 1;
  }
  return count;
}

void tighten(std::optional<Index>& limit, Index value) {
  limit = std::min(limit.value_or(value), value);
}

}  // namespace

std::optional<Index> cpu_limit(const std::string& root) {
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
  for (const std::string& folder : group_folders(root, "cpuset")) {
    for (const char* name : {"cpuset.cpus.effective", "cpuset.effective_cpus"}) {
      if (const Index count = count_listed(folder + name); count > 0) tighten(processors, count);
    }
  }
  return processors;
}

std::optional<Index> available_memory(const std::string& root) {
  struct Names {
    const char* limit;
    const char* usage;
    const char* active_files;
    const char* inactive_files;
    const char* swap_limit;
    const char* swap_usage;
    bool swap_includes_memory;
  };
  constexpr Names kVersions[] = {
      {"memory.max", "memory.current", "active_file", "inactive_file", "memory.swap.max",
       "memory.swap.current", false},
      {"memory.limit_in_bytes", "memory.usage_in_bytes", "total_active_file", "total_inactive_file",
       "memory.memsw.limit_in_bytes", "memory.memsw.usage_in_bytes", true},
  };
  constexpr Index kNoLimit = Index{1} << 60;  // Version 1 writes "none" as nearly 2^63.

  std::optional<Index> bytes;
  const std::string meminfo = root + "/proc/meminfo";
  const Index free_swap = read_number(meminfo, "SwapFree:").value_or(0) * 1024;
  if (const auto kibibytes = read_number(meminfo, "MemAvailable:")) {
    bytes = *kibibytes * 1024 + free_swap;
  }
  for (const std::string& folder : group_folders(root, "memory")) {
    for (const Names& names : kVersions) {
      const Index limit = read_number(folder + names.limit).value_or(kNoLimit);
      if (limit >= kNoLimit) continue;
      // Cached files count as usage, but give way on demand.
      const Index files = read_number(folder + "memory.stat", names.active_files).value_or(0) +
                          read_number(folder + "memory.stat", names.inactive_files).value_or(0);
      const Index room = limit - read_number(folder + names.usage).value_or(0);
      const Index swap_room =
          std::min(read_number(folder + names.swap_limit).value_or(kNoLimit), kNoLimit) -
          read_number(folder + names.swap_usage).value_or(0) -
          (names.swap_includes_memory ? room : 0);
      tighten(bytes, std::max<Index>(0, room + files + std::min(swap_room, free_swap)));
    }
  }
  return bytes;
}

Index untouched_bytes(void* data, Index bytes) {
  const Index page = sysconf(_SC_PAGESIZE);
  std::vector<unsigned char> pages(divide_up(bytes, page));
  if (mincore(data, bytes, pages.data()) != 0) return 0;
  return page * std::ranges::count_if(pages, [](unsigned char state) { return (state & 1) == 0; });
}

}  // namespace einloom
