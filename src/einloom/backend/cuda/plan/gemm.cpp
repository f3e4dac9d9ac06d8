#include <algorithm>
#include <climits>

#include "einloom/backend/cuda/plan/loop.h"
#include "einloom/backend/cuda/plan/product.h"

namespace einloom::cuda {
namespace {

// A copy of a window repeats elements. Beyond this it could exhaust the memory.
constexpr double kLargestCopyBytes = 4.0 * (1 << 30);

// An operand as a batch of matrices, whose rows and columns are the loops `first` and `second`.
struct Side {
  Operand given;
  DType dtype;  // What cuBLASLt reads or writes.
  Loops batch;
  Loops first;
  Loops second;
  bool must_run_along_first = false;

  // Matrix units take only aligned lines.
  Index step() const { return size_of(dtype) < 4 ? 16 / size_of(dtype) : 1; }

  std::optional<Gemm::Matrix> as_matrix(const Extents& extents, const Operand& operand) const {
    const auto apart = joint_stride(extents, operand.strides, batch);
    const auto down = joint_stride(extents, operand.strides, first);
    const auto across = joint_stride(extents, operand.strides, second);
    if (operand.dtype != dtype || !apart || !down || !across) return std::nullopt;
    const bool is_transposed = *down != 1;
    if (is_transposed && (*across != 1 || must_run_along_first)) return std::nullopt;
    const Index leading = is_transposed ? *down : *across;
    const bool is_aligned = leading % step() == 0 && *apart % step() == 0 &&
                            operand.place.alignment() % (step() * size_of(dtype)) == 0;
    if (leading < count_of(extents, is_transposed ? second : first) || leading > INT_MAX ||
        !is_aligned)
      return std::nullopt;
    return Gemm::Matrix{dtype, is_transposed, leading, *apart};
  }

