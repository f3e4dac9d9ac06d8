#include "einloom/backend/reference/attention.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <map>

#include "einloom/base/element.h"
#include "einloom/program/attention_call.h"

namespace einloom::reference {
namespace {

using Pass = prim::AttentionSpec::Pass;
using Table = std::vector<std::vector<double>>;  // By head and key.
using Heads = Extents AttentionArray::*;

// The three kinds of head, and the two of channel.
constexpr Heads kKeyHeads = &AttentionArray::key_heads;
constexpr Heads kSoftmaxHeads = &AttentionArray::softmax_heads;
constexpr Heads kValueHeads = &AttentionArray::value_heads;
struct Side {
  Heads heads;
  Index AttentionArray::* channel;
  Index AttentionCall::* size;
};
constexpr Side kKeys{kKeyHeads, &AttentionArray::key, &AttentionCall::key_size};
constexpr Side kValues{kValueHeads, &AttentionArray::value, &AttentionCall::value_size};

// The work of query `i` of entry `b` of the batch.
struct Query {
  const AttentionCall& call;
  Pointers in;
  std::vector<std::map<Index, double>>& sums;  // By result and offset.
  Index b;
  Index i;

  Index offset(const AttentionArray& x, Index j) const {
    return x.batches[b] + i * x.query + j * x.memory;
  }
  double read(int operand, Index j, Index more = 0) const {
    const AttentionArray& x = call.inputs[operand];
    return visit_dtype(x.dtype, [&]<class T>(T) {
      return convert_element<double>(static_cast<const T*>(in[operand])[offset(x, j) + more]);
    });
  }
  template <class Entry>
  Table table(Heads heads, Entry entry) const {
    Table result((call.draws.*heads).size(), std::vector<double>(call.keys));
    for (Index h = 0; h < std::ssize(result); ++h) {
      for (Index j = 0; j < call.keys; ++j) result[h][j] = entry(h, j);
    }
    return result;
  }
  static Index channel(const AttentionArray& x, Side side, Index h, Index c) {
    return (x.*side.heads)[h] + c * x.*side.channel;
  }

  Table products(int x, int y, Side side, double scale) const {
    return table(side.heads, [&](Index h, Index j) {
      double sum = 0;
      for (Index c = 0; c < call.*side.size; ++c) {
        sum += read(x, j, channel(call.inputs[x], side, h, c)) *
               read(y, j, channel(call.inputs[y], side, h, c));
      }
      return sum * scale;
    });
  }

  void add_weighted(int result, const Table& weights, int x, Side side, double scale) const {
    const AttentionArray& y = call.outputs[result];
    for (Index h = 0; h < std::ssize(weights); ++h) {
      for (Index j = 0; j < call.keys; ++j) {
        for (Index c = 0; c < call.*side.size; ++c) {
          sums[result][offset(y, j) + channel(y, side, h, c)] +=
              scale * weights[h][j] * read(x, j, channel(call.inputs[x], side, h, c));
        }
      }
    }
  }

  Table mix(const Table& x, std::optional<int> matrix, Heads from, Heads to) const {
    if (!matrix) return x;
    const AttentionArray& m = call.inputs[*matrix];
    return table(to, [&](Index h, Index j) {
      double sum = 0;
      for (Index g = 0; g < std::ssize(x); ++g) {
        sum += x[g][j] * read(*matrix, 0, (m.*from)[g] + (m.*to)[h]);
      }
      return sum;
    });
  }

  void add_mixing_gradient(int result, const Table& x, const Table& y, Heads from, Heads to) const {
    const AttentionArray& m = call.outputs[result];
    for (Index g = 0; g < std::ssize(x); ++g) {
      for (Index h = 0; h < std::ssize(y); ++h) {
        double& sum = sums[result][offset(m, 0) + (m.*from)[g] + (m.*to)[h]];
        for (Index j = 0; j < call.keys; ++j) sum += x[g][j] * y[h][j];
      }
    }
  }

