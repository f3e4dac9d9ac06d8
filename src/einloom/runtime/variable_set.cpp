#include "einloom/runtime/variable_set.h"

#include "einloom/runtime/crew.h"
#include "einloom/runtime/session_variables.h"

namespace einloom {

VariableSet::VariableSet(std::shared_ptr<Crew> crew, const std::map<std::string, Tensor>* named)
    : crew_(std::move(crew)) {
  for (std::size_t member = 0; member < crew_->size(); ++member) {
    parts_.push_back(std::make_shared<SessionVariables>((*crew_)[member], named));
  }
}

void VariableSet::save(const io::Path& directory) const {
  crew_->together([&](std::size_t member) { parts_[member]->save(directory); });
}

void VariableSet::restore(const io::Path& path) const {
  crew_->together([&](std::size_t member) { parts_[member]->read(path, false); });
}

void VariableSet::restore_transposed(const io::Path& path) const {
  crew_->together([&](std::size_t member) { parts_[member]->read(path, true); });
}

void VariableSet::export_safetensors(const io::Path& path, const io::Metadata& metadata) const {
  crew_->together([&](std::size_t member) { parts_[member]->export_safetensors(path, metadata); });
}

}  // namespace einloom
