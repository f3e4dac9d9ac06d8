#include "einloom/ops/elementwise.h"

#include "bindings.h"
#include "einloom/ops/reductions.h"
#include "einloom/ops/reshape.h"
#include "einloom/prim/view.h"
#include "graph_casters.h"

namespace nb = nanobind;
using namespace nb::literals;

namespace einloom::python {
namespace {

template <class Function>
struct Entry {
  const char* name;
  Function* function;
  const char* doc;
};

constexpr Entry<Tensor(const Tensor&)> kUnary[] = {
    {"identity", identity, "A new tensor with the same value."},
    {"stop_gradient", stop_gradient, "x, as a constant to `gradients`."},
    {"negative", negative, "-x."},
    {"abs", abs, "The magnitude; real for complex numbers."},
    {"sign", sign, "x / |x|, and 0 at 0."},
    {"square", square, "x * x."},
    {"reciprocal", reciprocal, "1 / x."},
    {"sqrt", sqrt, "The square root."},
    {"rsqrt", rsqrt, "1 / sqrt(x)."},
    {"exp", exp, "e to the power x."},
    {"expm1", expm1, "exp(x) - 1, accurate near 0."},
    {"log", log, "The natural logarithm."},
    {"log1p", log1p, "log(1 + x), accurate near 0."},
    {"sin", sin, "The sine."},
    {"cos", cos, "The cosine."},
    {"tan", tan, "The tangent."},
    {"tanh", tanh, "The hyperbolic tangent."},
    {"sigmoid", sigmoid, "1 / (1 + exp(-x))."},
    {"erf", erf, "The error function."},
    {"erfinv", erfinv, "The inverse of the error function."},
    {"floor", floor, "Rounds down."},
    {"ceil", ceil, "Rounds up."},
    {"round", round, "Rounds to the nearest whole number; ties go to the even one."},
    {"real", real, "The real part."},
    {"imag", imag, "The imaginary part."},
    {"conj", conj, "The complex conjugate."},
    {"is_nan", is_nan, "Whether x is NaN."},
    {"is_finite", is_finite, "Whether x is neither infinite nor NaN."},
    {"logical_not", logical_not, "Whether x is zero."},
    {"relu", relu, "max(x, 0), with a gradient of 0 at 0."},
    {"squared_relu", squared_relu, "relu(x) squared."},
    {"elu", elu, "x above 0, and otherwise exp(x) - 1."},
    {"selu", selu, "The self-normalising elu."},
    {"gelu", gelu, "The Gaussian error linear unit, in its tanh approximation."},
    {"swish", swish, "x * sigmoid(x)."},
    {"softplus", softplus, "log(1 + exp(x))."},
    {"to_float", to_float, "Casts to float32."},
    {"to_bfloat16", to_bfloat16, "Casts to bfloat16."},
    {"to_int32", to_int32, "Casts to int32."},
};

constexpr Entry<Tensor(const Operand&, const Operand&)> kBinary[] = {
    {"add", add, "x1 + x2."},
    {"sub", sub, "x1 - x2."},
    {"multiply", multiply, "x1 * x2."},
    {"divide", divide, "x1 / x2; float32 for integers."},
    {"floordiv", floordiv, "x1 // x2."},
    {"mod", mod, "x1 % x2, with the sign of x2."},
    {"pow", pow, "x1 ** x2."},
    {"maximum", maximum, "The larger of the two; ties share the gradient."},
    {"minimum", minimum, "The smaller of the two; ties share the gradient."},
    {"atan2", atan2, "The angle of the point (x2, x1)."},
    {"complex", complex, "x1 + x2 * 1j."},
    {"equal", equal, "Whether x1 equals x2."},
    {"not_equal", not_equal, "Whether x1 differs from x2."},
    {"less", less, "x1 < x2."},
    {"less_equal", less_equal, "x1 <= x2."},
    {"greater", greater, "x1 > x2."},
    {"greater_equal", greater_equal, "x1 >= x2."},
    {"logical_and", logical_and, "Whether neither is zero."},
    {"logical_or", logical_or, "Whether either is not zero."},
};

constexpr Entry<Tensor(const Tensor&, const ReduceOptions&)> kReductions[] = {
    {"reduce_sum", reduce_sum, "The sum over `reduced_dim`, or over all but `output_shape`."},
    {"reduce_mean", reduce_mean, "The mean over `reduced_dim`, or over all but `output_shape`."},
    {"reduce_max", reduce_max, "The maximum over `reduced_dim`, or over all but `output_shape`."},
    {"reduce_min", reduce_min, "The minimum over `reduced_dim`, or over all but `output_shape`."},
    {"reduce_all", reduce_all, "Whether all are true, as reduce_sum picks the dimensions."},
    {"reduce_any", reduce_any, "Whether any is true, as reduce_sum picks the dimensions."},
};

constexpr Entry<Tensor(const Tensor&, const DimensionRefs&, const std::optional<Operand>&)>
    kSoftmaxes[] = {
        {"softmax", softmax, "exp(x) / sum(exp(x)). A row that is all -inf gives zeros."},
        {"log_softmax", log_softmax, "x - reduce_logsumexp(x)."},
        {"reduce_logsumexp", reduce_logsumexp, "log(sum(exp(x))), without overflow."},
};

Tensor finish(const Tensor& x, const OptionalDims& output_shape, const OptionalName& name) {
  return with_name(output_shape ? broadcast(x, *output_shape) : x, name);
}

}  // namespace

void bind_elementwise(nb::module_& module) {
  const auto output_shape = "output_shape"_a = nb::none();
  for (const auto& [name, function, doc] : kUnary) {
    module.def(name, naming(function), "x"_a, name_argument(), doc);
  }
  for (const auto& entry : kBinary) {
    module.def(
        entry.name,
        [&entry](const Operand& a, const Operand& b, const OptionalDims& shape,
                 const OptionalName& name) { return finish(entry.function(a, b), shape, name); },
        "x1"_a, "x2"_a, output_shape, name_argument(), entry.doc);
  }
  for (const auto& entry : kReductions) {
    module.def(
        entry.name,
        [&entry](const Tensor& x, const OptionalDims& shape, const OptionalDims& reduced_dim,
                 const OptionalName& name) {
          return with_name(entry.function(x, {shape, reduced_dim}), name);
        },
        "x"_a, nb::kw_only(), output_shape, "reduced_dim"_a = nb::none(), name_argument(),
        entry.doc);
  }
  for (const auto& [name, function, doc] : kSoftmaxes) {
    module.def(name, naming(function), "x"_a, "reduced_dim"_a, "extra_logit"_a = nb::none(),
               name_argument(), doc);
  }
  module.def(
      "where",
      [](const Tensor& condition, const Operand& a, const Operand& b, const OptionalDims& shape,
         const OptionalName& name) { return finish(where(condition, a, b), shape, name); },
      "condition"_a, "if_true"_a, "if_false"_a, output_shape, name_argument(),
      "Selects, so that NaN or infinity in the other operand does no harm.");
  module.def("cast", naming(cast), "x"_a, "dtype"_a, name_argument(),
             "Converts. Integers wrap, floats saturate, and a real type takes the real part.");
  module.def("leaky_relu", naming(leaky_relu), "x"_a, "alpha"_a = 0.2, name_argument(),
             "x above 0, and otherwise alpha * x.");
  module.def("add_n", add_n, "xs"_a, "The sum of a list of tensors.");
}

}  // namespace einloom::python
