#pragma once

// Internal.

#include <map>

#include "einloom/comm/mpi/library.h"
#include "einloom/program/communicator.h"

namespace einloom::mpi {

class MpiCommunicator final : public Communicator {
 public:
  /// Works on duplicates of `parent`.
  explicit MpiCommunicator(MPI_Comm parent);

  int rank() const override { return rank_; }
  int size() const override { return size_; }

  void prepare(const Transfer& transfer) override;
  void start(const Transfer& transfer, const std::byte* sent, std::byte* received) override;
  void wait(const Transfer& transfer, Idle idle) override;
  void wait_for_all(Idle idle) override;
  void progress() override;

  Ballot vote(const Ballot& own, Idle idle) override;
  std::string broadcast(std::string text, int root) override;
  std::vector<std::string> gather(const std::string& text) override;
  [[noreturn]] void abort(const std::string& reason) override;

  /// Tells every vote of the other ranks that this one is exiting. Returns true once all are.
  bool poll_departure();

 private:
  // MPI reads the counts until the requests complete.
  struct Flight {
    std::vector<MPI_Request> requests;
    std::vector<int> send_counts, send_offsets, receive_counts, receive_offsets;
  };

  bool is_native(const Transfer& transfer) const;
  void start_messages(const Transfer& transfer, const std::byte* sent, std::byte* received,
                      std::vector<MPI_Request>& requests) const;
  void start_vote(const Ballot& own);
  void expect_usable() const;

  MPI_Comm data_{};
  MPI_Comm control_{};
  int rank_ = 0;
  int size_ = 0;
  int process_;
  Index largest_count_;
  std::map<std::vector<int>, MPI_Comm> groups_;
  std::map<const Transfer*, Flight> flights_;
  Ballot ballot_;
  std::vector<MPI_Request> vote_;
  bool has_departed_ = false;
};

}  // namespace einloom::mpi