  // The operand itself if that will do. A copy keeps its innermost loop on the inside.
  Operand usable(Recipe& recipe, Extents extents) const {
    if (as_matrix(extents, given)) return given;
    const bool runs_along_first =
        must_run_along_first ||
        std::ranges::count(second, moving_loops(extents, given.strides).back()) == 0;
    const Loops& inner = runs_along_first ? first : second;
    Loops outer =
        joined({batch, runs_along_first ? second : first, {static_cast<int>(extents.size())}});
    Extents strides = dense_strides(extents, inner);
    extents.push_back(round_up(count_of(extents, inner), std::max<Index>(step(), 4)));
    const Operand lines = recipe.scratch(dtype, extents, outer);
    outer.pop_back();
    for (const int loop : outer) strides[loop] = lines.strides[loop];
    return {dtype, strides, lines.place};
  }
};

struct Arrangement {
  Side a;  // Summed by rows.
  Side b;  // Summed by columns.
  Side c;  // Rows by columns.
};

// What cuBLASLt multiplies, and what it writes.
std::optional<std::pair<DType, DType>> gemm_types(const Product& product) {
  const DType input = product.lhs.dtype;
  const DType sum = product.accumulator;
  if (input == product.rhs.dtype && is_half(input) && sum == DType::Float32) {
    return std::pair(input, product.out.dtype == input ? input : sum);
  }
  if (input == product.rhs.dtype && input == DType::Int8 && sum == DType::Int32) {
    const auto is_whole = [&](const Loops& loops) {
      return count_of(product.extents, loops) % 4 == 0;
    };
    if (is_whole(product.rows) && is_whole(product.columns) && is_whole(product.summed))
      return std::pair(input, sum);
  }
  return is_inexact(sum) ? std::optional(std::pair(sum, sum)) : std::nullopt;
}

double multiply_adds_per_second(DType dtype, const Target& target) {
  if (size_of(dtype) < 4) return 300e12;
  if (dtype == DType::Float32 && target.allows_tf32) return 150e12;
  return is_complex(dtype) ? 6e12 : 22e12;
}

double gemm_seconds(const Product& product, DType dtype, const Target& target) {
  // cuBLASLt's tiles are seldom smaller.
  const auto padded = [&](const Loops& loops, Index step) {
    return static_cast<double>(round_up(count_of(product.extents, loops), step));
  };
  constexpr double kStepsToFillAndDrain = 24;
  const double work = product.count(product.batch) * padded(product.rows, 64) *
                      padded(product.columns, 64) *
                      (product.count(product.summed) + kStepsToFillAndDrain);
  const double bytes =
      product.bytes(product.lhs) + product.bytes(product.rhs) + product.bytes(product.out);
  return kLaunchSeconds + std::max(work / multiply_adds_per_second(dtype, target),
                                   1.2 * bytes / kMemoryBytesPerSecond);
}

void plan_gemm(Recipe& recipe, const Product& product, const Arrangement& sides) {
  const Extents& extents = product.extents;
  const auto read = [&](const Side& side) {
    Operand operand = side.usable(recipe, extents);
    if (operand != side.given) plan_copy(recipe, extents, side.given, operand);
    return operand;
  };
  const Side* left = &sides.a;
  const Side* right = &sides.b;
  Operand a = read(*left);
  Operand b = read(*right);
  const Operand c = sides.c.usable(recipe, extents);
  Gemm::Matrix result = sides.c.as_matrix(extents, c).value();
  if (std::exchange(result.is_transposed, false)) {  // cᵀ = bᵀ · aᵀ
    std::swap(left, right);
    std::swap(a, b);
  }
  Gemm gemm{count_of(extents, left->batch),
            count_of(extents, left->second),
            count_of(extents, right->second),
            count_of(extents, left->first),
            left->as_matrix(extents, a).value(),
            right->as_matrix(extents, b).value(),
            result,
            product.accumulator,
            recipe.target.allows_tf32};
  gemm.a.is_transposed = !gemm.a.is_transposed;
  recipe.launches.push_back({gemm, {a.place, b.place, c.place}});
  if (c != product.out) plan_copy(recipe, extents, c, product.out);
}

}  // namespace

std::optional<Method> by_gemm(const Product& product, const Target& target) {
  const auto types = gemm_types(product);
  const double longest = std::max({product.count(product.batch), product.count(product.rows),
                                   product.count(product.columns), product.count(product.summed)});
  if (!types || longest > INT_MAX / 2) return std::nullopt;
  const bool is_integral = is_integer(types->first);

  // The loops of each kind follow the order of one of the operands that have them.
  const std::array operands{&product.lhs, &product.rhs, &product.out};
  std::optional<Arrangement> best;
  double least = 0;
  Extents choice(4);
  do {
    const auto order = [&](const Loops& loops, Index operand) {
      return in_memory_order(loops, product.extents, operands[operand]->strides);
    };
    const Loops batch = order(product.batch, choice[0]);
    const Loops rows = order(product.rows, 2 * choice[1]);
    const Loops columns = order(product.columns, 1 + choice[2]);
    const Loops summed = order(product.summed, choice[3]);
    const Arrangement sides{{product.lhs, types->first, batch, summed, rows, is_integral},
                            {product.rhs, types->first, batch, summed, columns, is_integral},
                            {product.out, types->second, batch, rows, columns}};
    double seconds = 0;
    bool fits = true;
    for (const Side* side : {&sides.a, &sides.b, &sides.c}) {
      if (side->as_matrix(product.extents, side->given)) continue;
      seconds += kLaunchSeconds + 1.7 * product.bytes(side->given) / kMemoryBytesPerSecond;
      fits &= product.bytes(side->given) <= kLargestCopyBytes;
    }
    if (fits && (!best || seconds < least)) std::tie(best, least) = std::pair(sides, seconds);
  } while (next_position(choice, Extents{3, 2, 2, 2}));
  if (!best) return std::nullopt;
  return Method{least + gemm_seconds(product, types->first, target),
                [product, sides = *best](Recipe& recipe) { plan_gemm(recipe, product, sides); }};
}

}  // namespace einloom::cuda
