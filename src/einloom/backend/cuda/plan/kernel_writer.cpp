#include "einloom/backend/cuda/plan/kernel_writer.h"

#include <algorithm>
#include <bit>
#include <climits>
#include <cstring>

namespace einloom::cuda {
namespace {

// Below this, dividing by arguments costs less than a microsecond, and compiling takes 50 ms.
constexpr double kPointsWorthLiterals = 1 << 18;
// It leaves room for the sums of a few offsets, and for indices just past the end.
constexpr double kLargestNarrowReach = 1 << 29;

}  // namespace

KernelWriter::KernelWriter(std::string name, std::string_view header, double points)
    : name_(std::move(name)),
      header_(header),
      has_literals_(points >= kPointsWorthLiterals),
      shares_arguments_(points > kTinyKernel) {}

void KernelWriter::open_unrolled(std::string_view variable, Index count) {
  line("#pragma unroll\nfor (int {0} = 0; {0} < {1}; ++{0}) {{", variable, count);
}

std::string KernelWriter::wide(Index value) {
  if (has_literals_ || (shares_arguments_ && (value == 0 || value == 1)))
    return fmt::format("{}LL", value);
  // Equal numbers that share an argument share their divisions, but make the text depend on chance.
  const auto known = shares_arguments_ ? std::ranges::find(numbers_, value) : numbers_.end();
  const auto index = known - numbers_.begin();
  if (known == numbers_.end()) numbers_.push_back(value);
  return fmt::format("numbers[{}]", index);
}

std::string KernelWriter::count(Index value) {
  cover({value}, {1});
  return fmt::format("Count({})", wide(value));
}

std::string KernelWriter::signed_offset(Index value) {
  cover({2}, {value});
  return fmt::format("Offset({})", wide(value));
}

std::string KernelWriter::pointer(const Place& place, std::string_view type) {
  if (std::ranges::count(places_, place) == 0) places_.push_back(place);
  return fmt::format("(({}*)pointers[{}])", type,
                     std::ranges::find(places_, place) - places_.begin());
}

void KernelWriter::cover(const Extents& extents, const Extents& strides) {
  double reach = 0;
  for (std::size_t loop = 0; loop < extents.size(); ++loop) {
    reach += static_cast<double>(extents[loop] - 1) * std::abs(static_cast<double>(strides[loop]));
  }
  reach_ = std::max(reach_, reach);
}

std::string KernelWriter::offset(std::string_view index, const Extents& extents,
                                 const Extents& strides, const Loops& loops) {
  cover(extents, strides);
  const Index total = count_of(extents, loops);
  std::string sum;
  Index divisor = 1;
  for (std::size_t i = loops.size(); i > 0;) {
    const Index stride = strides[loops[i - 1]];
    Index extent = extents[loops[--i]];
    for (; i > 0 && strides[loops[i - 1]] == stride * extent; --i) extent *= extents[loops[i - 1]];
    if (stride != 0 && extent > 1) {
      std::string coordinate = fmt::format("Count({})", index);
      if (divisor > 1) coordinate += " / " + count(divisor);
      if (divisor * extent < total) coordinate += " % " + count(extent);
      sum += fmt::format("{}Offset({}) * {}", sum.empty() ? "" : " + ", coordinate,
                         signed_offset(stride));
    }
    divisor *= extent;
  }
  return sum.empty() ? "0" : "(" + sum + ")";
}

std::string KernelWriter::accessor(const Operand& operand, const Extents& extents,
                                   const std::vector<Loops>& groups) {
  std::string parameters;
  std::string sum;
  for (std::size_t i = 0; i < groups.size(); ++i) {
    const std::string index = fmt::format("i{}", i);
    parameters += (i == 0 ? "Count " : ", Count ") + index;
    sum += (i == 0 ? "" : " + ") + offset(index, extents, operand.strides, groups[i]);
  }
  return fmt::format("({}) -> {}& {{ return {}[{}]; }}", parameters, name_of(operand.dtype),
                     pointer(operand), sum);
}

void KernelWriter::launch(Recipe& recipe, Index blocks, int threads, int shared_bytes,
                          int least_blocks) {
  if (blocks > INT_MAX)
    fail("the GPU's kernel {} would need {} blocks, which is too many", name_, blocks);
  const bool is_narrow = reach_ <= kLargestNarrowReach;
  if (numbers_.empty()) numbers_.push_back(0);
  std::string source = fmt::format(
      "#include \"{}\"\nnamespace einloom {{\nusing Offset = int{};\nusing Count = uint{};\n"
      "struct Call {{\nchar* pointers[{}];\nint64 numbers[{}];\n{}void run() const {{\n{}}}\n}};\n"
      "struct Calls {{ Call of[kInstances]; }};\nextern \"C\" __global__ void "
      "__launch_bounds__({}{})\n"
      "einloom_{}(const __grid_constant__ Calls calls) {{\nawait_earlier_kernels();\n"
      "calls.of[kInstances == 1 ? 0 : blockIdx.y].run();\n}}\n}}\n",
      header_, is_narrow ? 32 : 64, is_narrow ? 32 : 64, places_.size(), numbers_.size(), members_,
      body_, threads, least_blocks > 1 ? fmt::format(", {}", least_blocks) : "", name_);
  recipe.launches.push_back(
      {Kernel{"einloom_" + name_, std::move(source), blocks, threads, shared_bytes, numbers_},
       places_});
}

void KernelWriter::launch_for_each(Recipe& recipe, Index points) {
  constexpr int kThreads = 256;
  body_ = fmt::format(
      "const Count point = Count(blockIdx.x) * {} + threadIdx.x;\nif (point >= {}) return;\n{}",
      kThreads, count(points), body_);
  launch(recipe, divide_up(points, kThreads), kThreads);
}

std::string literal(const Scalar& value, DType dtype) {
  if (is_complex(dtype)) {
    const auto number = value.as<std::complex<double>>();
    return fmt::format("{}({}, {})", name_of(dtype), literal(number.real(), real_type(dtype)),
                       literal(number.imag(), real_type(dtype)));
  }
  std::uint64_t bits = 0;
  visit_dtype(dtype, [&]<class T>(T) {
    const T element = value.as<T>();
    std::memcpy(&bits, &element, std::min(sizeof element, sizeof bits));
  });
  return fmt::format("std::bit_cast<{}>(uint{}({:#x}ULL))", name_of(dtype), 8 * size_of(dtype),
                     bits);
}

}  // namespace einloom::cuda
