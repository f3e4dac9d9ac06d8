#include "einloom/backend/cpu/contraction.h"

#include <fmt/core.h>
#include <gtest/gtest.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <numeric>
#include <random>
#include <thread>

#include "backend/cpu/each_instruction_set.h"
#include "einloom/backend/cpu/contract/grid.h"
#include "einloom/backend/cpu/threads.h"
#include "einloom/base/element.h"
#include "einloom/base/error.h"

namespace einloom::cpu {
namespace {

using enum DType;
using Complex = std::complex<double>;
using Random = std::mt19937_64;
using Stride = Index ContractionLoop::*;

Index draw(Random& random, Index low, Index high) { return low + random() % (high - low + 1); }

// The memory that a tensor's loops span, with one end against a page that faults when touched.
class Tensor {
 public:
  Tensor(const Contraction& spec, Stride stride, DType type, Random& random) : type_(type) {
    Index lowest = 0;
    for (const ContractionLoop& loop : spec.loops) {
      const Index reach = loop.*stride * std::max<Index>(loop.extent - 1, 0);
      lowest += std::min<Index>(reach, 0);
      size_ += std::abs(reach);
    }
    const Index page = sysconf(_SC_PAGESIZE);
    const Index usable = round_up(bytes(), page);
    mapped_ = usable + 2 * page;
    mapping_ = static_cast<char*>(mmap(nullptr, mapped_, 0, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
    mprotect(mapping_ + page, usable, PROT_READ | PROT_WRITE);
    first_ = mapping_ + page + draw(random, 0, 1) * (usable - bytes());
    origin_ = first_ - lowest * size_of(type);
    // Small whole numbers, whose sums are exact in any order. Narrow integers use all their bits.
    const Index largest = is_integer(type) && spec.accumulator <= UInt64 ? 200 : 3;
    const Index smallest = kind_of(type) == DTypeKind::Unsigned ? 0 : -largest;
    visit_dtype(type, [&]<class T>(T) {
      T* values = reinterpret_cast<T*>(first_);
      for (Index i = 0; i < size_; ++i) {
        values[i] = convert_element<T>(type == Bool ? draw(random, 0, 7) / 7
                                                    : draw(random, smallest, largest));
        if constexpr (ComplexElement<T>) values[i].imag(draw(random, smallest, largest));
      }
    });
  }
  Tensor(const Tensor&) = delete;
  ~Tensor() { munmap(mapping_, mapped_); }

  std::byte* data() const { return reinterpret_cast<std::byte*>(origin_); }
  std::string contents() const { return {first_, static_cast<std::size_t>(bytes())}; }
  void restore(const std::string& contents) { std::memcpy(first_, contents.data(), bytes()); }

  template <class T>
  T get(Index offset) const {
    return visit_dtype(type_, [&]<class U>(U) {
      return convert_element<T>(reinterpret_cast<const U*>(origin_)[offset]);
    });
  }
  template <class T>
  void set(Index offset, T value) {
    visit_dtype(type_, [&]<class U>(U) {
      reinterpret_cast<U*>(origin_)[offset] = convert_element<U>(value);
    });
  }

 private:
  Index bytes() const { return size_ * size_of(type_); }

  DType type_;
  Index size_ = 1;
  Index mapped_;
  char* mapping_;
  char* first_;
  char* origin_;
};

std::vector<ContractionLoop> points_of(const Contraction& spec, bool summed) {
  std::vector<ContractionLoop> points(1);
  for (const ContractionLoop& loop : spec.loops) {
    if ((loop.out == 0) != summed) continue;
    std::vector<ContractionLoop> more;
    for (Index i = 0; i < loop.extent; ++i) {
      for (const ContractionLoop& at : points) {
        more.push_back({0, at.lhs + i * loop.lhs, at.rhs + i * loop.rhs, at.out + i * loop.out});
      }
    }
    points = std::move(more);
  }
  return points;
}

void evaluate_naively(const Contraction& spec, const Tensor& lhs, const Tensor& rhs, Tensor& out) {
  const std::vector<ContractionLoop> terms = points_of(spec, true);
  visit_dtype(spec.accumulator, [&]<class T>(T) {
    if constexpr (!HalfElement<T>) {
      using Wide = std::conditional_t<std::is_integral_v<T>, std::uint64_t, T>;
      for (const ContractionLoop& at : points_of(spec, false)) {
        Wide sum{};
        for (const ContractionLoop& term : terms) {
          const T factor = spec.rhs ? rhs.get<T>(at.rhs + term.rhs) : T(1);
          sum += static_cast<Wide>(lhs.get<T>(at.lhs + term.lhs)) * static_cast<Wide>(factor);
        }
        out.set(at.out, convert_element<T>(sum));
      }
    }
  });
}

// Any order in memory; sometimes with gaps, backwards, or along a diagonal.
void draw_strides(Random& random, std::vector<ContractionLoop>& loops, Stride stride) {
  if (draw(random, 0, 2) > 0) std::shuffle(loops.begin(), loops.end(), random);
  const bool is_plain = draw(random, 0, 2) > 0;
  Index size = 1;
  for (ContractionLoop& loop : loops) {
    if (loop.*stride == 0) continue;
    if (!is_plain && draw(random, 0, 3) == 0) size += draw(random, 1, 3);
    loop.*stride = !is_plain && draw(random, 0, 3) == 0 ? -size : size;
    size *= std::max<Index>(loop.extent, 1);
  }
}

Contraction draw_contraction(Random& random, Index most_points) {
  const auto any_type = [&] { return static_cast<DType>(draw(random, 0, kDTypes.size() - 1)); };
  constexpr DType kCommon[] = {Float32, Float32, Float64, Complex64, BFloat16, Float16, Int8};
  const DType type = draw(random, 0, 2) > 0 ? kCommon[draw(random, 0, 6)] : any_type();
  Contraction spec{{}, type, type, accumulator_type(type), type};
  if (type == Int8 && draw(random, 0, 1) == 0) spec.accumulator = spec.out = Int32;
  if (draw(random, 0, 4) == 0) {
    spec = {{}, type, any_type(), accumulator_type(any_type()), any_type()};
  }
  if (draw(random, 0, 3) == 0) spec.rhs.reset();
  for (Index count = draw(random, 0, 6); count > 0; --count) {
    const Index longest = std::min<Index>(most_points, draw(random, 0, 1) == 0 ? 6 : 70);
    const Index extent = draw(random, 0, 99) == 0 ? 0 : draw(random, 1, longest);
    most_points /= std::max<Index>(extent, 1);
    constexpr Index kOwners[] = {3, 3, 3, 5, 5, 5, 6, 6, 6, 7, 7, 0, 1, 2, 4};
    const Index owners = kOwners[draw(random, 0, 14)];
    spec.loops.push_back({extent, owners & 1, spec.rhs ? owners >> 1 & 1 : 0, owners >> 2});
  }
  for (const Stride stride :
       {&ContractionLoop::lhs, &ContractionLoop::rhs, &ContractionLoop::out}) {
    draw_strides(random, spec.loops, stride);
  }
  return spec;
}

// Random operands for a contraction, and all the bytes of out as they should be afterwards.
struct Trial {
  Trial(const Contraction& spec, Random& random)
      : spec(spec),
        lhs(spec, &ContractionLoop::lhs, spec.lhs, random),
        rhs(spec, &ContractionLoop::rhs, spec.rhs.value_or(Bool), random),
        out(spec, &ContractionLoop::out, spec.out, random),
        before(out.contents()) {
    evaluate_naively(spec, lhs, rhs, out);
    after = out.contents();
  }

  template <class Plan>
  testing::AssertionResult passes(const Plan& plan) {
    out.restore(before);
    plan.run(lhs.data(), rhs.data(), out.data());
    if (out.contents() == after) return testing::AssertionSuccess();
    auto failure = testing::AssertionFailure();
    failure << fmt::format("{} by {} in {} to {}:", name_of(spec.lhs),
                           spec.rhs ? name_of(*spec.rhs) : "nothing", name_of(spec.accumulator),
                           name_of(spec.out));
    for (const auto& [extent, l, r, o] : spec.loops) {
      failure << fmt::format(" {{{}, {}, {}, {}}}", extent, l, r, o);
    }
    return failure;
  }

  Contraction spec;
  Tensor lhs;
  Tensor rhs;
  Tensor out;
  std::string before;
  std::string after;
};

TEST(Contraction, AgreesWithANaiveEvaluator) {
  Random random(1 + testing::UnitTest::GetInstance()->random_seed() * GTEST_FLAG_GET(shuffle));
  for (int i = 0; i < 1500; ++i) {
    Trial trial(draw_contraction(random, i % 50 == 0 ? 300'000 : 5'000), random);
    for_each_instruction_set([&] { EXPECT_TRUE(trial.passes(ContractionPlan(trial.spec))); });
  }
}

TEST(Contraction, StreamsAFewVectorsAndSharesDepthwiseFilters) {
  Random random(3);
  for (const DType type : {Float32, BFloat16, Float16}) {
    for (const std::vector<ContractionLoop>& loops : std::vector<std::vector<ContractionLoop>>{
             {{301, 1, 283, 0}, {283, 0, 1, 1}},
             {{2, 901, 0, 659}, {901, 1, 659, 0}, {659, 0, 1, 1}},
             {{7, 901, 0, 659}, {901, 1, 1, 0}, {659, 0, 901, 1}},
             {{23, 37, 0, 37}, {3, 37, 37, 0}, {37, 1, 1, 1}},
             {{9, 0, 37, 37}, {200, 37, 37, 0}, {37, 1, 1, 1}}}) {
      Trial trial({loops, type, type, Float32, type}, random);
      for_each_instruction_set([&] { EXPECT_TRUE(trial.passes(ContractionPlan(trial.spec))); });
    }
  }
}

// Small problems get few of the schedules that large ones do, so force each, with random boxes.
TEST(Contraction, EveryStrategyIsRightWithAnyBoxes) {
  using namespace contract;
  Random random(2 + testing::UnitTest::GetInstance()->random_seed() * GTEST_FLAG_GET(shuffle));
  for (int i = 0; i < 500; ++i) {
    const Contraction spec = draw_contraction(random, 20'000);
    Problem problem{{}, {spec.lhs, spec.rhs.value_or(spec.lhs), spec.out}, spec.accumulator};
    for (const auto& [extent, l, r, o] : spec.loops) problem.loops.push_back({extent, {l, r, o}});
    problem.is_copy = !spec.rhs;
    if (std::ranges::any_of(problem.loops, [&](const Loop& loop) {
          return loop.extent == 0 || (problem.is_copy && loop.is_summed());
        })) {
      continue;
    }
    merge_loops(problem.loops);
    Trial trial(spec, random);
    for_each_instruction_set([&] {
      for (Schedule& schedule : strategies(problem)) {
        Index summed_boxes = 1;
        for (Axis& axis : schedule.axes) {
          if (draw(random, 0, 1) == 0) axis.box = draw(random, 1, axis.extent);
          summed_boxes *= axis.is_summed() ? axis.box_count() : 1;
        }
        schedule.pacing.parts = draw(random, 1, std::min<Index>(summed_boxes, 3));
        schedule.pacing.is_parallel = draw(random, 0, 1) == 0;
        for (float& share : schedule.pacing.lookahead) share = draw(random, 0, 2) / 2.0F;
        EXPECT_TRUE(trial.passes(*make_grid(schedule, Machine::current())))
            << "method " << static_cast<int>(schedule.method) << ", parts "
            << schedule.pacing.parts;
      }
    });
  }
}

template <class Out, class In>
std::vector<Out> contracted(const std::vector<ContractionLoop>& loops, const std::vector<In>& lhs,
                            const std::vector<In>& rhs, Index size = 1) {
  Contraction spec{loops, dtype_of<In>(), {}, accumulator_type(dtype_of<Out>()), dtype_of<Out>()};
  if (!rhs.empty()) spec.rhs = spec.lhs;
  std::vector<Out> out(size);
  ContractionPlan(spec).run(lhs.data(), rhs.data(), out.data());
  return out;
}

TEST(Contraction, HalvesAreRoundedOnce) {
  const std::vector ones(1200, einloom::BFloat16(1.0F));
  const auto out =
      contracted<einloom::BFloat16>({{2, 600, 0, 2}, {600, 1, 2, 0}, {2, 0, 1, 1}}, ones, ones, 4);
  for (const auto value : out) EXPECT_EQ(static_cast<float>(value), 600);
}

TEST(Contraction, IntegersWrapInTheAccumulator) {
  const std::vector<std::int8_t> values(3, 100);
  EXPECT_EQ(contracted<std::int8_t>({{3, 1, 1, 0}}, values, values)[0], 48);
  EXPECT_EQ(contracted<std::int32_t>({{3, 1, 1, 0}}, values, values)[0], 30000);
}

TEST(Contraction, CountsPast32Bits) {
  const std::vector<std::int64_t> one{1};
  const std::vector<ContractionLoop> loops{{65537, 0, 0, 0}, {65536, 0, 0, 0}};
  EXPECT_EQ(contracted<std::int64_t>(loops, one, {})[0], 4295032832);
  EXPECT_EQ(contracted<std::int64_t>(loops, one, one)[0], 4295032832);
  const Index huge = Index{1} << 40;
  EXPECT_THROW(contracted<std::int64_t>({{huge, 0, 0, 0}, {huge, 0, 0, 0}}, one, one), ValueError);
}

// Overlapping windows make 2^26 terms from little memory. Added in turn, they would stop at 2^21.
TEST(Contraction, LongSumsAreBlockedAlongEveryAxis) {
  const std::vector<float> tenths(40'000, 0.1F);
  const std::vector<float> ones(40'000, 1.0F);
  const double expected = 0.1 * (1 << 26);
  for (const Index columns : {1, 3, 20}) {
    for (const Index stride : {1, 2}) {
      const std::vector<ContractionLoop> loops{
          {8192, stride, 1, 0}, {8192, 2, 3, 0}, {columns, 1, 0, 1}};
      EXPECT_NEAR(contracted<float>(loops, tenths, ones, columns).back(), expected,
                  expected * 2e-5);
    }
  }
}

TEST(Contraction, InfinitiesReachOnlyTheirOwnSums) {
  for_each_instruction_set([] {
    for (const Index size : {3, 17, 37}) {
      std::vector<float> matrix(size * size, 1);
      matrix[size + size - 2] = INFINITY;
      std::vector<float> vector(size, 1);
      const auto out =
          contracted<float>({{size, size, 0, 1}, {size, 1, 1, 0}}, matrix, vector, size);
      for (Index i = 0; i < size; ++i) EXPECT_EQ(out[i], i == 1 ? INFINITY : size);
      vector[size - 2] = 0;
      EXPECT_TRUE(std::isnan(
          contracted<float>({{size, size, 0, 1}, {size, 1, 1, 0}}, matrix, vector, size)[1]));
    }
    const std::vector<Complex> values{{INFINITY, 1}, {2, 3}};
    EXPECT_EQ(contracted<Complex>({{2, 1, 0, 0}}, values, {})[0], Complex(INFINITY, 4));
  });
}

// Σ_x lhs[i + x] · Σ_y rhs[y], where the sums over x are too many to hold at once.
TEST(Contraction, LargeOperandsAreSummedInSlices) {
  const Index size = 1'100'003;
  std::vector<double> values(size + 1);
  std::iota(values.begin(), values.end(), 0);
  const auto out =
      contracted<double>({{size, 1, 0, 1}, {2, 1, 0, 0}, {3, 0, 1, 0}}, values, values, size);
  for (Index i = 0; i < size; ++i) {
    if (out[i] != (2 * i + 1) * 3) FAIL() << i;
  }
}

TEST(Contraction, OnePlanGivesTheSameBitsOnAnyThread) {
  Random random(3);
  std::vector<float> values(600'000);
  for (float& value : values) value = std::uniform_real_distribution<float>(-1, 1)(random);
  const ContractionPlan plan({{{30, 20'000, 0, 30}, {30, 0, 20'000, 1}, {20'000, 1, 1, 0}},
                              Float32,
                              Float32,
                              Float32,
                              Float32});
  const auto compute = [&] {
    std::vector<float> out(900);
    plan.run(values.data(), values.data(), out.data());
    return out;
  };
  std::vector<std::vector<float>> results(3);
  {
    std::vector<std::jthread> callers;
    callers.reserve(results.size());
    for (auto& result : results) callers.emplace_back([&] { result = compute(); });
  }
  parallel_for(3, [&](Index i) { EXPECT_EQ(compute(), results[i]); });
}

}  // namespace
}  // namespace einloom::cpu
