#include <gtest/gtest.h>

#include "einloom/ops/creation.h"
#include "einloom/ops/named_einsum.h"
#include "einloom/runtime/auto_layout.h"
#include "einloom/runtime/runtime.h"

namespace einloom {
namespace {

Tensor product(const Shape& left, const Shape& right) {
  const Mesh mesh(Graph(), "mesh");
  return einsum({placeholder(mesh, "x", left, DType::Float32),
                 placeholder(mesh, "y", right, DType::Float32)});
}

TEST(Search, FindsTheLeastMemory) {
  const Tensor z = product("a:10,b:5", "b:5,c:20");
  EXPECT_EQ(to_string(search::layout(z.graph(), "m1:4,m2:2", {z}).layout), "a:m2,c:m1");
  EXPECT_EQ(search::layout_and_mesh_shape(z.graph(), 8, {z}).mesh_shape,
            Shape("mesh_0:4,mesh_1:2"));
}

TEST(Search, AnAutomaticRuntimeSplitsTheLongSum) {
  const Tensor z = product("a:4,b:1000000", "b:1000000,c:4");
  const Runtime runtime(z.graph(), {.layout = "auto", .processor_count = 3});
  const Explanation plan = runtime.compile({z}).explanation();
  EXPECT_EQ(to_string(runtime.layout()), "b:mesh_0");
  ASSERT_EQ(plan.collectives.size(), 1);
  EXPECT_EQ(plan.collectives[0].kind, "all-reduce over mesh_0");
}

}  // namespace
}  // namespace einloom
