// A graph's functions are in one Python list. For the length of a collection, that list is lent one
// reference for each C++ handle of the graph, and each Python object reports one for each handle
// that it holds. So the list is garbage only if all the handles are in such objects, and those are
// garbage themselves. A handle that nothing reports only keeps the list alive.

#include "kept_function.h"

#include <map>
#include <vector>

#include "einloom/runtime/runtime.h"

namespace nb = nanobind;

namespace einloom::python {

struct KeptFunctions {
  std::weak_ptr<GraphData> graph;
  nb::list functions;
  bool is_lent = false;
};

namespace {

// The GIL guards these. They are never destroyed, since graphs may outlive the module.
auto& kept_by_graph =
    *new std::map<std::weak_ptr<GraphData>, std::weak_ptr<KeptFunctions>, std::owner_less<>>;
auto& lent_references = *new std::vector<nb::object>;

std::shared_ptr<KeptFunctions> kept_by(const Graph& graph) {
  const auto found = kept_by_graph.find(graph.watch());
  return found == kept_by_graph.end() ? nullptr : found->second.lock();
}

void on_collection(const nb::str& phase, const nb::dict& info) {
  if (nb::cast<int>(info["generation"]) == 0) return;  // These are frequent, and see few handles.
  const bool starts = phase.equal(nb::str("start"));
  for (const auto& [graph, weak] : kept_by_graph) {
    const std::shared_ptr<KeptFunctions> kept = weak.lock();
    if (!kept) continue;
    kept->is_lent = starts;
    // The graph's own reference stands for one of the handles.
    const long more = starts ? graph.use_count() - 1 : 0;
    for (long i = 0; i < more; ++i) lent_references.push_back(kept->functions);
  }
  if (!starts) lent_references = std::vector<nb::object>();
}

void forget(KeptFunctions* kept) {
  if (!nb::is_alive()) return;
  const Locked locked;
  const auto entry = kept_by_graph.find(kept->graph);
  if (entry != kept_by_graph.end() && entry->second.expired()) kept_by_graph.erase(entry);
  delete kept;
}

struct Handles {
  const Graph& graph;
  int count = 1;
};

Handles handles_in(nb::handle self) {
  if (nb::isinstance<Tensor>(self)) return {nb::inst_ptr<Tensor>(self)->graph()};
  if (nb::isinstance<Mesh>(self)) return {nb::inst_ptr<Mesh>(self)->graph()};
  if (nb::isinstance<Runtime>(self)) return {nb::inst_ptr<Runtime>(self)->graph()};
  if (nb::isinstance<Update>(self)) return {nb::inst_ptr<Update>(self)->value.graph(), 2};
  return {*nb::inst_ptr<Graph>(self)};
}

int traverse_handle(PyObject* self, visitproc visit, void* arg) {
  Py_VISIT(Py_TYPE(self));
  const auto [is_ready, owns_handle] = nb::inst_state(self);
  if (kept_by_graph.empty() || !is_ready || !owns_handle) return 0;
  const auto [graph, count] = handles_in(self);
  const std::shared_ptr<KeptFunctions> kept = kept_by(graph);
  for (int i = 0; kept && kept->is_lent && i < count; ++i) Py_VISIT(kept->functions.ptr());
  return 0;
}

}  // namespace

KeptFunction::KeptFunction(const Graph& graph, const nb::callable& function) {
  if (static bool is_watching = false; !std::exchange(is_watching, true)) {
    nb::module_::import_("gc").attr("callbacks").attr("append")(nb::cpp_function(on_collection));
  }
  all_ = kept_by(graph);
  if (!all_) {
    all_ = {new KeptFunctions{graph.watch()}, forget};
    kept_by_graph[all_->graph] = all_;
  }
  index_ = static_cast<Py_ssize_t>(all_->functions.size());
  all_->functions.append(function);
}

nb::object KeptFunction::operator()(const nb::tuple& arguments) const {
  const nb::object function = nb::handle(all_->functions)[nb::int_(index_)];
  return call_python(function, arguments);
}

nb::type_slots collectable_handle() {
  static const PyType_Slot kSlots[] = {{Py_tp_traverse, reinterpret_cast<void*>(traverse_handle)},
                                       {0, nullptr}};
  return {kSlots};
}

}  // namespace einloom::python
