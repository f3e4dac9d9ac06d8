#include "einloom/lower/lower.h"

#include <gmock/gmock.h>

#include <numeric>

#include "einloom/einloom.h"
#include "einloom/shard/exchange.h"

namespace einloom {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

class Lowering : public testing::Test {
 protected:
  // A variable that holds 0, 1, 2, …: unlike a constant, it is stored split.
  Tensor counting(const std::string& name, const Shape& shape) {
    std::vector<float> values(shape.size());
    std::iota(values.begin(), values.end(), 0);
    const Array array = Array::from(values, shape.to_integer_list());
    return get_variable(mesh, name, shape, {.initializer = initializers::from_array(array)});
  }

  std::vector<float> on_three(const Tensor& x, const LayoutRules& layout) {
    const RuntimeOptions options{.mesh_shape = "all:3", .layout = layout, .device = "reference"};
    return Runtime(graph, options).run({x})[0].to_vector<float>();
  }

  // The boxes that a processor takes from each source in the plan's first exchange.
  std::vector<std::pair<int, Box>> first_exchange(const Tensor& x, const LayoutRules& layout,
                                                  int position) {
    const Topology topology({"all:3", layout});
    const Plan plan = make_plan(graph.data(), topology, {{x.id()}});
    const auto& move = std::get<Plan::Move>(*std::ranges::find(plan.steps, 1, &Plan::Step::index));
    const Exchange exchange(plan.holdings[move.from].placement, plan.holdings[move.to].placement);
    std::vector<std::pair<int, Box>> pieces;
    for (const auto& [source, box] : exchange.pieces_for(position))
      pieces.emplace_back(source, box);
    return pieces;
  }

  Program lowered(const Request& request) {
    return lower(graph.data(), Topology({}), request).program;
  }

  Graph graph;
  Mesh mesh{graph, "mesh"};
};

TEST_F(Lowering, DiagonalEinsumSplitUnevenlyOverThree) {
  const Tensor square = counting("square", "i:7,j:7");
  const Tensor diagonal = prim::view(square, "i:7", {IndexExpr::of(0), IndexExpr::of(0)});
  const Tensor product = einsum({diagonal, counting("v", "i:7")}, Shape());
  const Tensor slope = gradients({product}, {square})[0].value_or(square);

  std::vector<float> expected_slope(49);
  for (int i = 0; i < 7; ++i) expected_slope[8 * i] = i;
  for (const char* layout : {"i:all", "j:all"}) {
    EXPECT_THAT(on_three(diagonal, layout), ElementsAre(0, 8, 16, 24, 32, 40, 48));
    EXPECT_THAT(on_three(product, layout), ElementsAre(8 * (1 + 4 + 9 + 16 + 25 + 36)));
    EXPECT_EQ(on_three(slope, layout), expected_slope);
  }
}

TEST_F(Lowering, StridedWindowSplitUnevenlyOverThree) {
  const Tensor x = counting("x", "length:11");
  const Tensor windows = sliding_window(x, "length", {"tap", 4}, 2);
  const Tensor y = einsum({windows, counting("w", "tap:4")}, "length");
  const Tensor slope = gradients({y}, {x})[0].value_or(x);

  for (const char* layout : {"length:all", "tap:all"}) {
    EXPECT_THAT(on_three(y, layout), ElementsAre(14, 26, 38, 50));
    EXPECT_THAT(on_three(slope, layout), ElementsAre(0, 1, 2, 4, 2, 4, 2, 4, 2, 3, 0));
  }
  // x is split 4 + 4 + 3 and the windows 2 + 1 + 1, so each halo follows from the boxes alone.
  using Piece = std::pair<int, Box>;
  EXPECT_THAT(first_exchange(y, "length:all", 0),
              ElementsAre(Piece{0, {{0, 4}}}, Piece{1, {{4, 6}}}));
  EXPECT_THAT(first_exchange(y, "length:all", 1), ElementsAre(Piece{1, {{4, 8}}}));
  EXPECT_THAT(first_exchange(y, "length:all", 2),
              ElementsAre(Piece{1, {{6, 8}}}, Piece{2, {{8, 10}}}));
}

TEST_F(Lowering, ElementwiseChainAndItsReductionAreOneLoopWithoutTemporaries) {
  const Tensor x = placeholder(mesh, "x", "a:8,b:9");
  const Tensor y = reduce_sum(exp(x * 2) + transpose(x, "b,a"), {.reduced_dim = "b"});
  const Program program = lowered({{y.id()}});
  EXPECT_THAT(to_string(program), HasSubstr("loop[multiply exp add sum] (8, 9)"));
  EXPECT_EQ(program.instructions.size(), 2);  // The other is the commit.
  EXPECT_EQ(program.arena_bytes, 0);
}

TEST_F(Lowering, OptimizerUpdatesInPlace) {
  const Tensor w = counting("w", "a:100,b:100");
  Request request;
  for (const Update& update : optimize::AdamWOptimizer(0.1).minimize(reduce_sum(w * w))) {
    request.updates.push_back(
        {graph.data().variable_by_value.at(update.variable.id()), update.value.id()});
  }
  const Program program = lowered(request);
  EXPECT_EQ(std::ranges::count(program.instructions, Extents{100, 100}, &Instruction::extents), 1)
      << to_string(program);
  EXPECT_LT(program.arena_bytes, 1000);
}

TEST_F(Lowering, ArenaDoesNotGrowWithDepth) {
  const Tensor w = counting("w", "a:64,b:64");
  Tensor x = placeholder(mesh, "x", "batch:64,a:64");
  for (int layer = 0; layer < 50; ++layer) x = rename_dimension(tanh(matmul(x, w)), "b", "a");
  EXPECT_EQ(lowered({{x.id()}}).arena_bytes, 2 * 64 * 64 * 4);
}

TEST_F(Lowering, GraphPrintsItsSignatures) {
  const Tensor x = placeholder(mesh, "x", "n:9");
  sliding_window(x, "n", {"w", 3}, 2).named("y");
  EXPECT_THAT(graph.to_string(), HasSubstr("y[n,w] = view(x[2*n+w]) : float32(n:4,w:3)"));
}

}  // namespace
}  // namespace einloom
