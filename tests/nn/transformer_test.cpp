#include <gtest/gtest.h>

#include "einloom/nn/optimizers.h"
#include "einloom/nn/transformer/models.h"
#include "einloom/ops/creation.h"
#include "einloom/ops/indexing.h"
#include "einloom/prim/overwrite.h"
#include "einloom/runtime/runtime.h"

namespace einloom::transformer {
namespace {

std::vector<int> elements(const Array& array) {
  const auto* first = array.data<int>();
  return {first, first + array.size()};
}

class AddPrevious final : public TransformerLayer {
 public:
  Tensor call(Context& context, const Tensor& x) const override {
    const Tensor memory = context.remember(context.dense(x, {model_dim(x)}, {}));
    return gather(memory, context.get_position() - 1, "memory_length", x.shape());
  }
  std::string name() const override { return "AddPrevious"; }
};

// In 2, 2, 3, 3, …, the last token alone doesn't tell the next.
TEST(Transformer, AUsersLayerLearnsAndDecodes) {
  const Unitransformer model(std::make_shared<LayerStack>(Layers{std::make_shared<AddPrevious>()}),
                             {.d_model = 16,
                              .input_vocab_size = 8,
                              .output_vocab_size = 8,
                              .positional_embedding = false});
  const Mesh mesh(Graph(), "mesh");
  const Tensor index = range(mesh, {"length", 8});
  const Tensor targets = cast(index / 2, DType::Int32) + 2;
  const auto loss = model.call_simple(autoregressive_inputs(targets), targets, true).loss;
  const Runtime runtime(mesh.graph(), {"all:3", "d_model:all"});
  const CompiledProgram step =
      runtime.compile({}, optimize::AdamWOptimizer(0.05).minimize(loss.value_or(index)));
  for (int i = 0; i < 100; ++i) step();
  EXPECT_EQ(elements(runtime.run({model.decode(where(index < 3, targets, 0))})[0]),
            (std::vector{2, 2, 3, 3, 4, 4, 5, 5}));
}

TEST(Overwrite, KeepsAnOperandThatIsStillNeeded) {
  const Mesh mesh(Graph(), "mesh");
  const Dimension places{"places", 3};
  const Tensor row = range(mesh, {"rows", 3});
  const Tensor x = row * 10 + range(mesh, places);
  const Tensor y = prim::overwrite(x, -row - 1, row * 2, places);
  for (const char* layout : {"", "places:all", "rows:all"}) {
    const auto results = Runtime(mesh.graph(), {"all:2", layout}).run({y, y - x});
    EXPECT_EQ(elements(results[0]), (std::vector{-1, 1, 2, 10, 11, -2, 20, 21, 22}));
    EXPECT_EQ(elements(results[1]), (std::vector{-1, 0, 0, 0, 0, -14, 0, 0, 0}));
  }
}

TEST(Overwrite, ReordersTheEntriesFromBeginUpToTheIndex) {
  const Mesh mesh(Graph(), "mesh");
  const Dimension places{"places", 5};
  const Dimension beam{"beam", 3};
  const Tensor slot = range(mesh, beam);
  const Tensor one = ones(mesh, {}, DType::Int32);
  const Tensor y = prim::overwrite(slot * 10 + range(mesh, places), -slot, one * 3, places,
                                   prim::Reordering{beam, (slot + 1) % 3, one});
  for (const char* layout : {"", "places:all", "beam:all"}) {
    EXPECT_EQ(elements(Runtime(mesh.graph(), {"all:2", layout}).run({y})[0]),
              (std::vector{0, 11, 12, 0, 4, 10, 21, 22, -1, 14, 20, 1, 2, -2, 24}));
  }
}

}  // namespace
}  // namespace einloom::transformer
