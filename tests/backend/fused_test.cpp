#include "einloom/backend/cpu/fused.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <numeric>
#include <random>

#include "backend/cpu/each_instruction_set.h"
#include "einloom/backend/cpu/threads.h"
#include "einloom/backend/reference/fused.h"
#include "einloom/base/error.h"
#include "einloom/prim/random_bits.h"

namespace einloom {
namespace {

using enum ScalarFunction;
using Kind = ScalarStep::Kind;
using Bytes = std::vector<std::byte>;

int add_step(FusedLoop& loop, ScalarStep step) {
  loop.steps.push_back(std::move(step));
  return static_cast<int>(loop.steps.size()) - 1;
}

int add_load(FusedLoop& loop, DType dtype, int input, Extents strides) {
  return add_step(loop, {Kind::Load, dtype, input, std::move(strides)});
}

int add_apply(FusedLoop& loop, ScalarFunction function, DType dtype, int a, int b = -1,
              int c = -1) {
  return add_step(loop, {Kind::Apply, dtype, -1, {}, {}, function, {a, b, c}});
}

void run(const FusedLoop& loop, std::vector<void*> inputs, std::vector<void*> outputs) {
  cpu::FusedPlan(loop).run(inputs, outputs);
}

Scalar element_at(const Bytes& bytes, DType dtype, Index i) {
  return visit_dtype(
      dtype, [&]<class T>(T) { return Scalar(reinterpret_cast<const T*>(bytes.data())[i]); });
}

/// A random program of functions that round exactly, on random layouts.
class RandomCase {
 public:
  explicit RandomCase(unsigned seed) : random_(seed) {
    choose_extents();
    if (seed % 3 == 0) only_dtype_ = seed % 2 == 0 ? DType::Float32 : DType::Float64;
    for (Index i = below(4); i >= 0; --i) add_leaf(any_dtype());
    const Index most_operations = seed % 100 == 0 ? 300 : (only_dtype_ ? 30 : 12);
    for (Index i = below(most_operations); i > 0; --i) add_operation();
    std::vector<bool> reduced;
    for (const Index extent : loop_.extents) reduced.push_back(extent == 0 || below(2) == 0);
    const bool reduces = below(2) == 0;
    for (Index i = below(3); i >= 0; --i) add_output(reduces && below(4) != 0 ? &reduced : nullptr);
  }

  void check() const {
    const std::vector<Bytes> expected = results(
        [&](auto& inputs, auto& outputs) { reference::run_fused_loop(loop_, inputs, outputs); });
    cpu::for_each_instruction_set([&] {
      const std::vector<Bytes> actual =
          results([&](auto& inputs, auto& outputs) { run(loop_, inputs, outputs); });
      for (std::size_t i = 0; i < buffers_.size(); ++i) {
        if (actual[i] != expected[i]) compare(buffers_[i], actual[i], expected[i]);
      }
    });
  }

 private:
  struct Buffer {
    DType dtype;
    Extents strides;
    Index origin = 0;
    Bytes bytes;
    bool writable = false;
  };

  Index below(Index limit) { return static_cast<Index>(random_() % limit); }
  DType any_dtype() { return only_dtype_.value_or(static_cast<DType>(below(15))); }

  void choose_extents() {
    constexpr Index kSizes[] = {1, 2, 3, 5, 10, 16, 17, 33, 64, 70, 129, 200, 1030, 4200};
    const Index most_points = below(6) == 0 ? 60'000 : 6'000;
    for (Index rank = below(5); rank > 0; --rank) {
      const Index size = below(60) == 0 ? 0 : kSizes[below(std::size(kSizes))];
      if (size * std::max<Index>(1, element_count(loop_.extents)) <= most_points) {
        loop_.extents.insert(loop_.extents.begin() + below(std::ssize(loop_.extents) + 1), size);
      }
    }
  }

