// Planning is plain data, so these need no GPU.

#include <gtest/gtest.h>

#include <array>
#include <random>

#include "einloom/backend/cuda/plan/batching.h"
#include "einloom/backend/cuda/plan/product.h"

namespace einloom::cuda {
namespace {

TEST(Hazards, OrderEveryPairOfTasksThatConflict) {
  std::mt19937 random(0);
  Hazards hazards;
  std::vector<std::vector<Hazards::Touch>> tasks;
  std::vector<std::set<int>> awaited;  // Directly or not.
  for (int task = 0; task < 300; ++task) {
    std::vector<Hazards::Touch>& touches = tasks.emplace_back(1 + random() % 3);
    for (Hazards::Touch& touch : touches) {
      const std::uintptr_t begin = random() % 400;
      touch = {begin, begin + 1 + random() % 20, random() % 3 == 0};
    }
    const std::set<int> direct = hazards.add_task(touches);
    std::set<int> all = direct;
    for (const int earlier : direct) all.insert(awaited[earlier].begin(), awaited[earlier].end());
    for (int earlier = 0; earlier < task; ++earlier) {
      bool conflicts = false;
      for (const Hazards::Touch& a : touches) {
        for (const Hazards::Touch& b : tasks[earlier])
          conflicts |= (a.is_written || b.is_written) && a.begin < b.end && b.begin < a.end;
      }
      EXPECT_TRUE(conflicts ? all.contains(earlier) : !direct.contains(earlier));
    }
    awaited.push_back(all);
  }
}

TEST(Batcher, JoinsOnlyLaunchesThatDontDependOnTheBatch) {
  const Kernel kernel{.source = "a", .blocks = 4};
  const auto copy = [](Index from, Index to) {
    return std::vector<Region>{{{0, from}, 8, false}, {{0, to}, 8, true}};
  };
  Batcher batcher;
  EXPECT_EQ(batcher.add(copy(0, 8), &kernel, 0), std::nullopt);
  EXPECT_EQ(batcher.add(copy(16, 24), nullptr, 1), std::nullopt);
  EXPECT_EQ(batcher.add(copy(0, 32), &kernel, 2), 0);
  EXPECT_EQ(batcher.add(copy(24, 40), &kernel, 2), std::nullopt);
  EXPECT_EQ(batcher.add(copy(32, 48), &kernel, 3), 2);
  EXPECT_EQ(batcher.add(copy(48, 56), &kernel, 3), std::nullopt);
}

// The launches for one product of dense operands, each of which has its loops in the order given.
std::vector<Launch> launches_of(DType dtype, const Extents& extents, const Loops& lhs,
                                const Loops& rhs, const Loops& out) {
  const auto dense = [&](const Loops& loops, int slot) {
    return Operand{dtype, dense_strides(extents, loops), {slot}};
  };
  Recipe recipe{Target()};
  plan_product(recipe, extents, dense(lhs, 0), dense(rhs, 1), dense(out, 2),
               accumulator_type(dtype));
  return recipe.launches;
}

TEST(Products, GoToCublasOnTheirStridesInEveryOrder) {
  enum { kB, kI, kJ, kK };
  const Extents extents{3, 256, 320, 384};
  for (int turns = 0; turns < 8; ++turns) {
    const auto order = [&](int operand, int first, int second) {
      return (turns >> operand & 1) == 0 ? Loops{kB, first, second} : Loops{kB, second, first};
    };
    const std::array loops{order(0, kI, kK), order(1, kK, kJ), order(2, kI, kJ)};
    const std::vector<Launch> launches =
        launches_of(DType::BFloat16, extents, loops[0], loops[1], loops[2]);
    ASSERT_EQ(launches.size(), 1);
    const auto& gemm = std::get<Gemm>(launches[0].work);
    const bool is_swapped = launches[0].places[0].slot == 1;
    const int m = is_swapped ? kJ : kI;
    const int n = is_swapped ? kI : kJ;
    EXPECT_EQ((Extents{gemm.batches, gemm.m, gemm.n, gemm.k}), pick(extents, {kB, m, n, kK}));
    const auto expect_strides = [&](const Gemm::Matrix& matrix, int place, int down, int across) {
      if (matrix.is_transposed) std::swap(down, across);
      const Extents strides = dense_strides(extents, loops.at(launches[0].places[place].slot));
      EXPECT_EQ((Extents{matrix.batch_stride, 1, matrix.leading}),
                pick(strides, {kB, down, across}));
    };
    expect_strides(gemm.a, 0, m, kK);
    expect_strides(gemm.b, 1, kK, n);
    expect_strides(gemm.c, 2, m, n);
  }
}

TEST(Products, CopyOnlyTheOperandThatCublasCannotRead) {
  const std::vector<Launch> launches =
      launches_of(DType::BFloat16, {64, 64, 512, 512}, {0, 2, 1}, {2, 3}, {0, 1, 3});
  ASSERT_EQ(launches.size(), 2);
  EXPECT_TRUE(std::holds_alternative<Kernel>(launches[0].work));
  EXPECT_EQ(launches[0].places[0].slot, 0);
  EXPECT_EQ(launches[1].places[2].slot, 2);
}

TEST(Products, WithWindowsAreConvolutions) {
  // Images [8, 20, 23, 16], read by 3×4 taps with a stride of 2 and then a dilation of 2.
  const Extents extents{8, 9, 17, 3, 4, 16, 32};
  const Operand images{DType::Float32, {20 * 23 * 16, 2 * 23 * 16, 16, 23 * 16, 2 * 16, 1, 0}, {0}};
  const Operand filters{DType::Float32, dense_strides(extents, {6, 3, 4, 5}), {1}};
  const Operand responses{DType::Float32, dense_strides(extents, {0, 1, 2, 6}), {2}};
  for (const bool gives_filters : {false, true}) {
    Recipe recipe{Target()};
    plan_product(recipe, extents, gives_filters ? responses : filters, images,
                 gives_filters ? filters : responses, DType::Float32);
    const auto& call = std::get<Convolution>(recipe.launches.back().work);
    EXPECT_EQ(call.gives_filters, gives_filters);
    EXPECT_EQ(call.images, (Extents{8, 16, 19, 23}));
    EXPECT_EQ(call.filters, (Extents{32, 16, 3, 4}));
    EXPECT_EQ(call.responses, (Extents{8, 32, 9, 17}));
    EXPECT_EQ(call.strides, (Extents{2, 1}));
    EXPECT_EQ(call.dilations, (Extents{1, 2}));
  }
}

}  // namespace
}  // namespace einloom::cuda
