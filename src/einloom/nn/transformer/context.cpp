#include "einloom/nn/transformer/context.h"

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
  return sequence_id ? only_where(not_equal(*sequence_id, 0), x) : x;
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

Tensor only_where(const Tensor& condition, const Tensor& x, const Operand& otherwise) {
  return where(broadcast(condition, x.shape()), x, otherwise);
}

}  // namespace einloom::transformer
