// Drives every family of CPU kernels through a runtime, chiefly for the sanitizers' sake: the sizes
// are odd, and large enough to be shared among threads. The reference back end is the oracle.

#include <fmt/core.h>
#include <gtest/gtest.h>

#include <cmath>

#include "backend/cpu/each_instruction_set.h"
#include "einloom/backend/cpu/threads.h"
#include "einloom/base/error.h"
#include "einloom/nn/attention.h"
#include "einloom/ops/convolution.h"
#include "einloom/ops/creation.h"
#include "einloom/ops/elementwise.h"
#include "einloom/ops/fourier.h"
#include "einloom/ops/indexing.h"
#include "einloom/ops/loops.h"
#include "einloom/ops/named_einsum.h"
#include "einloom/ops/random.h"
#include "einloom/ops/reductions.h"
#include "einloom/ops/reshape.h"
#include "einloom/ops/selection.h"
#include "einloom/ops/sequence.h"
#include "einloom/runtime/runtime.h"
#include "einloom/transform/gradients.h"

namespace einloom {
namespace {

class Kernels : public testing::Test {
 protected:
  void SetUp() override { cpu::set_thread_count(3); }
  void TearDown() override { cpu::set_thread_count(cpu::default_thread_count()); }

  Tensor input(const Shape& shape) {
    return inputs.emplace_back(random_uniform(mesh, shape, {-1, 1}));
  }

  /// Compares `y` and its gradients, unsplit and under `layout`.
  void check(const Tensor& y, const char* layout) const {
    Tensors outputs{y};
    for (const auto& slope : gradients({sin(y)}, inputs)) outputs.push_back(slope.value());
    const auto expected = Runtime(mesh.graph(), {.device = "reference"}).run(outputs);
    const auto compare = [&](const RuntimeOptions& options) {
      const auto actual = Runtime(mesh.graph(), options).run(outputs);
      for (std::size_t i = 0; i < outputs.size(); ++i) {
        EXPECT_LT(relative_error(actual[i], expected[i]), 1e-4) << "output " << i;
      }
    };
    cpu::for_each_instruction_set([&] { compare({}); });
    compare({"all:3", layout});
  }

  static double relative_error(const Array& actual, const Array& expected) {
    const float* const left = actual.data<float>();
    const float* const right = expected.data<float>();
    double error = 0;
    double norm = 0;
    for (Index i = 0, count = expected.size(); i < count; ++i) {
      error += (left[i] - right[i]) * (left[i] - right[i]);
      norm += right[i] * right[i];
    }
    return std::sqrt(error / norm);
  }

  const Mesh mesh{Graph(), "mesh"};
  Tensors inputs;
};

TEST_F(Kernels, Attention) {
  const Tensor q = input("heads:4,length:67,key:19");
  const Tensor k = input("heads:4,memory_length:71,key:19");
  const Tensor v = input("heads:4,memory_length:71,value:21");
  const Tensor bias = input("length:67,memory_length:71");
  check(layers::attention(q, k, v, {.bias = bias, .causal = true, .dropout_rate = 0.1}),
        "heads:all");
}

TEST_F(Kernels, Rows) {
  const Tensor ids = random_uniform(mesh, "row:701", {-1, 40, DType::Int32});
  const Tensor rows = gather(input("vocab:37,column:101"), ids, "vocab");
  const Tensor best = top_k(input("row:701,column:101"), "column", {"best", 5}).first;
  check(cumsum(softmax(rows, "column"), "column") + reduce_sum(best, {"row"}), "column:all");
}

TEST_F(Kernels, KeepInfinitiesAndNaNs) {
  for (const DType dtype : {DType::Float16, DType::BFloat16, DType::Float32, DType::Float64}) {
    for (const double special : {-HUGE_VAL, std::nan("")}) {
      const Tensor line = where(equal(range(mesh, {"b", 700}), 40), special, ones(mesh, {}, dtype));
      const Tensor x = get_variable(mesh, fmt::format("{}{}", name_of(dtype), special),
                                    "a:300,b:700", {.dtype = dtype, .initializer = [&](auto&&...) {
                                                      return broadcast(line, "a:300,b:700");
                                                    }});
      const Tensor column = ones(mesh, "a:300", dtype);
      const Tensors outputs{reduce_sum(x),
                            reduce_min(x),
                            reduce_min(cumsum(x, "b")),
                            reduce_min(einsum({x, column}, "b")),
                            reduce_min(einsum({x, ones_like(line)}, "a")),
                            reduce_min(scatter_add(x, to_int32(column), {"c", 2}))};
      cpu::for_each_instruction_set([&] {
        for (const Tensor& output : outputs) {
          const double found = *evaluate(cast(output, DType::Float64)).data<double>();
          EXPECT_TRUE(std::isnan(special) ? std::isnan(found) : found == special)
              << name_of(dtype) << " " << found;
        }
      });
    }
  }
}

TEST_F(Kernels, Fourier) {
  try {
    check(irfft(rfft(input("batch:37,x:21,y:46"), "x,y") * 0.5, "x,y"), "x:all");
  } catch (const ValueError& error) {
    if (std::string_view(error.what()).find("without FFTW") == std::string_view::npos) throw;
    GTEST_SKIP() << error.what();
  }
}

TEST_F(Kernels, Convolution) {
  const Tensor x = input("batch:2,y:17,x:19,in:5");
  check(avg_pool(conv(x, input("ty:3,tx:3,in:5,out:17")), {2, 2}), "y:all");
}

TEST_F(Kernels, Loops) {
  const Tensor weights = input("state:33,wide:65") * 0.1;
  const auto step = [&](const Tensors& carry, const Tensors& entries) -> ScanResult {
    const Tensor wide = tanh(einsum({carry[0] + entries[0], weights}, "batch,wide"));
    const Tensor next = einsum({wide, weights}, "batch,state");
    return {{next}, {next}};
  };
  const Tensor first = input("batch:131,state:33");
  check(scan(step, {first}, {input("time:3,batch:131,state:33")}, "time").ys[0], "wide:all");
}

}  // namespace
}  // namespace einloom
