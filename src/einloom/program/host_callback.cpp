#include "einloom/program/host_callback.h"

#include "einloom/base/fail.h"

namespace einloom {
namespace {

// An operand by its own axes, each of which is one factor.
Array as_array(const BoundCall& bound, const StridedAccess& access, const IndexMap& map,
               void* data) {
  Extents shape;
  Extents strides;
  for (const IndexExpr& expr : map) {
    shape.push_back(bound.extents[expr.terms[0].loop]);
    strides.push_back(access.strides[expr.terms[0].loop]);
  }
  return {access.dtype, std::move(shape), std::move(strides), data};
}

void store(const HostBackend& backend, std::string_view name, const Array& from, const Array& to) {
  if (from.shape() != to.shape()) {
    fail("{} returned an array of shape {} for a shard of shape {}", name, to_string(from.shape()),
         to_string(to.shape()));
  }
  if (is_inexact(from.dtype()) && kind_of(from.dtype()) > kind_of(to.dtype())) {
    fail<TypeError>("{} returned {} for an output that is {}", name, name_of(from.dtype()),
                    name_of(to.dtype()));
  }
  using Kind = ScalarStep::Kind;
  const FusedLoop convert{to.shape(),
                          {{Kind::Load, from.dtype(), 0, from.strides()},
                           {.kind = Kind::Apply, .dtype = to.dtype(), .operands = {0, -1, -1}}},
                          {{1, to.strides()}}};
  backend.kernel_for(convert)(std::array{from.raw_data()}, std::array{to.raw_data()});
}

}  // namespace

HostKernel callback_kernel(const BoundCall& given, const HostBackend& backend) {
  return [call = given.call, extents = given.extents, reads = given.inputs, writes = given.outputs,
          &backend](Pointers inputs, Pointers outputs) {
    const BoundCall bound{call, extents};
    const prim::Callback& callback = *bound.call.as<prim::Callback>();
    const Signature& signature = callback.signature;
    std::vector<Array> arguments;
    arguments.reserve(inputs.size());
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      arguments.push_back(as_array(bound, reads[i], signature.operands[i], inputs[i]));
    }
    std::vector<Array> targets;
    std::vector<Extents> shapes;
    for (std::size_t i = 0; i < outputs.size(); ++i) {
      targets.push_back(as_array(bound, writes[i], signature.results[i], outputs[i]));
      shapes.push_back(targets.back().shape());
    }
    Box box;
    for (std::size_t i = 0; i < extents.size(); ++i) {
      box.push_back({call.origin[i], call.origin[i] + extents[i]});
    }
    const std::vector<Array> results =
        callback.function({signature.factors, box, shapes}, arguments);
    if (results.size() != targets.size()) {
      fail("{} returned {} arrays for {} outputs", callback.name(), results.size(), targets.size());
    }
    for (std::size_t i = 0; i < results.size(); ++i)
      store(backend, callback.name(), results[i], targets[i]);
  };
}

}  // namespace einloom
