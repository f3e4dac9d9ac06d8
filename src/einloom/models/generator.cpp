#include "einloom/models/generator.h"

#include <algorithm>
#include <cmath>

#include "einloom/base/fail.h"
#include "einloom/base/interpreter_lock.h"
#include "einloom/ops/creation.h"

namespace einloom::models {

const Generator::Loop& Generator::loop_for(Index batch, Index length, Index room,
                                           const Sampling& sampling) {
  const std::tuple key(batch, length, room, sampling);
  if (!loops_.contains(key)) {
    const auto fed = [&](const std::string& name, const Shape& shape) {
      return placeholder(mesh_, mesh_.graph().unique_name(name), shape, DType::Int32);
    };
    const Tensor ids = fed("prompts", {{"batch", batch}, {"length", length}});
    const Tensor limit = fed("max_new_tokens", {});
    const Tensor result = decode_(ids, {.max_decode_length = room,
                                        .max_steps = limit,
                                        .temperature = sampling.temperature,
                                        .sampling_keep_top_k = sampling.top_k,
                                        .sampling_keep_top_p = sampling.top_p,
                                        .beam_size = sampling.beam_size,
                                        .alpha = sampling.length_penalty});
    loops_.emplace(key, Loop{ids, limit, result});
  }
  return loops_.at(key);
}

std::vector<Tokens> Generator::operator()(const Runtime& runtime,
                                          const std::vector<Tokens>& prompts, Index length,
                                          Index room, Index steps, const Sampling& sampling) {
  if (!std::isfinite(sampling.temperature + sampling.top_p + sampling.length_penalty)) {
    fail("temperature, top_p and length_penalty must be finite");
  }
  const Index batch = std::ssize(prompts);
  if (batch == 0) return {};

  Tokens padded;
  for (Tokens prompt : prompts) {
    prompt.resize(length);
    padded.insert(padded.end(), prompt.begin(), prompt.end());
  }
  std::optional<CompiledProgram> program;
  Feeds feeds;
  interpreter_lock.holding([&] {
    const std::scoped_lock lock(mutex_);
    const Loop& loop = loop_for(batch, length, room, sampling);
    program = runtime.compile({loop.result}).lowered();
    feeds = {{loop.prompts.name(), Array::from(padded, {batch, length})},
             {loop.steps.name(), Array::from<Index>({steps}, {})}};
  });
  const Array ids = program.value()(feeds)[0];
  std::vector<Tokens> results;
  results.reserve(batch);
  for (Index row = 0; row < batch; ++row) {
    results.push_back(ids.slice(0, row, 1).slice(1, 0, steps).to_vector<std::int32_t>());
  }
  return results;
}

}  // namespace einloom::models
