#include "einloom/comm/world.h"

#include <cstdlib>
#include <optional>

#include "einloom/base/fail.h"
#include "einloom/comm/mpi/entry.h"
#include "einloom/program/communicator.h"

namespace einloom {
namespace {

// Programs for one rank have no transfers.
class LocalCommunicator final : public Communicator {
 public:
  int rank() const override { return 0; }
  int size() const override { return 1; }
  void prepare(const Transfer& /*transfer*/) override {}
  void start(const Transfer& /*transfer*/, const std::byte* /*sent*/,
             std::byte* /*received*/) override {}
  void wait(const Transfer& /*transfer*/, Idle /*idle*/) override {}
  void wait_for_all(Idle /*idle*/) override {}
  void progress() override {}

  Ballot vote(const Ballot& own, Idle /*idle*/) override { return own; }
  std::string broadcast(std::string text, int /*root*/) override { return text; }
  std::vector<std::string> gather(const std::string& text) override { return {text}; }
  [[noreturn]] void abort(const std::string& reason) override { throw std::runtime_error(reason); }
};

// Nothing, if there is no launcher or it started one process.
std::optional<mpi::Launch> find_launch() {
  const char* allowed = std::getenv("EINLOOM_MPI");
  if (allowed != nullptr && std::string_view(allowed) == "0") return std::nullopt;
  // Open MPI, MPICH and srun. SLURM_NTASKS won't do: a batch script has it too.
  for (const char* name : {"OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_STEP_NUM_TASKS"}) {
    const char* text = std::getenv(name);
    if (text == nullptr) continue;
    if (std::string_view(text) == "1") return std::nullopt;
    return mpi::Launch{fmt::format("{}={}", name, text), true};
  }
  // Other launchers don't say how many processes they started.
  for (const char* name : {"PMIX_RANK", "PMI_RANK"}) {
    if (const char* text = std::getenv(name)) return mpi::Launch{fmt::format("{}={}", name, text)};
  }
  return std::nullopt;
}

}  // namespace

std::shared_ptr<Communicator> local_communicator() {
  static const auto instance = std::make_shared<LocalCommunicator>();
  return instance;
}

std::shared_ptr<Communicator> world_communicator() {
  static const std::shared_ptr<Communicator> instance = [] {
    const std::optional<mpi::Launch> launch = find_launch();
    return launch ? mpi::join_world(*launch) : local_communicator();
  }();
  return instance;
}

std::shared_ptr<Communicator> mpi_communicator(int fortran_handle) {
  return mpi::adopt(fortran_handle);
}

int rank() { return world_communicator()->rank(); }
int rank_count() { return world_communicator()->size(); }

}  // namespace einloom
