// A loop stays "open", and sinks down the program, for as long as everything that reads its results
// can join it. Any other reader closes it, which fixes its place. So no open loop depends on
// another, and merging them never makes a cycle.

#include <algorithm>
#include <map>

#include "einloom/lower/passes.h"

namespace einloom {
namespace {

// Beyond this, the live tiles of a loop outgrow the first cache, and one more store costs little.
constexpr std::size_t kMaxSteps = 128;
// A loop over this many points takes seconds.
constexpr double kLongLoop = 1e10;

// Where each loop of one instruction is in another.
using LoopOrder = std::vector<int>;

FusedLoop& loop_of(Instruction& instruction) { return std::get<FusedLoop>(instruction.operation); }

IndexMap as_map(const LoopOrder& order) {
  IndexMap map(order.size());
  std::ranges::transform(order, map.begin(), IndexExpr::of);
  return map;
}

// The order in which `reader` meets the elements exactly as `writer` stores them.
std::optional<LoopOrder> match(const Instruction& reader, const IndexMap& read,
                               const Instruction& writer, const IndexMap& written) {
  if (reader.extents.size() != writer.extents.size()) return std::nullopt;
  LoopOrder order(reader.extents.size(), -1);
  for (std::size_t axis = 0; axis < read.size(); ++axis) {
    for (const auto [loop, coefficient] : read[axis].terms) {
      const auto twin = std::ranges::find(written[axis].terms, coefficient, &Term::coefficient);
      if (twin == written[axis].terms.end()) return std::nullopt;
      order[loop] = twin->loop;
    }
  }
  for (std::size_t loop = 0; loop < order.size(); ++loop) {
    if (order[loop] < 0 || reader.extents[loop] != writer.extents[order[loop]] ||
        std::ranges::count(order, order[loop]) > 1) {
      return std::nullopt;
    }
  }
  return compose(read, as_map(order)) == written ? std::optional(order) : std::nullopt;
}

// The loops that an instruction reduces, by their places in `order`; empty if it reduces none.
std::vector<bool> reduced_loops(Instruction& instruction, const LoopOrder& order) {
  const std::vector<LoopOutput>& outputs = loop_of(instruction).outputs;
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    if (!outputs[i].combiner) continue;
    std::vector<bool> reduced(order.size(), true);
    for (const IndexExpr& expr : instruction.outputs[i].map) {
      for (const Term term : expr.terms) reduced[order[term.loop]] = false;
    }
    return reduced;
  }
  return {};
}

// The step of `group` that has the elements of `access` at hand.
std::optional<int> find_step(Instruction& group, const Access& access) {
  const FusedLoop& loop = loop_of(group);
  if (const auto stored = std::ranges::find(group.outputs, access); stored != group.outputs.end()) {
    return loop.outputs[stored - group.outputs.begin()].step;
  }
  // Only a sum over very many processors has more, and searching them all would be quadratic.
  if (group.inputs.size() > kMaxSteps) return std::nullopt;
  const auto loaded = std::ranges::find(group.inputs, access);
  if (loaded == group.inputs.end()) return std::nullopt;
  const auto input = static_cast<int>(loaded - group.inputs.begin());
  return std::ranges::find(loop.steps, input, &ScalarStep::input) - loop.steps.begin();
}

void append(Instruction& group, Instruction& part, const LoopOrder& order) {
  FusedLoop& loop = loop_of(group);
  const IndexMap to_group = as_map(order);
  std::vector<int> renumbered;
  for (ScalarStep& step : loop_of(part).steps) {
    if (step.kind == ScalarStep::Kind::Load) {
      const Access& input = part.inputs[step.input];
      Access access{input.buffer, compose(input.map, to_group)};
      if (const std::optional<int> known = find_step(group, access)) {
        renumbered.push_back(*known);
        continue;
      }
      step.input = static_cast<int>(group.inputs.size());
      group.inputs.push_back(std::move(access));
    }
    const Extents strides = step.strides;
    for (std::size_t i = 0; i < strides.size(); ++i) step.strides[order[i]] = strides[i];
    for (int& operand : step.operands) operand = operand < 0 ? operand : renumbered[operand];
    renumbered.push_back(static_cast<int>(loop.steps.size()));
    loop.steps.push_back(std::move(step));
  }
  for (std::size_t i = 0; i < part.outputs.size(); ++i) {
    const LoopOutput& output = loop_of(part).outputs[i];
    loop.outputs.push_back({.step = renumbered[output.step], .combiner = output.combiner});
    group.outputs.push_back({part.outputs[i].buffer, compose(part.outputs[i].map, to_group)});
  }
  group.node = std::max(group.node, part.node);
}

class Fuser {
 public:
  explicit Fuser(const Program& program)
      : buffers_(program.buffers), writers_(buffers_.size()), write_count_(buffers_.size()) {
    for (const Instruction& instruction : program.instructions) {
      for (const Access& output : instruction.outputs) ++write_count_[output.buffer];
    }
  }

