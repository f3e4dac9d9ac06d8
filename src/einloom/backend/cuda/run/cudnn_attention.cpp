#define NV_CUDNN_FRONTEND_USE_DYNAMIC_LOADING
#define CUDNN_FRONTEND_SKIP_JSON_LIB
#include <cudnn_frontend.h>

#include "einloom/backend/cuda/run/cudnn.h"

void* cudnn_frontend::cudnn_dlhandle = nullptr;

namespace einloom::cuda {
namespace {

namespace frontend = cudnn_frontend;
using Role = LibraryAttention::Role;
using GraphTensor = std::shared_ptr<frontend::graph::Tensor_attributes>;

void check_frontend(frontend::error_t status) {
  if (status.is_bad())
    throw Declined(Library::Cudnn, "cuDNN's attention failed: " + status.get_message());
}

// An array's identifier is its role, plus one.
void describe_attention(frontend::graph::Graph& graph, const LibraryAttention& attention) {
  graph
      .set_io_data_type(attention.dtype == DType::Float16 ? frontend::DataType_t::HALF
                                                          : frontend::DataType_t::BFLOAT16)
      .set_intermediate_data_type(frontend::DataType_t::FLOAT)
      .set_compute_data_type(frontend::DataType_t::FLOAT);
  const auto describe = [&](frontend::graph::Tensor_attributes& tensor, Role role) {
    tensor.set_uid(role + 1)
        .set_dim(attention.arrays[role].shape)
        .set_stride(attention.arrays[role].strides);
    if (role == Role::kLogSums) tensor.set_data_type(frontend::DataType_t::FLOAT);
  };
  const auto input = [&](Role role) {
    frontend::graph::Tensor_attributes tensor;
    describe(tensor.set_name(fmt::format("input{}", static_cast<int>(role))), role);
    return graph.tensor(tensor);
  };
  const auto output = [&](const GraphTensor& tensor, Role role) {
    describe(tensor->set_output(true), role);
  };
  const auto scale = static_cast<float>(attention.scale);
  if (attention.arrays.size() <= Role::kDy) {
    const auto [y, log_sums] = graph.sdpa(input(Role::kQ), input(Role::kK), input(Role::kV),
                                          frontend::graph::SDPA_attributes()
                                              .set_name("forward")
                                              .set_generate_stats(true)
                                              .set_attn_scale(scale)
                                              .set_causal_mask(attention.is_causal));
    output(y, Role::kY);
    output(log_sums, Role::kLogSums);
    return;
  }
  const auto [dq, dk, dv] =
      graph.sdpa_backward(input(Role::kQ), input(Role::kK), input(Role::kV), input(Role::kY),
                          input(Role::kDy), input(Role::kLogSums),
                          frontend::graph::SDPA_backward_attributes()
                              .set_name("backward")
                              .set_attn_scale(scale)
                              .set_causal_mask(attention.is_causal));
  output(dq, Role::kDq);
  output(dk, Role::kDk);
  output(dv, Role::kDv);
}

// Building a graph takes a good part of a second, and the layers of a model share theirs.
std::shared_ptr<frontend::graph::Graph> attention_graph(const Device& device,
                                                        const LibraryAttention& attention,
                                                        cudnnHandle_t handle) {
  static auto* const built =
      new std::map<std::pair<int, LibraryAttention>, std::weak_ptr<frontend::graph::Graph>>;
  std::erase_if(*built, [](const auto& entry) { return entry.second.expired(); });
  std::weak_ptr<frontend::graph::Graph>& known = (*built)[{device.ordinal(), attention}];
  if (auto graph = known.lock()) return graph;
  frontend::cudnn_dlhandle = find_library(Library::Cudnn);
  auto graph = std::make_shared<frontend::graph::Graph>();
  describe_attention(*graph, attention);
  check_frontend(graph->build(handle, {frontend::HeurMode_t::A}));
  known = graph;
  return graph;
}

}  // namespace

Launcher prepare(Device& device, const LibraryAttention& attention,
                 const std::vector<Place>& /*places*/) {
  std::shared_ptr<frontend::graph::Graph> graph;
  with_cudnn(device, nullptr,
             [&](cudnnHandle_t handle) { graph = attention_graph(device, attention, handle); });
  Index workspace_bytes = 0;
  check_frontend(graph->get_workspace_size(workspace_bytes));
  return {[graph, &device](Pointers addresses, void* workspace, CUstream stream) {
            std::unordered_map<std::int64_t, void*> arrays;
            for (Index role = 0; role < std::ssize(addresses); ++role)
              arrays[role + 1] = addresses[role];
            with_cudnn(device, stream, [&](cudnnHandle_t handle) {
              check_frontend(graph->execute(handle, arrays, workspace));
            });
          },
          workspace_bytes};
}

}  // namespace einloom::cuda
