#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "einloom/io/tensor.h"
#include "einloom/ir/tensor.h"

namespace einloom {

class Session;
struct StoredVariable;

/// A runtime's variables, on their way to or from files. All the ranks make the same call, each
/// reads or writes just its own shards, and if it fails on one it throws on all.
class VariableSet {
 public:
  /// Writes a checkpoint directory. The previous checkpoint there stays whole until the new one is.
  void save(const io::Path& directory) const;

  /// Reads a checkpoint directory or a plain safetensors file, whatever the layout that saved it.
  /// If it throws, nothing has changed. A plain file may have other floating-point types, and may
  /// lack the optimizers' state.
  void restore(const io::Path& path) const;
  /// The same from a file whose tensors have their axes in reverse order, as PyTorch's matrices do.
  void restore_transposed(const io::Path& path) const;

  /// Writes one safetensors file. The set of all variables leaves out the optimizers' state.
  void export_safetensors(const io::Path& path, const io::Metadata& metadata = {}) const;

 private:
  friend class Runtime;
  VariableSet(std::shared_ptr<Session> session, const std::map<std::string, Tensor>* named);

  struct Entry {
    io::TensorInfo info;  // With its name in the file.
    std::shared_ptr<StoredVariable> variable;
    bool is_optional;
  };
  std::vector<io::TensorBox> boxes_to_write(bool with_optional) const;
  void read(const io::Path& path, bool is_transposed) const;
  std::uint64_t fingerprint(std::string_view action) const;

  std::shared_ptr<Session> session_;
  std::vector<Entry> entries_;
  bool is_everything_;
};

}  // namespace einloom