  int add_buffer(DType dtype, const std::vector<bool>& skipped) {
    std::vector<int> order(skipped.size());
    std::iota(order.rbegin(), order.rend(), 0);
    if (below(4) == 0) std::ranges::shuffle(order, random_);
    Buffer buffer{dtype, Extents(order.size())};
    buffer.writable = std::ranges::count(skipped, true) == 0;
    Index size = 1;
    for (const int axis : order) {
      if (skipped[axis]) continue;
      size += below(10) == 0 ? 1 : 0;
      const Index extent = std::max<Index>(1, loop_.extents[axis]);
      buffer.strides[axis] = below(10) == 0 ? -size : size;
      if (buffer.strides[axis] < 0) buffer.origin += size * (extent - 1);
      size *= extent;
    }
    // A pattern of prime length, so that no misplaced tile goes unnoticed.
    constexpr Index kPattern = 509;
    buffer.bytes.resize(size * size_of(dtype));
    visit_dtype(dtype, [&]<class T>(T) {
      T* data = reinterpret_cast<T*>(buffer.bytes.data());
      for (Index i = 0; i < size; ++i)
        data[i] = i < kPattern ? any_value().as<T>() : data[i - kPattern];
    });
    buffers_.push_back(std::move(buffer));
    return static_cast<int>(buffers_.size()) - 1;
  }

  Scalar any_value() {
    const auto part = [&] { return static_cast<double>(below(801) - 400) / 7; };
    return below(8) == 0 ? Scalar(below(3) - 1) : Scalar(std::complex<double>(part(), part()));
  }

  int add_leaf(DType dtype) {
    if (below(5) == 0) return add_step(loop_, {Kind::Constant, dtype, -1, {}, any_value()});
    std::vector<bool> skipped(loop_.extents.size());
    for (auto&& skip : skipped) skip = below(4) == 0;
    const int buffer = add_buffer(dtype, skipped);
    const Extents& strides = buffers_[buffer].strides;
    if (below(8) != 0) return add_load(loop_, dtype, buffer, strides);
    const int position = add_step(loop_, {Kind::Position, DType::Int64, -1, strides, below(9) - 4});
    return add_apply(loop_, Cast, dtype, position);
  }

  int any_step() {
    return static_cast<int>(below(2) == 0 ? step_count() - 1 : below(step_count()));
  }
  Index step_count() const { return std::ssize(loop_.steps); }
  int step_of(DType dtype) {
    return below(3) == 0 ? add_leaf(dtype) : add_apply(loop_, Cast, dtype, any_step());
  }

  /// A comparison that one or two selections read, as chains take it.
  void add_selection(DType dtype) {
    constexpr ScalarFunction kComparisons[] = {Equal, NotEqual, Less, LessEqual};
    const auto operand = [&] {
      const int step = any_step();
      return below(3) == 0 || loop_.steps[step].dtype != dtype ? add_leaf(dtype) : step;
    };
    const std::array operands{operand(), operand(), operand(), operand()};
    const int mask =
        add_apply(loop_, kComparisons[below(4)], DType::Bool, operands[0], operands[1]);
    for (Index i = below(2); i >= 0; --i) {
      if (below(4) == 0) {
        add_apply(loop_, Cast, dtype, mask);
      } else {
        add_apply(loop_, Where, dtype, mask, operands[below(4)], operands[below(4)]);
      }
    }
  }

  void add_product(DType dtype) {
    const int total = step_of(dtype);
    const std::array factors{add_leaf(dtype), add_leaf(dtype)};
    const int product = add_apply(loop_, Multiply, dtype, factors[0], factors[1]);
    add_apply(loop_, below(2) == 0 ? Add : Subtract, dtype, total, product);
  }

