// These are built only with CUDA's toolkit.

#include <gtest/gtest.h>

#include "einloom/backend/cuda/backend.h"
#include "einloom/backend/cuda/plan/program_planner.h"
#include "einloom/backend/cuda/run/compiler.h"
#include "einloom/backend/cuda/run/transport.h"
#include "einloom/einloom.h"
#include "einloom/runtime/session.h"

namespace einloom::cuda {
namespace {

std::vector<Tensor> one_of_each_kernel(const Mesh& mesh) {
  const auto input = [&](const std::string& name, const Shape& shape,
                         DType dtype = DType::Float32) {
    return placeholder(mesh, name, shape, dtype);
  };
  const Tensor x = input("x", "a:40,b:30,c:5000");
  const Tensor indices = input("indices", "i:7", DType::Int32);
  const Tensor z = input("z", "i:7", DType::Complex64);
  std::vector<Tensor> outputs{transpose(x * 2, "c,b,a"),
                              einsum({x, input("w", "a:40,d:20")}, Shape("c:5000,d:20,b:30")),
                              cumsum(x, "c"),
                              top_k(x, "c", {"k", 3}).first,
                              top_k(x, "c", {"k", 100}).first,
                              gradients({gather(x, indices, "a")}, {x})[0].value(),
                              gather(x, indices, "a"),
                              tan(sqrt(pow(z, z))) / log(z),
                              random_normal(mesh, "i:7")};
  const auto attend = [&](const std::string& name, DType dtype,
                          const layers::AttentionOptions& options) {
    const Tensor q = input(name + "q", "heads:2,length:70,d:32", dtype);
    const Tensor k = input(name + "k", "heads:2,memory_length:70,d:32", dtype);
    const Tensor v = input(name + "v", "memory_length:70,e:32", dtype);
    outputs.push_back(gradients({layers::attention(q, k, v, options)}, {q})[0].value());
  };
  attend("half", DType::BFloat16, {.causal = true, .dropout_rate = 0.1});
  attend("full", DType::Float32, {});
  attend("mixed", DType::Float32,
         {.logits_mixing = {{input("mixing", "heads:2,mixed:3")}, {"heads"}}});
  return outputs;
}

// Returns the kernels' names. It needs no GPU.
std::set<std::string> compile_for_hopper(const std::vector<Tensor>& outputs,
                                         const MeshOptions& mesh) {
  const Graph graph = outputs[0].graph();
  const Lowered lowered = lower(graph.data(), Topology(mesh), to_request(graph, outputs, {}));
  const ProgramPlanner planner(lowered.program,
                               Extents(lowered.slots.size(), Place::kFullAlignment), Target());
  Recipe recipe{Target{.uses_cublas = false}};
  for (const Instruction& instruction : lowered.program.instructions) {
    if (!is_collective(instruction)) planner.plan(recipe, instruction);
  }
  std::set<std::string> names;
  std::vector<const Kernel*> kernels;
  for (const Launch& launch : recipe.launches) {
    kernels.push_back(&std::get<Kernel>(launch.work));
    names.insert(kernels.back()->name);
  }
  for (const std::string& code : compile(kernels, 90)) EXPECT_TRUE(code.starts_with("\177ELF"));
  return names;
}

TEST(Nvrtc, CompilesEveryKindOfKernelForHopper) {
  const auto names = compile_for_hopper(one_of_each_kernel(Mesh(Graph(), "mesh")), {});
  for (const std::string name :
       {"attention", "attention_gradient", "attention_rows", "cumulate", "gather",
        "loop_multiply_transposed", "product", "scatter", "top_k_merge"}) {
    EXPECT_TRUE(names.contains("einloom_" + name)) << name;
  }
}

TEST(Nvrtc, CompilesOneGatherForASplitTable) {
  const Mesh mesh(Graph(), "mesh");
  const Tensor rows = gather(get_variable(mesh, "table", "v:12,d:8"),
                             placeholder(mesh, "ids", "i:7", DType::Int32), "v");
  EXPECT_EQ(compile_for_hopper({rows}, {"all:3", "v:all"}),
            std::set<std::string>{"einloom_gather"});
}

// One card allows NCCL only one rank, which sends to itself.
TEST(Nccl, MovesATransferInTheOrderOfTheQueue) {
  try {
    device_count();
  } catch (const ValueError& error) {
    GTEST_SKIP() << error.what();
  }
  const Queue queue(Device::get(0));
  const Device::Scope scope(queue.device());
  const std::unique_ptr<Transport> transport = connect_nccl(queue, *local_communicator());
  if (!transport) GTEST_SKIP() << "NCCL is not installed";
  const Transfer transfer{Transfer::Pattern::AllToAll, {0}, {{2, 3}}, {{1, 3}}};
  const Block sent = queue.allocate(6, "a test");
  const Block received = queue.allocate(6, "a test");
  std::string text = "......";
  queue.upload(received.get(), text.data(), 6);
  queue.upload(sent.get(), "abcdef", 6);
  Lockstep lockstep(*local_communicator(), 0, "test");
  transport->start(transfer, sent.get(), received.get(), lockstep);
  transport->wait(transfer, received.get(), lockstep);
  queue.download(text.data(), received.get(), 6);
  queue.finish();
  EXPECT_EQ(text, ".cde..");
}

}  // namespace
}  // namespace einloom::cuda
