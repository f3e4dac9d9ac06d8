#pragma once

// Decoding is one loop of the graph. Its position is data, so one compiled program serves every
// token and every prompt.

#include <functional>
#include <optional>

#include "einloom/nn/transformer/context.h"

namespace einloom::transformer {

struct DecodeOptions {
  VariableDType variable_dtype;
  /// The length of the result, with the prompt.
  std::optional<Index> max_decode_length;
  /// The most new tokens: a number, or integers that may be fed, one for all or one per example.
  std::optional<Operand> max_steps;
  /// It ends a sequence, and zeros follow it.
  std::optional<int> stop_at_token = 1;
  /// Whether that token is never chosen.
  bool never_end = false;
  /// The input at the first position.
  int bos_id = 0;
  /// Whether the result starts with the first new token.
  bool remove_partial_sequences = false;

  /// 0 takes the likeliest token.
  double temperature = 0;
  /// Samples among only this many of the likeliest tokens; -1 for all.
  Index sampling_keep_top_k = -1;
  /// And among only the fewest of those that have this share of their probability.
  double sampling_keep_top_p = 1;

  /// Above 1, a beam search for the highest log-probability / (number of new tokens)^alpha.
  Index beam_size = 1;
  double alpha = 0.6;
  /// Whether a search ends once `beam_size` sequences have. Otherwise it ends when the best running
  /// one, at its present length, would be worse than all of those.
  bool early_stopping = false;
};

/// A model in the middle of its sequences.
struct Decoder {
  /// int32 [batch…, length]: the prompts, and then zeros.
  Tensor ids;
  /// The prompts' lengths: a scalar, or one per example.
  Tensor start;
  /// After the prompts. Each state has the batch's dimensions first.
  Cache cache;
  /// The logits at the cache's index, with the vocabulary last, after the tokens `previous`. It
  /// replaces the states. In a beam search, they and the tokens have a dimension "beam".
  std::function<Tensor(const Tensor& previous, Cache& cache)> step;
  /// Later entries of the vocabulary only pad it, and are never chosen.
  Index vocab_size;
};

/// The prompts and their continuations, shaped like `decoder.ids`.
Tensor decode(const Decoder& decoder, const DecodeOptions& options);

}  // namespace einloom::transformer