  void add_operation() {
    if (only_dtype_ && below(6) == 0) return add_selection(any_dtype());
    if (only_dtype_ && below(6) == 0) return add_product(any_dtype());
    const int a = any_step();
    const DType dtype = loop_.steps[a].dtype;
    std::vector<ScalarFunction> choices{Add, Add, Multiply, Multiply, Equal, NotEqual, Where};
    const auto allow = [&](bool allowed, std::initializer_list<ScalarFunction> functions) {
      if (allowed) choices.insert(choices.end(), functions);
    };
    allow(!is_complex(dtype), {Maximum, Minimum, Less, LessEqual});
    allow(dtype != DType::Bool, {Subtract, Negative});
    allow(is_integer(dtype) || is_float(dtype), {Abs, Sign, FloorDiv, Mod});
    allow(is_integer(dtype), {Pow});
    allow(is_inexact(dtype), {Divide});
    allow(is_float(dtype), {Sqrt, Rsqrt, Floor, Ceil, Round});
    allow(is_float(dtype) && !is_half(dtype), {Complex});
    allow(is_complex(dtype), {Real, Imag, Conj});
    allow(dtype == DType::Bool, {LogicalNot});
    allow(dtype == DType::UInt64, {Hash, Uniform, Uniform});
    if (dtype == only_dtype_)
      choices = {Add, Subtract, Multiply, Divide, Maximum, Minimum, Negative, Sqrt};
    const ScalarFunction function = choices[below(std::ssize(choices))];
    const auto is_any = [&](auto... functions) { return ((function == functions) || ...); };
    DType result = dtype;
    if (is_any(Equal, NotEqual, Less, LessEqual)) result = DType::Bool;
    if (is_any(Real, Imag)) result = real_type(dtype);
    if (is_any(Complex)) result = promote(dtype, DType::Complex64);
    if (is_any(Uniform)) result = below(2) == 0 ? DType::Float32 : DType::Float64;
    const bool unary =
        is_any(Negative, Abs, Sign, Sqrt, Rsqrt, Floor, Ceil, Round, Real, Imag, Conj, LogicalNot);
    const int b = unary ? -1 : (below(8) == 0 ? a : step_of(dtype));
    if (function == Where) {
      add_apply(loop_, Where, dtype, step_of(DType::Bool), a, b);
    } else {
      const bool swaps = !unary && below(2) == 0;
      add_apply(loop_, function, result, swaps ? b : a, swaps ? a : b);
    }
  }

  void add_output(const std::vector<bool>* reduced) {
    int step = any_step();
    const DType dtype = loop_.steps[step].dtype;
    std::optional<Combiner> combiner;
    int buffer = -1;
    if (reduced != nullptr) {
      combiner = static_cast<Combiner>(is_complex(dtype) ? 0 : below(3));
      if (combiner == Combiner::Sum && is_inexact(dtype)) {  // Small integers sum exactly.
        step = add_apply(loop_, Cast, dtype, add_apply(loop_, Cast, DType::Int8, step));
      }
      buffer = add_buffer(dtype, *reduced);
    } else if (const int other = static_cast<int>(below(std::ssize(buffers_) + 1)) - 1;
               other >= 0 && buffers_[other].writable && buffers_[other].dtype == dtype) {
      buffer = other;
    } else {
      buffer = add_buffer(dtype, std::vector<bool>(loop_.extents.size()));
    }
    buffers_[buffer].writable = false;
    output_buffers_.push_back(buffer);
    loop_.outputs.push_back({step, buffers_[buffer].strides, combiner});
  }

  template <class Run>
  std::vector<Bytes> results(const Run& run_loop) const {
    std::vector<Bytes> memory(buffers_.size());
    std::vector<void*> inputs(buffers_.size());
    for (std::size_t i = 0; i < buffers_.size(); ++i) {
      memory[i] = buffers_[i].bytes;
      inputs[i] = memory[i].data() + buffers_[i].origin * size_of(buffers_[i].dtype);
    }
    std::vector<void*> outputs(output_buffers_.size());
    for (std::size_t i = 0; i < outputs.size(); ++i) outputs[i] = inputs[output_buffers_[i]];
    run_loop(inputs, outputs);
    return memory;
  }

  /// NaNs may differ in their bits, and a reduction's zeros in their signs.
  static void compare(const Buffer& buffer, const Bytes& actual, const Bytes& expected) {
    const DType part = real_type(buffer.dtype);
    ASSERT_TRUE(is_float(part)) << name_of(part);
    for (Index i = 0; i < std::ssize(actual) / size_of(part); ++i) {
      const auto got = element_at(actual, part, i).as<double>();
      const auto wanted = element_at(expected, part, i).as<double>();
      if (!std::isnan(got) || !std::isnan(wanted)) {
        ASSERT_EQ(got, wanted) << name_of(buffer.dtype) << " element " << i;
      }
    }
  }

