#include "einloom/nn/transformer/context.h"

#include <algorithm>

#include "einloom/base/fail.h"
#include "einloom/ops/creation.h"
#include "einloom/ops/elementwise.h"
#include "einloom/ops/random.h"
#include "einloom/ops/reshape.h"
#include "einloom/ops/slicing.h"

namespace einloom::transformer {

Tensor Context::get_position() const {
  if (position) return *position;
  const Tensor own = range(mesh, length_dim);
  const std::optional<Tensor> index = step_index();
  return index ? *index + own : own;
}

Tensor Context::mask_padding(const Tensor& x) const {
  return sequence_id ? where(broadcast(not_equal(*sequence_id, 0), x.shape()), x, 0) : x;
}

Dimension Context::memory_length() const {
  return cache && cache->index ? cache->length : Dimension{"memory_length", length_dim.size};
}

Tensor Context::memory_position() const {
  return position ? rename_dimension(*position, length_dim, "memory_length")
                  : range(mesh, memory_length());
}

Tensor Context::remember(const Tensor& x) {
  if (cache && cache->index) {
    if (cache->used == cache->states.size()) {
      fail("remember: the layers call it more often in a step of decoding than for the prompt");
    }
    Tensor& state = cache->states[cache->used++];
    state = prim::overwrite(state, reduce_first(x, length_dim), *cache->index, cache->length,
                            cache->reordering);
    return state;
  }
  Tensor memory = rename_dimension(x, length_dim, "memory_length");
  if (cache) {
    const Tensor whole = broadcast(memory, batch_dims + (memory.shape() - batch_dims));
    cache->states.push_back(pad(whole, {0, cache->length.size - length_dim.size}, "memory_length"));
  }
  return memory;
}

Tensor Context::variable(const std::string& name, const Shape& shape,
                         Initializer initializer) const {
  return get_variable(mesh, name, shape,
                      {variable_dtype.slice_dtype, activation_dtype(), std::move(initializer)});
}

Tensor Context::dense(const Tensor& x, const Shape& new_dims, layers::DenseOptions options) const {
  options.master_dtype = variable_dtype.slice_dtype;
  return layers::dense(x, new_dims, options);
}

Tensor Context::dropout(const Tensor& x, double rate) const {
  if (rate == 0) return x;
  return einloom::dropout(x, train(), {.rate = rate, .noise_shape = x.shape() - Shape{length_dim}});
}

const Dimension& model_dim(const Tensor& x) { return x.shape().get_dim_by_name("d_model"); }

Index expect_positive(std::string_view setting, Index value) {
  if (value < 1) fail("{} is {}, but must be at least 1", setting, value);
  return value;
}

double expect_rate(std::string_view setting, double value) {
  if (!(value >= 0) || value >= 1)
    fail("{} is {}, but must be at least 0 and below 1", setting, value);
  return value;
}

int expect_choice(std::string_view setting, std::string_view value,
                  const std::vector<std::string_view>& choices) {
  const auto found = std::ranges::find(choices, value);
  if (found != choices.end()) return static_cast<int>(found - choices.begin());
  std::string list;
  for (const std::string_view choice : choices) {
    list += fmt::format(R"({}"{}")", list.empty() ? "" : ", ", choice);
  }
  fail(R"({} is "{}", but must be one of {})", setting, value, list);
}

}  // namespace einloom::transformer
