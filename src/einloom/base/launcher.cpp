#include "einloom/base/launcher.h"

#include <algorithm>
#include <charconv>
#include <cstdlib>
#include <initializer_list>
#include <optional>
#include <string_view>

namespace einloom {
namespace {

// From the first of these variables that is set. What isn't a count gives 0.
std::optional<int> announced(std::initializer_list<const char*> names) {
  for (const char* name : names) {
    const char* value = std::getenv(name);
    if (value == nullptr) continue;
    const std::string_view text = value;
    int count = 0;
    std::from_chars(text.begin(), text.end(), count);
    return std::max(count, 0);
  }
  return std::nullopt;
}

}  // namespace

int ranks_on_this_host() {
  if (const auto count = announced({"OMPI_COMM_WORLD_LOCAL_SIZE", "MPI_LOCALNRANKS"})) {
    return std::max(*count, 1);
  }
  // It lists this host's tasks, as in "4,5,6". SLURM_TASKS_PER_NODE won't do: a batch script, which
  // is one process, has it too.
  const char* tasks = std::getenv("SLURM_GTIDS");
  if (tasks == nullptr) return 1;
  return 1 + static_cast<int>(std::ranges::count(std::string_view(tasks), ','));
}

int place_on_host() {
  return announced({"OMPI_COMM_WORLD_LOCAL_RANK", "MPI_LOCALRANKID", "SLURM_LOCALID"}).value_or(0);
}

}  // namespace einloom
