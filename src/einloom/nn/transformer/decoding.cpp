#include "einloom/nn/transformer/decoding.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "einloom/base/fail.h"
#include "einloom/ops/creation.h"
#include "einloom/ops/elementwise.h"
#include "einloom/ops/indexing.h"
#include "einloom/ops/loops.h"
#include "einloom/ops/random.h"
#include "einloom/ops/reductions.h"
#include "einloom/ops/reshape.h"
#include "einloom/ops/selection.h"
#include "einloom/ops/sequence.h"
#include "einloom/ops/slicing.h"

namespace einloom::transformer {
namespace {

constexpr double kNever = -std::numeric_limits<double>::infinity();

// `where`, with the dimensions of `x`.
Tensor replaced(const Tensor& x, const Tensor& condition, const Operand& value) {
  return where(broadcast(condition, x.shape()), value, x);
}

class Search {
 public:
  Search(const Decoder& decoder, const DecodeOptions& options)
      : decoder_(decoder),
        options_(options),
        mesh_(decoder.ids.mesh()),
        length_(decoder.ids.shape().dims().back()),
        batch_(decoder.ids.shape() - Shape{length_}),
        limit_(broadcast(most_steps(), batch_)),
        first_input_(replaced(gather(decoder.ids, decoder.start - 1, length_, batch_),
                              equal(decoder.start, 0), options.bos_id)) {}

  Tensor sample() const {
    const auto body = [&](const Tensors& now) {
      const auto& [step, done, previous, ids] = std::tie(now[0], now[1], now[2], now[3]);
      Cache cache = cache_at(step, {now.begin() + 4, now.end()});
      const Tensor token = pick(allowed(to_float(decoder_.step(previous, cache))));
      const Tensor kept = replaced(token, done, 0);
      return join({step + 1, logical_or(done, ends(token, step)), token, written(ids, step, kept)},
                  cache.states);
    };
    return run(body, {first_input_, decoder_.ids}, decoder_.cache.states)[3];
  }

  Tensor beam_search() const {
    const Dimension beam{"beam", options_.beam_size};
    const auto for_each_beam = [&](const Tensor& x) {
      return broadcast(x, batch_ + Shape{beam} + (x.shape() - batch_));
    };
    const Tensor none = constant(mesh_, kNever, batch_ + Shape{beam});
    const Tensor ids = for_each_beam(decoder_.ids);
    Tensors states;
    states.reserve(decoder_.cache.states.size());
    for (const Tensor& state : decoder_.cache.states) states.push_back(for_each_beam(state));
    // The beams start alike, so only one counts at first.
    const Tensor scores = replaced(none, equal(range(mesh_, beam), 0), 0);
    const Tensors last =
        run([&](const Tensors& now) { return advance(now, beam); },
            {for_each_beam(first_input_), ids, scores, ids, none,
             broadcast(range(mesh_, beam), none.shape()), zeros(mesh_, batch_, DType::Int32)},
            states);
    return reduce_first(last[5], beam);
  }

 private:
  static Tensors join(Tensors own, const Tensors& states) {
    own.insert(own.end(), states.begin(), states.end());
    return own;
  }

  // The loop's values are the step, which examples are done, `own`, and the model's states.
  Tensors run(const std::function<Tensors(const Tensors&)>& body, const Tensors& own,
              const Tensors& states) const {
    return while_loop([](const Tensors& now) { return logical_not(reduce_all(now[1])); }, body,
                      join(join({zeros(mesh_, {}, DType::Int32), limit_ <= 0}, own), states));
  }

  Tensor most_steps() const {
    Tensor room = length_.size - decoder_.start;
    if (!options_.max_steps) return room;
    // Unlike minimum, this passes no NaN on, which no step would reach.
    room = cast(room, DType::Int64);
    return where(less(*options_.max_steps, room), *options_.max_steps, room);
  }

  Cache cache_at(const Tensor& step, Tensors states) const {
    return {decoder_.cache.length, decoder_.start + step, std::move(states)};
  }

  Tensor allowed(Tensor scores) const {
    const Dimension vocab = scores.shape().dims().back();
    const Tensor token = range(mesh_, vocab);
    if (decoder_.vocab_size < vocab.size) {
      scores = replaced(scores, token >= decoder_.vocab_size, kNever);
    }
    if (options_.never_end && options_.stop_at_token) {
      scores = replaced(scores, equal(token, *options_.stop_at_token), kNever);
    }
    return scores;
  }

  Tensor ends(const Tensor& token, const Tensor& step) const {
    return logical_or(equal(token, options_.stop_at_token.value_or(-1)), step + 1 >= limit_);
  }

  Tensor written(const Tensor& ids, const Tensor& step, const Tensor& token) const {
    return replaced(ids, equal(decoder_.start + step, range(mesh_, length_)), token);
  }

