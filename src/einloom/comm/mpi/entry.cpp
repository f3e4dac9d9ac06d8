// Starting and ending MPI. Einloom finalizes it only if it initialized it.

#include "einloom/comm/mpi/entry.h"

#include <unistd.h>

#include <cstdio>
#include <cstdlib>

#include "einloom/base/fail.h"
#include "einloom/comm/mpi/communicator.h"

namespace einloom::mpi {
namespace {

struct Process {
  std::mutex mutex;
  int id = getpid();
  bool has_initialized = false;
  int cache_key = MPI_KEYVAL_INVALID;  // Of the attribute that leads from a parent to its entry.
  std::vector<std::shared_ptr<MpiCommunicator>> communicators;
};

// Never destroyed, since it is needed at exit.
Process& process() {
  static auto* const instance = new Process;
  return *instance;
}

bool is_initialized() {
  int flag = 0;
  EINLOOM_MPI(MPI_Initialized, &flag);
  return flag != 0;
}

bool is_finalized() {
  int flag = 0;
  EINLOOM_MPI(MPI_Finalized, &flag);
  return flag != 0;
}

// MPI_Finalize starts with this, whoever calls it. A rank that still wants this one then gets an
// error instead of waiting for ever.
int depart(MPI_Comm /*self*/, int /*key*/, void* /*value*/, void* /*state*/) {
  for (bool all_gone = false; !all_gone;) {
    all_gone = true;
    for (const auto& communicator : process().communicators) {
      all_gone &= communicator->poll_departure();
    }
    std::this_thread::sleep_for(std::chrono::microseconds(200));
  }
  return MPI_SUCCESS;
}

void at_exit(int status, void* /*argument*/) {
  if (getpid() != process().id || is_finalized()) return;
  if (status != 0) {
    std::fflush(nullptr);
    EINLOOM_MPI(MPI_Abort, MPI_COMM_WORLD, status);
  }
  if (process().has_initialized) EINLOOM_MPI(MPI_Finalize);
}

int new_key(MPI_Comm_delete_attr_function* on_delete) {
  const auto copy_nothing = [](MPI_Comm, int, void*, void*, void*, int* is_copied) {
    *is_copied = 0;
    return MPI_SUCCESS;
  };
  int key = 0;
  EINLOOM_MPI(MPI_Comm_create_keyval, copy_nothing, on_delete, &key, nullptr);
  return key;
}

// One for each parent, however many runtimes use it.
std::shared_ptr<MpiCommunicator> communicator_for(MPI_Comm parent) {
  auto& [mutex, id, has_initialized, cache_key, communicators] = process();
  if (cache_key == MPI_KEYVAL_INVALID) {
    cache_key = new_key([](MPI_Comm, int, void*, void*) { return MPI_SUCCESS; });
    EINLOOM_MPI(MPI_Comm_set_attr, MPI_COMM_SELF, new_key(depart), nullptr);
    on_exit(at_exit, nullptr);
  }
  void* known = nullptr;
  int is_known = 0;
  EINLOOM_MPI(MPI_Comm_get_attr, parent, cache_key, static_cast<void*>(&known), &is_known);
  for (const auto& communicator : communicators) {
    if (is_known != 0 && communicator.get() == known) return communicator;
  }
  communicators.push_back(std::make_shared<MpiCommunicator>(parent));
  EINLOOM_MPI(MPI_Comm_set_attr, parent, cache_key, communicators.back().get());
  return communicators.back();
}

MPI_Comm from_fortran(int handle) {
#ifdef MPI_Comm_f2c  // The standard lets it be a macro.
  return MPI_Comm_f2c(handle);
#else
  return EINLOOM_MPI_SYMBOL(MPI_Comm_f2c)(handle);
#endif
}

}  // namespace

std::shared_ptr<Communicator> join_world(const Launch& launch) {
  const std::scoped_lock lock(process().mutex);
  if (is_finalized()) fail<std::runtime_error>("cannot reach the other ranks: MPI is finalized");
  if (!is_initialized()) {
    int provided = 0;
    EINLOOM_MPI(MPI_Init_thread, nullptr, nullptr, MPI_THREAD_MULTIPLE, &provided);
    process().has_initialized = true;
  }
  std::shared_ptr<MpiCommunicator> world = communicator_for(MPI_COMM_WORLD);
  if (launch.has_several_ranks && world->size() == 1) {
    fail<std::runtime_error>(
        "a launcher started several processes ({}), but {} finds only this one.\n"
        "Use the launcher of that MPI (with srun, try --mpi=pmix), or set EINLOOM_MPI=0 to run "
        "lone copies.",
        launch.evidence, EINLOOM_MPI_LIBRARY);
  }
  return world;
}

std::shared_ptr<Communicator> adopt(int fortran_handle) {
  const std::scoped_lock lock(process().mutex);
  if (!is_initialized() || is_finalized()) {
    fail("cannot use the communicator: {} is not initialized", EINLOOM_MPI_LIBRARY);
  }
  MPI_Comm parent = from_fortran(fortran_handle);
  int joins_two_groups = 0;
  const bool is_null = parent == MPI_COMM_NULL || parent == MPI_Comm{};
  if (!is_null) EINLOOM_MPI(MPI_Comm_test_inter, parent, &joins_two_groups);
  if (is_null || joins_two_groups != 0) {
    fail("cannot use the communicator: it is null, or an intercommunicator");
  }
  return communicator_for(parent);
}

}  // namespace einloom::mpi
