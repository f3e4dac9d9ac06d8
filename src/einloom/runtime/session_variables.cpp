#include "einloom/runtime/session_variables.h"

#include <algorithm>

#include "einloom/base/fail.h"
#include "einloom/io/checkpoint.h"
#include "einloom/io/reader.h"
#include "einloom/io/safetensors.h"
#include "einloom/program/lockstep.h"
#include "einloom/runtime/array_copy.h"

namespace einloom {
namespace {

// A rank's part of a file can take any time, so one that has failed waits for the rest.
constexpr auto kPatience = Lockstep::Patience::Unlimited;

// Only optimizers make variables out of the user's sight.
bool is_optimizer_state(const GraphData& graph, const Variable& variable) {
  return graph.values[variable.value].internal && !variable.trainable;
}

std::map<Box, Array> read_shards(const io::TensorReader& reader, io::TensorInfo wanted,
                                 const StoredVariable& variable, bool converts,
                                 bool is_transposed) {
  const auto in_file = [&](Extents axes) {
    if (is_transposed) std::ranges::reverse(axes);
    return axes;
  };
  wanted.shape = in_file(wanted.shape);
  if (is_transposed) std::ranges::reverse(wanted.dimension_names);
  const DType saved = reader.info(wanted.name).dtype;
  if (converts && is_float(saved) && is_float(wanted.dtype)) wanted.dtype = saved;
  reader.expect(wanted);
  std::map<Box, Array> shards;
  for (const auto& [box, is_saved_here] : variable.boxes) {
    const Extents sizes = in_file(sizes_of(box));
    Array values = new_array(saved, sizes, row_major_strides(sizes), wanted.name);
    reader.read_into(wanted.name, in_file(origin_of(box)), values);
    if (is_transposed || saved != variable.info.dtype) {
      values = astype({saved, sizes_of(box), in_file(values.strides()), values.raw_data()},
                      variable.info.dtype);
    }
    shards.emplace(box, values);
  }
  return shards;
}

}  // namespace

SessionVariables::SessionVariables(Session& session, const std::map<std::string, Tensor>* named)
    : session_(&session), is_everything_(named == nullptr) {
  const GraphData& graph = session_->graph().data();
  const std::scoped_lock lock(session_->compile_mutex_);
  const auto add = [&](const std::string& name, int index, bool is_optional) {
    const std::shared_ptr<StoredVariable>& variable = session_->variable(index);
    entries_.emplace_back(variable->info, variable, is_optional).info.name = name;
  };
  if (named == nullptr) {
    for (int index = 0; index < std::ssize(graph.variables); ++index) {
      add(graph.variables[index].name, index, is_optimizer_state(graph, graph.variables[index]));
    }
    return;
  }
  for (const auto& [name, tensor] : *named) {
    expect_graph("variables", tensor, session_->graph());
    add(name, graph.variable_by_value.at(stored_variable(tensor).id()), false);
  }
}

std::uint64_t SessionVariables::fingerprint(std::string_view action) const {
  Fingerprint hash;
  hash.add(action);
  for (const Entry& entry : entries_) hash.add(entry.info.name).add(io::describe(entry.info));
  return hash.value();
}

void SessionVariables::initialize(bool with_optional) const {
  for (const Entry& entry : entries_) {
    if (with_optional || !entry.is_optional) session_->initialize(*entry.variable);
  }
}

std::vector<io::TensorBox> SessionVariables::boxes_to_write(bool with_optional) const {
  // Where each rank runs a copy of the runtime, the first one's is saved.
  const bool writes = session_->callers_->rank() == session_->communicator().rank();
  std::vector<io::TensorBox> boxes;
  for (const auto& [info, variable, is_optional] : entries_) {
    if (is_optional && !with_optional) continue;
    if (element_count(info.shape) == 0) {
      boxes.push_back({info, Extents(info.shape.size()), Array(info.dtype, info.shape)});
    }
    for (const auto& [box, is_saved_here] : variable->boxes) {
      if (!writes || !is_saved_here) continue;
      boxes.push_back({info, origin_of(box), session_->backend_->fetch(variable->shards.at(box))});
    }
  }
  return boxes;
}

void SessionVariables::save(const io::Path& directory) const {
  const std::scoped_lock lock(session_->call_mutex_);
  if (initializes_together()) initialize(true);
  io::Fields fields;
  if (is_everything_) {
    fields = {{"seed", static_cast<std::int64_t>(session_->seed_)},
              {"step", static_cast<std::int64_t>(session_->step_)}};
  }
  Communicator& communicator = session_->communicator();
  const bool leads = communicator.rank() == 0;
  const std::string action = "save " + directory.string();
  Lockstep lockstep(communicator, fingerprint(action), action, kPatience);
  lockstep.attempt([&] { initialize(true); });
  lockstep.vote();
  if (leads) lockstep.attempt([&] { io::prepare_checkpoint(directory); });
  lockstep.vote();
  try {
    std::string record;
    lockstep.attempt([&] { record = io::write_checkpoint_part(directory, boxes_to_write(true)); });
    lockstep.vote();
    const std::vector<std::string> records = communicator.gather(record);
    if (leads) lockstep.attempt([&] { io::commit_checkpoint(directory, records, fields); });
    lockstep.commit();
  } catch (...) {
    if (leads) io::discard_unfinished_save(directory);
    throw;
  }
  lockstep.finish();
}

void SessionVariables::export_safetensors(const io::Path& path,
                                          const io::Metadata& metadata) const {
  const std::scoped_lock lock(session_->call_mutex_);
  if (initializes_together()) initialize(false);
  std::vector<io::TensorInfo> tensors;
  for (const Entry& entry : entries_) {
    if (!entry.is_optional)
      tensors.push_back({entry.info.name, entry.info.dtype, entry.info.shape});
  }
  Communicator& communicator = session_->communicator();
  const bool leads = communicator.rank() == 0;
  const std::string action = "export " + path.string();
  Lockstep lockstep(communicator, fingerprint(action), action, kPatience);
  lockstep.attempt([&] { initialize(false); });
  lockstep.vote();
  std::optional<io::SafetensorsDraft> draft;
  if (leads) lockstep.attempt([&] { draft.emplace(path, tensors, metadata); });
  lockstep.vote();
  const io::Path draft_path = communicator.broadcast(draft ? draft->draft_path().string() : "", 0);
  std::string record;
  lockstep.attempt(
      [&] { record = io::SafetensorsDraft::write_boxes(draft_path, boxes_to_write(false)); });
  lockstep.vote();
  const std::vector<std::string> records = communicator.gather(record);
  if (draft) lockstep.attempt([&] { draft->publish(records); });
  lockstep.commit();
  lockstep.finish();
}

void SessionVariables::read(const io::Path& path, bool is_transposed) const {
  const std::scoped_lock lock(session_->call_mutex_);
  const std::string action = "restore " + path.string();
  Lockstep lockstep(session_->communicator(), fingerprint(action), action, kPatience);
  lockstep.vote();
  std::vector<std::pair<StoredVariable*, std::map<Box, Array>>> restored;
  io::Fields fields;
  lockstep.attempt([&] {
    const io::TensorReader reader(path);
    const bool is_plain = !reader.is_checkpoint();
    for (const auto& [info, variable, is_optional] : entries_) {
      check_interrupt();
      if (is_plain && is_optional && !reader.contains(info.name)) continue;
      restored.emplace_back(variable.get(),
                            read_shards(reader, info, *variable, is_plain, is_transposed));
      for (auto& [box, shard] : restored.back().second) {
        shard = session_->backend_->store(shard, info.name);
      }
    }
    if (is_everything_) fields = reader.fields();
  });
  lockstep.commit();

  for (auto& [variable, shards] : restored) {
    variable->shards = std::move(shards);
    variable->initializer.reset();
  }
  if (fields.contains("seed")) session_->seed_ = fields["seed"];
  if (fields.contains("step")) session_->step_ = fields["step"];
  lockstep.finish();
}

}  // namespace einloom
