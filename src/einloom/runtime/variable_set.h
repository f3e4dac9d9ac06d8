#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "einloom/io/tensor.h"
#include "einloom/ir/tensor.h"

namespace einloom {

class Crew;
class SessionVariables;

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
  VariableSet(std::shared_ptr<Crew> crew, const std::map<std::string, Tensor>* named);

  std::shared_ptr<Crew> crew_;
  std::vector<std::shared_ptr<const SessionVariables>> parts_;
};

}  // namespace einloom
