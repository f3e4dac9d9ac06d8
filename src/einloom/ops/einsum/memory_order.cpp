#include <algorithm>
#include <tuple>

#include "einloom/ops/einsum/order.h"

namespace einloom {
namespace {

// Where each label stands in one list, found in constant time.
class Positions {
 public:
  explicit Positions(std::size_t label_count) : positions_(label_count, kAbsent) {}

  void assign(const Labels& labels) {
    for (const int label : labels_) positions_[label] = kAbsent;
    labels_ = labels;
    for (int i = 0; i < labels_.size(); ++i) positions_[labels_[i]] = i;
  }
  bool has(int label) const { return positions_[label] != kAbsent; }
  int operator[](int label) const { return positions_[label]; }

 private:
  static constexpr int kAbsent = -1;
  Labels labels_;
  std::vector<int> positions_;
};

// The reader sees an intermediate as a batch of matrices, free × summed or summed × free. It runs
// fastest if each of the three groups is one run of memory, in the order that its other holder has.
class MemoryOrders {
 public:
  MemoryOrders(const Network& network, std::span<ContractionStep> steps)
      : network_(network),
        steps_(steps),
        result_(network.sizes.size()),
        partner_(network.sizes.size()),
        written_lhs_(network.sizes.size()),
        written_rhs_(network.sizes.size()) {}

  void choose() {
    for (std::size_t step = steps_.size(); step-- > 0;) {
      const ContractionStep& reader = steps_[step];
      result_.assign(reader.result);
      // Of two intermediates, lhs follows its writer and rhs then follows lhs.
      const bool rhs_is_fixed = reader.rhs && *reader.rhs < network_.operands.size();
      arrange(reader.lhs, reader, reader.rhs, rhs_is_fixed);
      if (reader.rhs) arrange(*reader.rhs, reader, reader.lhs, true);
    }
  }

 private:
  const Labels& labels(std::optional<int> value) const {
    return value ? labels_of(*value, network_, steps_) : none_;
  }

  std::optional<int> fastest_label(const Labels& labels) const {
    const auto found = std::find_if(labels.rbegin(), labels.rend(),
                                    [&](int label) { return network_.sizes[label] > 1; });
    return found == labels.rend() ? std::nullopt : std::optional(*found);
  }

  bool is_writers_batch(int label) const {
    return written_lhs_.has(label) && written_rhs_.has(label);
  }

  // The writer's own batch, then what its lhs has, then what its rhs has.
  std::pair<int, int> writers_rank(int label) const {
    if (!written_lhs_.has(label)) return {2, written_rhs_[label]};
    return {is_writers_batch(label) ? 0 : 1, written_lhs_[label]};
  }

  void arrange(int value, const ContractionStep& reader, std::optional<int> partner,
               bool partner_is_fixed) {
    if (value < network_.operands.size()) return;
    ContractionStep& writer = steps_[value - network_.operands.size()];
    partner_.assign(labels(partner));
    written_lhs_.assign(labels(writer.lhs));
    written_rhs_.assign(labels(writer.rhs));

    Labels& order = writer.result;
    const bool sums = std::ranges::any_of(
        order, [&](int label) { return !result_.has(label) && network_.sizes[label] > 1; });
    const auto sort_with = [&](bool free_is_fastest) {
      std::ranges::sort(order, {}, [&](int label) -> std::tuple<int, std::pair<int, int>> {
        if (!result_.has(label)) {
          const bool follows = partner_is_fixed && partner_.has(label);
          return {1, follows ? std::pair(3, partner_[label]) : writers_rank(label)};
        }
        const bool is_batch = sums && partner_.has(label);
        return {is_batch ? -1 : (free_is_fastest || !sums ? 2 : 0), {0, result_[label]}};
      });
      const std::optional<int> fastest = fastest_label(order);
      return !fastest || !is_writers_batch(*fastest);
    };
    // The reader loads vectors along its result's fastest label. But a writer whose fastest label
    // is a batch stores element by element, which costs more than the reader's packing.
    const std::optional<int> fastest = fastest_label(reader.result);
    const bool feeds_vectors = fastest && !partner_.has(*fastest);
    if (!sort_with(feeds_vectors) && !sort_with(!feeds_vectors)) sort_with(feeds_vectors);
  }

  const Network& network_;
  std::span<ContractionStep> steps_;
  const Labels none_;
  Positions result_;
  Positions partner_;
  Positions written_lhs_;
  Positions written_rhs_;
};

}  // namespace

void choose_memory_orders(const Network& network, std::span<ContractionStep> steps) {
  if (steps.size() > 1) MemoryOrders(network, steps).choose();
}

}  // namespace einloom
