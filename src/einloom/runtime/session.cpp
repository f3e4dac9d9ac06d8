#include "einloom/runtime/session.h"

#include <algorithm>

#include "einloom/base/fail.h"
#include "einloom/comm/world.h"
#include "einloom/program/lockstep.h"
#include "einloom/runtime/array_copy.h"
#include "einloom/runtime/feeds.h"

namespace einloom {
namespace {

// Enough for the few programs that a loop of `run` calls alternates between.
constexpr std::size_t kRecentPrograms = 16;

std::string describe_arena(const GraphData& graph, const Program& program) {
  Index largest = 0;
  int node = -1;
  for (const Instruction& instruction : program.instructions) {
    for (const Access& output : instruction.outputs) {
      const Buffer& buffer = program.buffers[output.buffer];
      if (buffer.slot != Buffer::kArena || buffer.bytes() <= largest) continue;
      largest = buffer.bytes();
      node = instruction.node;
    }
  }
  if (node < 0) return "temporary tensors";
  const ValueId value = graph.nodes[node].results[0];
  return fmt::format("temporary tensors, of which {} {} is the largest", graph.name_of(value),
                     to_string(graph.values[value].shape));
}

// A single processor has nobody to talk to, so each rank runs its own copy of it.
std::shared_ptr<Communicator> callers_among(std::shared_ptr<Communicator> all,
                                            const RuntimeOptions& options) {
  const bool is_single = processor_count(options, all->size()) == 1 && options.meshes.empty();
  return is_single ? local_communicator() : std::move(all);
}

void connect(const Program& program, Communicator& communicator) {
  for (const Instruction& instruction : program.instructions) {
    if (const auto* loop = std::get_if<LoopCall>(&instruction.operation)) {
      connect(*loop->body, communicator);
    } else if (const auto* call = std::get_if<TransferCall>(&instruction.operation)) {
      communicator.prepare(*call->transfer);
    }
  }
}

std::vector<SlotUse> uses_of(const std::vector<Slot>& slots) {
  using Use = SlotUse::Kind;
  const auto use_of = []<class Kind>(const Kind& slot) -> SlotUse {
    if constexpr (std::is_same_v<Kind, Array>) {
      return {Use::Constant, byte_count(slot.dtype(), slot.shape())};
    } else if constexpr (std::is_same_v<Kind, FeedSlot>) {
      return {Use::Input, byte_count(slot.dtype, slot.sizes)};
    } else if constexpr (std::is_same_v<Kind, OutputSlot>) {
      return {Use::Output, byte_count(slot.dtype, slot.sizes)};
    } else if constexpr (std::is_same_v<Kind, prim::RuntimeNumber>) {
      return {Use::Input, sizeof(std::uint64_t)};
    } else {
      return {Use::Stored};
    }
  };
  std::vector<SlotUse> uses;
  uses.reserve(slots.size());
  for (const Slot& slot : slots) uses.push_back(std::visit(use_of, slot));
  return uses;
}

// The variables whose initializers read one that the request updates.
std::vector<int> initialized_from_updated(const GraphData& graph, const Request& request) {
  std::vector<int> variables;
  if (request.updates.empty()) return variables;
  std::vector<bool> changes(graph.values.size());
  for (const auto& update : request.updates) changes[graph.variables[update.variable].value] = true;
  for (const Node& node : graph.nodes) {
    if (std::ranges::none_of(node.operands, [&](ValueId value) { return changes[value]; }))
      continue;
    for (const ValueId result : node.results) changes[result] = true;
  }
  for (int index = 0; index < std::ssize(graph.variables); ++index) {
    if (changes[graph.variables[index].initial]) variables.push_back(index);
  }
  return variables;
}

// Of the processors that have a box, the first saves it.
std::map<Box, bool> local_boxes(const Topology& topology, const Placement& placement) {
  const Grid& grid = *placement.grid;
  const MeshAxes split_axes = placement.mesh_axes();
  std::map<Box, bool> boxes;
  for (int position = 0; position < grid.size(); ++position) {
    if (topology.rank_of(grid.processors()[position]) != topology.rank()) continue;
    Extents coordinates = grid.coordinates(position);
    const Box box = placement.box(coordinates);
    for (const int axis : split_axes) coordinates[axis] = 0;
    if (!is_empty(box)) boxes[box] |= grid.position(coordinates) == 0;
  }
  return boxes;
}

}  // namespace

Session::Session(Graph graph, const RuntimeOptions& options, std::shared_ptr<const Backend> backend)
    : graph_(std::move(graph)),
      communicator_(options.communicator),
      callers_(callers_among(communicator_, options)),
      layout_choice_(graph_.data(), options, *callers_),
      backend_(std::move(backend)),
      seed_(options.seed) {
  for (const auto& [name, mesh] : options.meshes) {
    if (std::ranges::count(graph_.data().meshes, name) == 0) {
      fail(R"(Runtime: the graph has no mesh "{}")", name);
    }
  }
  if (options.profile) profiler_.emplace(*options.profile, communicator_->rank(), *callers_);
}

std::shared_ptr<Compiled> Session::compile(const Request& request) {
  const std::scoped_lock lock(compile_mutex_);
  const auto known = std::ranges::find(
      recent_, request, [](const auto& entry) -> const Request& { return entry.first; });
  if (known != recent_.end() &&
      known->second->placeholders.size() == graph_.data().placeholders.size() &&
      known->second->graph_variable_count == graph_.data().variables.size()) {
    recent_.splice(recent_.begin(), recent_, known);
  } else {
    recent_.emplace_front(request, build(request, {}));
    if (recent_.size() > kRecentPrograms) recent_.pop_back();
  }
  return recent_.front().second;
}

// An initializer doesn't hold its own variable, which holds it.
std::shared_ptr<Compiled> Session::build(const Request& request, std::optional<int> initialized) {
  const GraphData& graph = graph_.data();
  auto compiled = std::make_shared<Compiled>(
      Compiled{lower(graph, topology(), request, backend_->wants_optimized())});
  compiled->survey = survey(graph, topology(), request, compiled->lowered.plan);
  if (initialized && !compiled->survey.feeds.empty()) {
    fail(R"(the initializer of variable "{}" depends on placeholder "{}")",
         graph.variables[*initialized].name, compiled->survey.feeds[0]);
  }
  for (const int index : compiled->survey.variables) {
    if (index != initialized) compiled->variables[index] = variable(index);
  }
  if (!initialized) {
    for (const int index : initialized_from_updated(graph, request)) {
      compiled->variables[index] = variable(index);
    }
  }
  compiled->graph_variable_count = graph.variables.size();
  for (const auto& [name, value] : graph.placeholders) compiled->placeholders.insert(name);
  if (profiler_) profiler_->learn_names(graph);
  compiled->arena_purpose = describe_arena(graph, compiled->lowered.program);
  return compiled;
}

const std::shared_ptr<StoredVariable>& Session::variable(int index) {
  if (!variables_.contains(index)) {
    const Variable& own = graph_.data().variables[index];
    const Value& value = graph_.data().values[own.value];
    StoredVariable stored{
        {own.name, value.dtype, value.shape.to_integer_list(), value.shape.dimension_names()},
        local_boxes(topology(), place_variable(graph_.data(), topology(), index)),
        build({.updates = {{index, own.initial}}}, index)};
    variables_[index] = std::make_shared<StoredVariable>(std::move(stored));
  }
  return variables_[index];
}

std::vector<Array> Session::call(Compiled& compiled, const Feeds& feeds) {
  const std::scoped_lock lock(call_mutex_);
  return execute(compiled, feeds, nullptr);
}

Index Session::allocated_bytes() {
  const std::scoped_lock calling(call_mutex_);  // First, since a callback may compile.
  const std::scoped_lock compiling(compile_mutex_);
  Index bytes = arena_bytes_;
  for (const auto& [index, variable] : variables_) {
    for (const auto& [box, shard] : variable->shards)
      bytes += byte_count(shard.dtype(), shard.shape());
  }
  return bytes;
}

void Session::drop_arena() {
  arena_.reset();
  arena_bytes_ = 0;
}

void* Session::arena_for(const Compiled& compiled) {
  const Index bytes = compiled.lowered.program.arena_bytes;
  if (bytes > arena_bytes_) {
    drop_arena();
    arena_ = backend_->allocate(bytes, compiled.arena_purpose);
    arena_bytes_ = bytes;
  }
  return arena_.get();
}

void Session::initialize(StoredVariable& variable) {
  if (!variable.initializer) return;
  const std::shared_ptr<Compiled> initializer = variable.initializer;
  const Index bytes_before = arena_bytes_;
  execute(*initializer, {}, &variable);
  // It runs once, and may need far more room than any program does.
  if (arena_bytes_ > bytes_before) drop_arena();
}

std::vector<Array> Session::execute(Compiled& compiled, const Feeds& feeds,
                                    StoredVariable* initialized) {
  for (const auto& [index, variable] : compiled.variables) initialize(*variable);

  std::vector<Array> fed;
  std::vector<Array> outputs;
  const auto address_of = [&]<class Kind>(const Kind& slot) -> void* {
    if constexpr (std::is_same_v<Kind, ArenaSlot>) {
      return arena_for(compiled);
    } else if constexpr (std::is_same_v<Kind, Array>) {
      return slot.raw_data();
    } else if constexpr (std::is_same_v<Kind, FeedSlot>) {
      return fed.emplace_back(prepare_feed(slot, feeds)).raw_data();
    } else if constexpr (std::is_same_v<Kind, OutputSlot>) {
      if (callers_->is_one_process() && callers_->rank() > 0) return nullptr;
      return outputs
          .emplace_back(new_array(slot.dtype, slot.sizes, row_major_strides(slot.sizes), slot.name))
          .raw_data();
    } else if constexpr (std::is_same_v<Kind, VariableShard>) {
      const auto used = compiled.variables.find(slot.variable);
      auto& [info, boxes, initializer, shards] =
          used == compiled.variables.end() ? *initialized : *used->second;
      auto shard = shards.find(slot.box);
      if (shard == shards.end()) {
        const Extents sizes = sizes_of(slot.box);
        const Block block = backend_->allocate(byte_count(info.dtype, sizes), info.name);
        const Array stored(info.dtype, sizes, row_major_strides(sizes), block.get(), block);
        shard = shards.emplace(slot.box, stored).first;
      }
      return shard->second.raw_data();
    } else {
      return slot == prim::RuntimeNumber::Step ? &step_ : &seed_;
    }
  };

  const Survey& survey = compiled.survey;
  const bool is_traced = profiler_ && profiler_->is_recording() && initialized == nullptr;
  Lockstep lockstep(*callers_,
                    Fingerprint(survey.fingerprint).add(seed_).add(step_).add(is_traced).value(),
                    survey.action);
  Trace trace;
  if (is_traced) lockstep.trace = &trace;
  std::vector<void*> addresses;
  lockstep.attempt([&] {
    if (profiler_ && initialized == nullptr) profiler_->report_failure();
    expect_known_feeds(feeds, compiled.placeholders);
    addresses.reserve(compiled.lowered.slots.size());
    for (const Slot& slot : compiled.lowered.slots)
      addresses.push_back(std::visit(address_of, slot));
    if (compiled.executable) return;
    compiled.executable =
        backend_->compile(compiled.lowered.program, uses_of(compiled.lowered.slots));
  });
  lockstep.vote();
  if (!std::exchange(compiled.is_connected, true)) connect(compiled.lowered.program, *callers_);

  compiled.executable->run(addresses, lockstep);
  if (initialized != nullptr) {
    initialized->initializer.reset();
  } else if (survey.draws) {
    ++step_;
  }
  if (is_traced) profiler_->write(trace);
  lockstep.finish();
  return outputs;
}

}  // namespace einloom