  std::mt19937_64 random_;
  std::optional<DType> only_dtype_;  ///< For programs of long runs of arithmetic.
  FusedLoop loop_;
  std::vector<Buffer> buffers_;
  std::vector<int> output_buffers_;
};

TEST(FusedLoop, RandomProgramsMatchTheReference) {
  for (unsigned seed = 0; seed < 2000 && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    RandomCase(seed).check();
  }
}

TEST(FusedLoop, OutputsMaySwapWithTheirInputs) {
  constexpr Index kCount = 5000;
  FusedLoop loop{{kCount}};
  const int x = add_load(loop, DType::Int32, 0, {1});
  const int y = add_load(loop, DType::Int32, 1, {1});
  loop.outputs = {
      {add_apply(loop, Add, DType::Int32, y, y), {1}}, {x, {1}}, {x, {0}, Combiner::Sum}};
  std::vector<int> a(kCount, 1);
  std::vector<int> b(kCount, 10);
  int sum = -1;
  run(loop, {a.data(), b.data()}, {a.data(), b.data(), &sum});
  EXPECT_EQ(a, std::vector<int>(kCount, 20));
  EXPECT_EQ(b, std::vector<int>(kCount, 1));
  EXPECT_EQ(sum, kCount);
}

TEST(FusedLoop, LongSumsAreAccurateAndIgnoreTheThreadCount) {
  constexpr Index kCount = 3 << 20;
  std::vector<float> values(kCount);
  for (Index i = 0; i < kCount; ++i) values[i] = 0.1F + static_cast<float>(i % 7) * 1e-3F;
  for (const Index kept : {1, 3, 256, 4096}) {
    for (const bool keeps_rows : {false, true}) {
      FusedLoop loop{{kept, kCount / kept}};
      const Extents strides = keeps_rows ? Extents{kCount / kept, 1} : Extents{1, kept};
      loop.outputs = {{add_load(loop, DType::Float32, 0, strides), {1, 0}, Combiner::Sum}};
      std::vector<float> alone(kept);
      std::vector<float> shared(kept);
      cpu::set_thread_count(1);
      run(loop, {values.data()}, {alone.data()});
      cpu::set_thread_count(5);
      run(loop, {values.data()}, {shared.data()});
      EXPECT_EQ(alone, shared);
      double exact = 0;
      for (Index i = 0; i < kCount / kept; ++i) exact += values[i * strides[1]];
      EXPECT_NEAR(alone[0], exact, exact * 5e-7) << kept << " " << keeps_rows;
    }
  }
  cpu::set_thread_count(cpu::default_thread_count());
}

TEST(FusedLoop, ReducesRowsWithGapsBetweenThem) {
  constexpr Index kPitch = 4500;
  for (const DType dtype : {DType::Float16, DType::BFloat16, DType::Float32, DType::Float64}) {
    Bytes data(40 * kPitch * size_of(dtype));
    visit_dtype(dtype, [&]<class T>(T) {
      for (Index i = 0; i < 40 * kPitch; ++i)
        reinterpret_cast<T*>(data.data())[i] = Scalar(i * i % 11 - 4).as<T>();
    });
    for (const Extents& extents : {Extents{3, 200}, {17, 1031}, {40, 4321}}) {
      for (const Combiner combiner : {Combiner::Sum, Combiner::Max}) {
        for (const Extents& kept : {Extents{0, 0}, {1, 0}, {2, 0}, {0, 1}}) {
          FusedLoop loop{extents};
          loop.outputs = {{add_load(loop, dtype, 0, {kPitch, 1}), kept, combiner}};
          Bytes expected(kPitch * size_of(dtype));
          reference::run_fused_loop(loop, std::vector<void*>{data.data()},
                                    std::vector<void*>{expected.data()});
          cpu::for_each_instruction_set([&] {
            Bytes actual(expected.size());
            run(loop, {data.data()}, {actual.data()});
            EXPECT_EQ(actual, expected)
                << name_of(dtype) << " " << extents[1] << " " << to_string(kept);
          });
        }
      }
    }
  }
}

TEST(FusedLoop, MaximaTellNaNsFromInfinitiesOfBothSigns) {
  constexpr float kInfinity = std::numeric_limits<float>::infinity();
  for (const Index count : {20, 131, 1000}) {
    FusedLoop loop{{2, count}};
    loop.outputs = {{add_load(loop, DType::Float32, 0, {count, 1}), {1, 0}, Combiner::Max}};
    for (Index place = 0; place < count; place += 3) {
      std::vector<float> rows(2 * count, -kInfinity);
      rows[place] = kInfinity;
      rows[count + place] = std::nanf("");
      cpu::for_each_instruction_set([&] {
        float maxima[2];
        run(loop, {rows.data()}, {maxima});
        EXPECT_EQ(maxima[0], kInfinity);
        EXPECT_TRUE(std::isnan(maxima[1]));
      });
    }
  }
}

TEST(FusedLoop, WritesResultsThatOutgrowTheCaches) {
  constexpr Index kCount = (40 << 20) + 3;
  FusedLoop loop{{kCount}};
  const int x = add_load(loop, DType::Int32, 0, {1});
  loop.outputs = {{add_apply(loop, Add, DType::Int32, x, x), {1}}};
  std::vector<int> in(kCount);
  std::iota(in.begin(), in.end(), 0);
  std::vector<int> out(kCount + 2, -1);
  run(loop, {in.data()}, {out.data() + 1});
  EXPECT_EQ(out.front(), -1);
  EXPECT_EQ(out.back(), -1);
  EXPECT_TRUE(
      std::equal(in.begin(), in.end(), out.begin() + 1, [](int a, int b) { return 2 * a == b; }));
  run(loop, {in.data()}, {in.data()});
  EXPECT_TRUE(std::equal(in.begin(), in.end(), out.begin() + 1));
}

TEST(FusedLoop, HalfSumsRoundOnce) {
  FusedLoop loop{{600, 2}};
  loop.outputs = {{add_load(loop, DType::BFloat16, 0, {2, 1}), {0, 1}, Combiner::Sum}};
  std::vector<BFloat16> ones(1200, BFloat16(1));
  BFloat16 sums[2];
  run(loop, {ones.data()}, {sums});
  EXPECT_EQ(static_cast<float>(sums[1]), 600);
}

TEST(FusedLoop, CountsPastThirtyTwoBits) {
  FusedLoop loop{{65537, 65536}};
  loop.outputs = {{add_load(loop, DType::Int64, 0, {0, 0}), {0, 0}, Combiner::Sum}};
  std::int64_t one = 1;
  std::int64_t sum = 0;
  run(loop, {&one}, {&sum});
  EXPECT_EQ(sum, 4295032832);
}

TEST(FusedLoop, RunsInsideTasks) {
  constexpr Index kCount = 300'000;
  FusedLoop loop{{kCount}};
  loop.outputs = {{add_step(loop, {Kind::Position, DType::Int64, -1, {1}, 1}), {0}, Combiner::Sum}};
  const cpu::FusedPlan plan(loop);
  std::vector<std::int64_t> sums(8);
  cpu::parallel_for(8, [&](Index i) { plan.run({}, std::vector<void*>{&sums[i]}); });
  EXPECT_EQ(sums, std::vector<std::int64_t>(8, kCount * (kCount + 1) / 2));
}

TEST(FusedLoop, RefusesAFunctionOfTheWrongType) {
  FusedLoop loop{{4}};
  loop.outputs = {{add_apply(loop, Exp, DType::Int8, add_load(loop, DType::Int8, 0, {1})), {1}}};
  EXPECT_THROW(cpu::FusedPlan{loop}, TypeError);
}

TEST(RandomBits, AreThreefrysPublishedOnes) {
  EXPECT_EQ(threefry(0, 0), 0x99ba4efe'6b200159U);
  EXPECT_EQ(threefry(~0ULL, ~0ULL), 0xbb002be7'1cb996fcU);
  EXPECT_EQ(threefry(0x03707344'13198a2eU, 0x85a308d3'243f6a88U), 0x483df7a0'c4923a9cU);
}

TEST(RandomBits, MapToASymmetricOpenInterval) {
  EXPECT_EQ(uniform_from_bits<float>(0), 0x1p-24F);
  EXPECT_EQ(uniform_from_bits<float>(~0ULL), 1 - 0x1p-24F);
  EXPECT_EQ(uniform_from_bits<float>(1ULL << 63), 0.5F + 0x1p-24F);
  EXPECT_EQ(uniform_from_bits<double>(0), 0x1p-53);
  EXPECT_EQ(uniform_from_bits<double>(~0ULL), 1 - 0x1p-53);
}

}  // namespace
}  // namespace einloom
