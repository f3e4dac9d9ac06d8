#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <tuple>
#include <vector>

#include "einloom/nn/transformer/decoding.h"
#include "einloom/runtime/runtime.h"

namespace einloom::models {

using Tokens = std::vector<std::int32_t>;

/// See DecodeOptions.
struct Sampling {
  double temperature = 0;
  Index top_k = -1;
  double top_p = 1;
  Index beam_size = 1;
  double length_penalty = 1;

  auto operator<=>(const Sampling&) const = default;
};

/// Decodes lists of tokens. The graph gains one loop for each padded size and way of sampling, and
/// not one for each prompt.
class Generator {
 public:
  using Decode = std::function<Tensor(const Tensor& prompts, transformer::DecodeOptions options)>;

  Generator(Mesh mesh, Decode decode) : mesh_(std::move(mesh)), decode_(std::move(decode)) {}

  /// Pads the prompts to `length`, gives the decoder `room` positions, and returns `steps` new
  /// tokens for each. Zeros follow a sequence's end.
  std::vector<Tokens> operator()(const Runtime& runtime, const std::vector<Tokens>& prompts,
                                 Index length, Index room, Index steps, const Sampling& sampling);

 private:
  struct Loop {
    Tensor prompts;
    Tensor steps;
    Tensor result;
  };

  const Loop& loop_for(Index batch, Index length, Index room, const Sampling& sampling);

  Mesh mesh_;
  Decode decode_;
  std::mutex mutex_;
  std::map<std::tuple<Index, Index, Index, Sampling>, Loop> loops_;
};

}  // namespace einloom::models