  Tensor pick(const Tensor& logits) const {
    const Dimension vocab = logits.shape().dims().back();
    const double temperature = options_.temperature;
    const Index k = options_.sampling_keep_top_k;
    const double p = options_.sampling_keep_top_p;
    if (temperature == 0 || (k == -1 && p == 1)) {
      return sample_with_temperature(logits, vocab, temperature);
    }
    const Dimension ranks{"rank", k == -1 ? vocab.size : std::min(k, vocab.size)};
    auto [best, tokens] = top_k(logits, vocab, ranks);
    if (p < 1) {
      const Tensor before = cumsum(softmax(best / temperature, ranks), ranks, {.exclusive = true});
      best = replaced(best, before >= p, kNever);
    }
    return gather(tokens, sample_with_temperature(best, ranks, temperature), ranks);
  }

  // One step of a beam search. Running sequences have their log-probabilities as scores, and ended
  // ones those divided by the penalty. Both kinds are sorted from the best down.
  Tensors advance(const Tensors& now, const Dimension& beam) const {
    const auto& [step, done, previous, ids, scores, ended_ids, ended_scores] =
        std::tie(now[0], now[1], now[2], now[3], now[4], now[5], now[6]);
    Cache cache = cache_at(step, {now.begin() + 9, now.end()});
    cache.reordering = {beam, now[7], now[8]};
    const Tensor logits = to_float(decoder_.step(previous, cache));
    const Dimension vocab = logits.shape().dims().back();

    // Each beam can end in one way, so twice as many candidates always leave enough that run on.
    const Dimension ranks{"rank", std::min(2 * beam.size, vocab.size)};
    const Dimension pairs = combined_dimension({beam, ranks}, "pair");
    const Dimension candidates{"candidate", std::min(2 * beam.size, pairs.size)};
    const auto [log_p, tokens] = top_k(allowed(log_softmax(logits, vocab)), vocab, ranks);
    const auto [score, pair] =
        top_k(replace_dimensions(log_p + scores, {beam, ranks}, {pairs}), pairs, candidates);
    const Tensor token = gather(replace_dimensions(tokens, {beam, ranks}, {pairs}), pair, pairs);
    const Tensor parent = floordiv(pair, ranks.size);
    const Tensor longer = written(gather(ids, parent, beam), step, token);
    const Tensor has_ended = ends(token, step);

    const Tensor penalty = pow(to_float(step + 1), options_.alpha);
    const Tensor counts = logical_and(logical_and(has_ended, logical_not(done)),
                                      range(mesh_, candidates) < beam.size);
    const auto after = [&](const Tensor& old, const Tensor& fresh) {
      return concat({rename_dimension(old, beam, candidates.name), fresh}, candidates.name);
    };
    const auto [best_ended, source] =
        top_k(after(ended_scores, where(counts, score / penalty, kNever)), candidates.name, beam);

    const auto [running, survivor] = top_k(replaced(score, has_ended, kNever), candidates, beam);
    const auto surviving = [&, survivor = survivor](const Tensor& x) {
      return gather(x, survivor, candidates);
    };
    const Tensor origin = surviving(parent);
    // Beams have the same cache as far as they have the same tokens, so the next step moves the
    // rest.
    const Tensor parting = reduce_min(
        where(equal(gather(ids, origin, beam), ids), length_.size, range(mesh_, length_)),
        {.output_shape = batch_});

    const Tensor worst_ended = reduce_min(best_ended, {.reduced_dim = beam});
    Tensor settled = logical_not(reduce_first(running, beam) / penalty > worst_ended);
    if (options_.early_stopping) settled = logical_or(settled, worst_ended > kNever);
    return join(
        {step + 1, logical_or(done, settled), surviving(token), surviving(longer), running,
         gather(after(ended_ids, longer), source, candidates.name), best_ended, origin, parting},
        cache.states);
  }

  const Decoder& decoder_;
  const DecodeOptions& options_;
  Mesh mesh_;
  Dimension length_;
  Shape batch_;
  Tensor limit_;
  Tensor first_input_;
};

}  // namespace

Tensor decode(const Decoder& decoder, const DecodeOptions& options) {
  if (decoder.ids.shape().ndims() == 0) fail("decode: the ids have no length");
  if (!(options.temperature >= 0)) {
    fail("temperature is {}, but must be at least 0", options.temperature);
  }
  if (options.sampling_keep_top_k != -1) {
    expect_positive("sampling_keep_top_k", options.sampling_keep_top_k);
  }
  if (!(options.sampling_keep_top_p > 0) || options.sampling_keep_top_p > 1) {
    fail("sampling_keep_top_p is {}, but must be above 0 and at most 1",
         options.sampling_keep_top_p);
  }
  if (!std::isfinite(options.alpha)) fail("alpha is {}, but must be finite", options.alpha);
  const bool has_beams = expect_positive("beam_size", options.beam_size) > 1;
  if (has_beams && options.temperature != 0) fail("a beam search needs a temperature of 0");

  const Search search(decoder, options);
  Tensor ids = has_beams ? search.beam_search() : search.sample();
  if (!options.remove_partial_sequences) return ids;
  return dynamic_shift(ids, -decoder.start, ids.shape().dims().back(), false);
}

}  // namespace einloom::transformer