  void add(Instruction instruction) {
    const bool overwrites = std::ranges::any_of(instruction.outputs, [&](const Access& output) {
      return buffers_[output.buffer].rewritten;
    });
    if (overwrites) close_all();
    if (std::holds_alternative<Commit>(instruction.operation)) close_long_reductions();
    if (!overwrites && std::holds_alternative<FusedLoop>(instruction.operation)) {
      add_loop(std::move(instruction));
      return;
    }
    for (const Access& input : instruction.inputs) close_writers(input.buffer);
    // What a rank keeps of a tensor is copied along with what it sends.
    if (std::holds_alternative<TransferCall>(instruction.operation))
      close_writers(instruction.outputs[0].buffer);
    closed_.push_back(std::move(instruction));
  }

  std::vector<Instruction> finish() && {
    close_all();
    return std::move(closed_);
  }

 private:
  struct Producer {
    int group;
    LoopOrder order;  // Of the reader's loops in the group's.
  };

  void close(int group) {
    if (auto node = open_.extract(group)) closed_.push_back(std::move(node.mapped()));
  }
  void close_writers(int buffer) {
    for (const int group : std::exchange(writers_[buffer], {})) close(group);
  }
  void close_all() {
    while (!open_.empty()) close(open_.begin()->first);
  }

  // Open loops drift past the commit, after which Ctrl-C stops nothing.
  void close_long_reductions() {
    for (auto next = open_.begin(); next != open_.end();) {
      auto& [group, instruction] = *next++;
      double points = 1;
      for (const Index extent : instruction.extents) points *= static_cast<double>(extent);
      if (points > kLongLoop && !reduced_loops(instruction, in_order(instruction)).empty())
        close(group);
    }
  }

  std::optional<LoopOrder> match_writer(const Instruction& reader, const Access& read) {
    if (write_count_[read.buffer] != 1 || writers_[read.buffer].empty()) return std::nullopt;
    const auto group = open_.find(writers_[read.buffer].back());
    if (group == open_.end()) return std::nullopt;
    Instruction& writer = group->second;
    const auto written = std::ranges::find(writer.outputs, read.buffer, &Access::buffer);
    if (loop_of(writer).outputs[written - writer.outputs.begin()].combiner) return std::nullopt;
    return match(reader, read.map, writer, written->map);
  }

  // Closes every open loop that `reader` depends on but can't join, and returns the others.
  std::vector<Producer> joinable_producers(Instruction& reader) {
    std::vector<Producer> producers;
    for (const Access& input : reader.inputs) {
      std::optional<LoopOrder> order = match_writer(reader, input);
      if (!order) {
        close_writers(input.buffer);
        continue;
      }
      const int group = writers_[input.buffer].back();
      const auto known = std::ranges::find(producers, group, &Producer::group);
      if (known == producers.end()) {
        producers.push_back({group, *std::move(order)});
      } else if (known->order != *order) {
        close(group);
      }
    }
    std::size_t steps = loop_of(reader).steps.size();
    std::vector<bool> reduced = reduced_loops(reader, in_order(reader));
    std::erase_if(producers, [&](const Producer& producer) {
      if (!open_.contains(producer.group)) return true;
      Instruction& group = open_.at(producer.group);
      std::vector<bool> own = reduced_loops(group, inverse(producer.order));
      if (steps + loop_of(group).steps.size() > kMaxSteps ||
          (!own.empty() && !reduced.empty() && own != reduced)) {
        close(producer.group);
        return true;
      }
      steps += loop_of(group).steps.size();
      if (!own.empty()) reduced = std::move(own);
      return false;
    });
    return producers;
  }

  void add_loop(Instruction instruction) {
    std::vector<Producer> producers = joinable_producers(instruction);
    if (producers.empty()) {
      open_.emplace(next_group_, Instruction{FusedLoop(), instruction.extents});
      producers.push_back({next_group_++, in_order(instruction)});
    }
    // The largest stays as it is, so that a long chain takes linear time.
    const Producer& base = *std::ranges::max_element(producers, {}, [&](const Producer& producer) {
      return open_.at(producer.group).outputs.size();
    });
    const auto absorb = [&](Instruction& part, const LoopOrder& order) {
      for (const Access& output : part.outputs) writers_[output.buffer].push_back(base.group);
      append(open_.at(base.group), part, order);
    };
    for (const Producer& producer : producers) {
      if (producer.group == base.group) continue;
      LoopOrder order = inverse(producer.order);
      for (int& loop : order) loop = base.order[loop];
      absorb(open_.extract(producer.group).mapped(), order);
    }
    absorb(instruction, base.order);
  }

  static LoopOrder in_order(const Instruction& instruction) {
    LoopOrder order(instruction.extents.size());
    for (int loop = 0; loop < std::ssize(order); ++loop) order[loop] = loop;
    return order;
  }

  static LoopOrder inverse(const LoopOrder& order) {
    LoopOrder result(order.size());
    for (int loop = 0; loop < std::ssize(order); ++loop) result[order[loop]] = loop;
    return result;
  }

  const std::vector<Buffer>& buffers_;
  std::vector<std::vector<int>> writers_;  // By buffer: groups, some no longer open.
  std::vector<int> write_count_;
  std::map<int, Instruction> open_;
  std::vector<Instruction> closed_;
  int next_group_ = 0;
};

}  // namespace

void fuse_loops(Program& program) {
  Fuser fuser(program);
  for (Instruction& instruction : program.instructions) fuser.add(std::move(instruction));
  program.instructions = std::move(fuser).finish();
}

}  // namespace einloom
