#include "einloom/models/text_data.h"

#include <algorithm>
#include <cmath>
#include <random>

#include "einloom/base/fail.h"
#include "einloom/nn/settings.h"

namespace einloom::models {

TextData::TextData(const std::vector<std::string>& texts, double held_out, Index batch_size,
                   Index length)
    : batch_size_(expect_positive("batch_size", batch_size)),
      length_(expect_positive("length", length)) {
  expect_rate("held_out", held_out);
  for (const std::string& text : texts) {
    if (text.find('\0') != std::string::npos) fail("a text has a zero byte, which marks padding");
    const std::size_t cut = text.size() - std::llround(held_out * static_cast<double>(text.size()));
    training_.append(text, 0, cut);
    held_out_.append(text, cut);
  }
  if (training_bytes() < length_) {
    fail("there are only {} bytes to train on, fewer than the model's length, {}", training_bytes(),
         length_);
  }
}

Array TextData::batch_of(const std::string& text, Index rows,
                         FunctionRef<Index(Index)> start_of) const {
  Array batch(DType::Int32, {batch_size_, length_});
  auto* row = batch.data<std::int32_t>();
  std::fill_n(row, batch.size(), 0);
  for (Index i = 0; i < rows; ++i) {
    std::ranges::transform(std::string_view(text).substr(start_of(i), length_), row,
                           [](unsigned char byte) { return byte; });
    row += length_;
  }
  return batch;
}

Array TextData::training_batch(std::uint64_t seed, std::uint64_t step) const {
  // The standard fixes this generator's output, but not that of its distributions.
  std::seed_seq words{seed, seed >> 32U, step, step >> 32U};
  std::mt19937_64 random(words);
  return batch_of(training_, batch_size_, [&](Index /*row*/) {
    return static_cast<Index>(random() % (training_bytes() - length_ + 1));
  });
}

std::vector<Array> TextData::held_out_batches(Index most_bytes) const {
  const Index rows = divide_up(held_out_bytes(), length_);
  const Index taken =
      std::min(rows, (expect_positive("evaluation_bytes", most_bytes) - 1) / length_ + 1);
  std::vector<Array> batches;
  for (Index first = 0; first < taken; first += batch_size_) {
    batches.push_back(batch_of(held_out_, std::min(taken - first, batch_size_),
                               [&](Index i) { return (first + i) * rows / taken * length_; }));
  }
  return batches;
}

}  // namespace einloom::models
