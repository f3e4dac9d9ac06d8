#pragma once

// Internal.

#include "einloom/runtime/session.h"

namespace einloom {

/// One session's part of a VariableSet, which describes the functions.
class SessionVariables {
 public:
  /// Without `named`, it has all the variables, the step and the seed.
  SessionVariables(Session& session, const std::map<std::string, Tensor>* named);

  void save(const io::Path& directory) const;
  void read(const io::Path& path, bool is_transposed) const;
  void export_safetensors(const io::Path& path, const io::Metadata& metadata) const;

 private:
  struct Entry {
    io::TensorInfo info;  // With its name in the file.
    std::shared_ptr<StoredVariable> variable;
    bool is_optional;  // Optimizer state, which a plain file may lack.
  };
  // If so, initializing takes the ranks' votes itself, and comes before their Lockstep for the
  // file. Otherwise it can fail on one rank alone, and belongs inside.
  bool initializes_together() const { return session_->callers_->size() > 1; }
  void initialize(bool with_optional) const;
  // Copying from a GPU can fail on one rank alone, so this belongs inside that Lockstep.
  std::vector<io::TensorBox> boxes_to_write(bool with_optional) const;
  std::uint64_t fingerprint(std::string_view action) const;

  Session* session_;
  std::vector<Entry> entries_;
  bool is_everything_;
};

}  // namespace einloom