  Table dropout(const Table& x) const {
    if (!call.spec.dropout_key) return x;
    const int operand = *call.spec.dropout_key;
    const std::uint64_t key = *static_cast<const std::uint64_t*>(in[operand]);
    return table(kValueHeads, [&](Index h, Index j) {
      const Index draw = offset(call.draws, j) + call.draws.value_heads[h];
      return x[h][j] *
             AttentionCall::dropout_factor(key, draw, static_cast<float>(call.spec.dropout_rate));
    });
  }

  Table softmax(const Table& logits) const {
    constexpr double kHidden = -std::numeric_limits<double>::infinity();
    const std::optional<int> bias = call.spec.bias;
    Table weights = table(kSoftmaxHeads, [&](Index h, Index j) {
      for (const auto [query, low, high] : call.spec.bands) {
        const auto distance = static_cast<Index>(read(query + 1, j) - read(query, j));
        if (distance < low || distance > high) return kHidden;
      }
      return logits[h][j] + (bias ? read(*bias, j, call.inputs[*bias].softmax_heads[h]) : 0);
    });
    for (std::vector<double>& row : weights) {
      const double peak = std::ranges::max(row);
      double sum = 0;
      for (double& x : row) sum += x = std::exp(x - (peak == kHidden ? 0 : peak));
      for (double& x : row) x = sum == 0 ? 0 : x / sum;
    }
    return weights;
  }

  void run() const {
    const prim::AttentionSpec& spec = call.spec;
    const Table raw = products(0, 1, kKeys, spec.scale);
    const Table p = softmax(mix(raw, spec.logits_mixing, kKeyHeads, kSoftmaxHeads));
    const Table weights = dropout(mix(p, spec.weights_mixing, kSoftmaxHeads, kValueHeads));
    if (spec.pass == Pass::Forward) return add_weighted(0, weights, 2, kValues, 1);

    const int upstream = static_cast<int>(in.size()) - 1;
    const Table d_weights = dropout(products(upstream, 2, kValues, 1));
    Table d_logits = mix(d_weights, spec.weights_mixing, kValueHeads, kSoftmaxHeads);
    for (Index h = 0; h < call.softmax_heads; ++h) {
      double mean = 0;
      for (Index j = 0; j < call.keys; ++j) mean += p[h][j] * d_logits[h][j];
      for (Index j = 0; j < call.keys; ++j) {
        d_logits[h][j] = p[h][j] * (d_logits[h][j] - mean);
        if (spec.pass != Pass::BiasBackward) continue;
        sums[0][offset(call.outputs[0], j) + call.outputs[0].softmax_heads[h]] += d_logits[h][j];
      }
    }
    if (spec.pass == Pass::BiasBackward) return;

    const Table d_raw = mix(d_logits, spec.logits_mixing, kSoftmaxHeads, kKeyHeads);
    add_weighted(0, d_raw, 1, kKeys, spec.scale);
    add_weighted(1, d_raw, 0, kKeys, spec.scale);
    add_weighted(2, weights, upstream, kValues, 1);
    int next = 3;
    if (spec.logits_mixing) add_mixing_gradient(next++, raw, d_logits, kKeyHeads, kSoftmaxHeads);
    if (spec.weights_mixing) add_mixing_gradient(next, p, d_weights, kSoftmaxHeads, kValueHeads);
  }
};

}  // namespace

HostKernel attention_kernel(const BoundCall& bound) {
  return [call = AttentionCall(bound)](Pointers in, Pointers out) {
    std::vector<std::map<Index, double>> sums(out.size());
    for (Index b = 0; b < call.batches; ++b) {
      for (Index i = 0; i < call.queries; ++i) Query{call, in, sums, b, i}.run();
    }
    for (std::size_t result = 0; result < out.size(); ++result) {
      visit_dtype(call.outputs[result].dtype, [&]<class T>(T) {
        for (const auto& entry : sums[result]) {
          static_cast<T*>(out[result])[entry.first] = convert_element<T>(entry.second);
        }
      });
    }
  };
}

}  // namespace einloom::reference
