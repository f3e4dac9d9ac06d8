// What only C++ can reach. tests/python has the tables of cases and the property tests.

#include <gtest/gtest.h>

#include "einloom/einloom.h"
#include "einloom/runtime/array_copy.h"

namespace einloom {
namespace {

using Values = std::vector<float>;

Array matrix() { return Array::from<float>({1, 2, 3, 4}, {2, 2}); }

TEST(ArrayEinsum, ContractsArrays) {
  const Array m = matrix();
  const Values square{7, 10, 15, 22};
  EXPECT_EQ(einsum("ij,jk->ik", {m, m}, {.memory_limit = 1 << 20}).to_vector<float>(), square);
  EXPECT_EQ(dot_general(m, m, {.lhs_contracting = {1}, .rhs_contracting = {0}}).to_vector<float>(),
            square);
  EXPECT_EQ(einsum_path("ij,jk,kl", {m, m, m}).schedule().flops, 32);
  einsum("ij,jk", {m, m}, {.out = m});
  EXPECT_EQ(m.to_vector<float>(), square);
  EXPECT_THROW(einsum("", std::vector<Array>{}), ValueError);
  EXPECT_THROW(einsum("ij", {m}, {.memory_limit = -1}), ValueError);
}

TEST(TensorEinsum, HasTheSameSpelling) {
  const Graph graph;
  const Tensor m = import_array(Mesh(graph, "mesh"), matrix(), "a:2,b:2");
  const Tensor dot = dot_general(m, m, {.lhs_contracting = {1}, .rhs_contracting = {0}});
  for (const Array& square : Runtime(graph).run({einsum("ij,jk->ik", {m, m}), dot})) {
    EXPECT_EQ(square.to_vector<float>(), (Values{7, 10, 15, 22}));
  }
}

TEST(ArrayEinsum, IntermediatesFollowTheirReader) {
  // Labels: batch 0, rows 1, two summed labels 2 and 3, columns 4, and 5 between the first two.
  const Network network{.sizes = {2, 3, 4, 5, 6, 7},
                        .operands = {{2, 1, 5}, {5, 3, 0}, {0, 3, 2, 4}},
                        .output = {0, 1, 4}};
  const auto steps = order_contractions(network, {.path = Path{{0, 1}, {0, 1}}});
  EXPECT_EQ(steps[0].result, (Labels{0, 1, 3, 2}));
  EXPECT_EQ(steps[1].result, network.output);
}

TEST(ArrayCopy, ConvertsFillsAndSurvivesOverlap) {
  const Array m = matrix();
  const Array transposed(m.dtype(), {2, 2}, {1, 2}, m.raw_data());
  const Array converted = astype(transposed, DType::Int8);
  EXPECT_EQ(converted.dtype(), DType::Int8);
  EXPECT_TRUE(converted.is_contiguous());
  EXPECT_EQ(converted.to_vector<float>(), (Values{1, 3, 2, 4}));

  copy_into(m, transposed);
  EXPECT_EQ(m.to_vector<float>(), (Values{1, 3, 2, 4}));
  copy_into(m.slice(1, 1, 1), Array::from<int>({9}, {}));
  EXPECT_EQ(m.to_vector<float>(), (Values{1, 9, 2, 9}));
  EXPECT_THROW(copy_into(m, m.slice(0, 0, 1)), ValueError);
}

}  // namespace
}  // namespace einloom
