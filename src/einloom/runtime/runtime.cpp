#include "einloom/runtime/runtime.h"

#include <algorithm>
#include <set>

#include "einloom/base/fail.h"
#include "einloom/comm/world.h"
#include "einloom/runtime/crew.h"
#include "einloom/runtime/explain.h"
#include "einloom/shard/routes.h"
#include "einloom/shard/traffic.h"

namespace einloom {

Request to_request(const Graph& graph, const std::vector<Tensor>& outputs,
                   const std::vector<Update>& updates) {
  Request request;
  for (const Tensor& output : outputs) {
    expect_graph("compile", output, graph);
    request.outputs.push_back(output.id());
  }
  std::set<int> updated;
  for (const auto& [variable, value] : updates) {
    expect_graph("compile", variable, graph);
    expect_graph("compile", value, graph);
    const Tensor stored = stored_variable(variable);
    if (value.shape() != stored.shape() || value.dtype() != stored.dtype()) {
      fail("compile: the new value of {} has another shape or type. Use assign.",
           to_string(stored));
    }
    const int index = graph.data().variable_by_value.at(stored.id());
    if (!updated.insert(index).second) {
      // Every optimizer of a graph advances the global step, to the same tensor.
      const Request::Assignment same{index, value.id()};
      if (std::ranges::count(request.updates, same) > 0) continue;
      fail("compile: variable {} has two updates. Combine them into one.", to_string(stored));
    }
    request.updates.push_back({index, value.id()});
  }
  return request;
}

CompiledProgram::CompiledProgram(std::shared_ptr<Crew> crew, Request request)
    : crew_(std::move(crew)), request_(std::make_shared<Request>(std::move(request))) {
  if (crew_->first().layout_choice().is_only_planned()) {
    make_plan(crew_->first().graph().data(), crew_->first().topology(),
              *request_);  // Checks the layout.
  } else {
    *this = lowered();
  }
}

CompiledProgram CompiledProgram::lowered() const {
  CompiledProgram copy = *this;
  for (std::size_t member = compiled_.size(); member < crew_->size(); ++member) {
    copy.compiled_.push_back((*crew_)[member].compile(*request_));
  }
  return copy;
}

std::vector<Array> CompiledProgram::operator()(const Feeds& feeds) const {
  if (compiled_.empty()) return lowered()(feeds);
  std::vector<Array> outputs;
  crew_->together([&](std::size_t member) {
    std::vector<Array> own = (*crew_)[member].call(*compiled_[member], feeds);
    if (member == 0) outputs = std::move(own);
  });
  return outputs;
}

Explanation CompiledProgram::explanation() const {
  return crew_->first().layout_choice().explain(
      *request_, compiled_.empty() ? nullptr : &compiled_[0]->lowered);
}

std::string CompiledProgram::listing() const {
  return to_string(lowered().compiled_[0]->lowered.program);
}

Index CompiledProgram::predicted_bytes() const {
  const GraphData& graph = crew_->first().graph().data();
  return total_bytes_sent(graph, make_plan(graph, crew_->first().topology(), *request_));
}

Runtime::Runtime(const Graph& graph, const RuntimeOptions& options)
    : crew_(std::make_shared<Crew>(graph, options)) {}

CompiledProgram Runtime::compile(const std::vector<Tensor>& outputs,
                                 const std::vector<Update>& updates,
                                 const std::vector<Tensor>& local) const {
  const Graph& graph = crew_->first().graph();
  Request request = to_request(graph, outputs, updates);
  for (const Tensor& tensor : local) {
    expect_graph("compile", tensor, graph);
    const auto* input =
        dynamic_cast<const prim::Input*>(graph.data().producer(tensor.id()).primitive.get());
    if (std::ranges::count(request.outputs, tensor.id()) == 0 &&
        (input == nullptr || !std::holds_alternative<prim::Feed>(input->source))) {
      fail("compile: local tensor {} is neither a placeholder nor an output", to_string(tensor));
    }
    request.local.insert(tensor.id());
  }
  // The GPUs of one process together have every part.
  if (crew_->size() > 1) request.local.clear();
  for (std::size_t member = 0; member < crew_->size(); ++member)
    (*crew_)[member].layout_choice().topology(request);
  const Topology& topology = crew_->first().topology();
  std::erase_if(request.local, [&](ValueId value) {
    return place_value(graph.data(), topology, value).mesh_axes().empty();
  });
  return {crew_, std::move(request)};
}

VariableSet Runtime::variables() const { return {crew_, nullptr}; }

VariableSet Runtime::variables(const std::map<std::string, Tensor>& named) const {
  return {crew_, &named};
}

Box Runtime::local_box(const Tensor& tensor) const {
  expect_graph("local_box", tensor, crew_->first().graph());
  if (crew_->size() > 1) return whole_box(tensor.shape().to_integer_list());
  const Topology& topology = crew_->first().topology();
  return part_of_rank(topology, place_value(tensor.graph().data(), topology, tensor.id()));
}

Index Runtime::bytes_sent() const { return crew_->first().communicator().bytes_sent(); }

Index Runtime::allocated_bytes() const { return crew_->first().allocated_bytes(); }

const Graph& Runtime::graph() const { return crew_->first().graph(); }
const Shape& Runtime::mesh_shape() const { return crew_->first().topology().shared_grid().shape(); }
const LayoutRules& Runtime::layout() const {
  return crew_->first().topology().shared_grid().layout();
}

Array evaluate(const Tensor& tensor) {
  return Runtime(tensor.graph(), {.communicator = local_communicator()}).run({tensor})[0];
}

}  // namespace einloom
