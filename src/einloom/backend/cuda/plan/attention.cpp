#include "einloom/backend/cuda/plan/attention.h"

namespace einloom::cuda {
namespace {

constexpr int kQueries = prim::kQueryAxis;
constexpr int kMemory = prim::kMemoryAxis;
constexpr int kKeySide = prim::kKeyHeadAxis | prim::kKeyAxis;
constexpr int kValueSide = prim::kValueHeadAxis | prim::kValueAxis;
constexpr int kLogitAxes = kQueries | kMemory | prim::kSoftmaxHeadAxis;
constexpr int kFirstMixing = prim::kKeyHeadAxis | prim::kSoftmaxHeadAxis;
constexpr int kSecondMixing = prim::kSoftmaxHeadAxis | prim::kValueHeadAxis;

// The roles that an operand has loops for, beside the batch.
int axes_of_input(const prim::AttentionSpec& spec, int input, bool is_upstream) {
  if (is_upstream) return kQueries | kValueSide;
  if (input < 3) return (input == 0 ? kQueries : kMemory) | (input == 2 ? kValueSide : kKeySide);
  if (input == spec.logits_mixing) return kFirstMixing;
  return input == spec.weights_mixing ? kSecondMixing : kLogitAxes;
}

}  // namespace

PlacedAttention::PlacedAttention(const PlacedCall& placed)
    : spec(placed.call.as<prim::Attention>()->spec) {
  Loops factors;
  std::vector<int> roles;
  const auto add_loops = [&](int role) {
    Loops loops;
    for (int factor = 0; factor < std::ssize(spec.axes); ++factor) {
      if (role == 0 ? spec.axes[factor] != 0 : (spec.axes[factor] & role) == 0) continue;
      loops.push_back(static_cast<int>(factors.size()));
      factors.push_back(factor);
      roles.push_back(role);
    }
    return loops;
  };
  batch = add_loops(0);
  key_heads = add_loops(prim::kKeyHeadAxis);
  softmax_heads = add_loops(prim::kSoftmaxHeadAxis);
  value_heads = add_loops(prim::kValueHeadAxis);
  query = add_loops(kQueries)[0];
  memory = add_loops(kMemory)[0];
  key = add_loops(prim::kKeyAxis)[0];
  value = add_loops(prim::kValueAxis)[0];
  extents = pick(placed.extents, factors);

  const auto with_axes = [&](int axes) {
    Loops own = factors;
    for (std::size_t loop = 0; loop < own.size(); ++loop) {
      if (roles[loop] != 0 && (roles[loop] & axes) == 0) own[loop] = -1;
    }
    return own;
  };
  const int count = static_cast<int>(placed.inputs.size());
  for (int i = 0; i < count; ++i) {
    inputs.push_back(placed.inputs[i].along(
        with_axes(axes_of_input(spec, i, spec.pass != Pass::Forward && i == count - 1))));
  }
  std::vector<int> axes{spec.pass == Pass::Forward ? kQueries | kValueSide : kLogitAxes};
  if (spec.pass == Pass::Backward) {
    axes = {kQueries | kKeySide, kMemory | kKeySide, kMemory | kValueSide,
            spec.logits_mixing ? kFirstMixing : kSecondMixing, kSecondMixing};
  }
  for (std::size_t i = 0; i < placed.outputs.size(); ++i)
    outputs.push_back(placed.outputs[i].along(with_axes(axes[i])));
  draw_strides = pick(spec.draw_strides, with_axes(kQueries | kMemory | prim::kValueHeadAxis));
  for (std::size_t factor = 0; factor < spec.axes.size(); ++factor)
    first_draw += placed.call.origin[factor] * spec.draw_strides[factor];
}

Operand PlacedAttention::saved_log_sums(Place start) const {
  return {DType::Float32, dense_strides(extents, joined({batch, {query}})), start};
}

Operand PlacedAttention::saved_result(Place start) const {
  start.offset += round_up(count_of(extents, batch) * extents[query] * size_of(DType::Float32),
                           Place::kFullAlignment);
  Loops order = in_memory_order(joined({batch, {query}}), extents, inputs[0].strides);
  return {dtype(), dense_strides(extents, joined({order, {value}})), start};
}

Index PlacedAttention::saved_bytes() const {
  const Index result = count_of(extents, joined({batch, {query, value}})) * size_of(dtype());
  return round_up(saved_result({}).place.offset + result, Place::kFullAlignment);
}

void PlacedAttention::write_operand(KernelWriter& writer, std::string_view name,
                                    const Operand& operand,
                                    const std::vector<Loops>& groups) const {
  std::string function = writer.accessor(operand, extents, groups);
  writer.member("auto {}{}", name, function.insert(function.find(" ->"), " const"));
}

void PlacedAttention::write_rules(KernelWriter& writer, const std::vector<Loops>& point) const {
  writer.member("int batches() const {{ return {}; }}", writer.count(count_of(extents, batch)));
  writer.member("int queries() const {{ return {}; }}", writer.count(extents[query]));
  writer.member("int keys() const {{ return {}; }}", writer.count(extents[memory]));
  writer.member("static constexpr float kScale = {};", literal(spec.scale, DType::Float32));
  writer.member("static constexpr int kBands = {};", std::max<std::size_t>(spec.bands.size(), 1));
  std::string low;
  std::string high;
  std::string number;
  for (std::size_t i = 0; i < spec.bands.size(); ++i) {
    const prim::AttentionSpec::Band& band = spec.bands[i];
    write_operand(writer, fmt::format("of_query{}", i), inputs[band.query], {batch, {query}});
    write_operand(writer, fmt::format("of_key{}", i), inputs[band.query + 1], {batch, {memory}});
    low += fmt::format("band == {} ? {}LL : ", i, band.low);
    high += fmt::format("band == {} ? {}LL : ", i, band.high);
    if (is_causal) {  // Nothing needs to be read.
      std::tie(low, high, number) =
          std::tuple(fmt::format("true ? {}LL : ", -extents[query]), "", "true ? i : ");
      break;
    }
    number += fmt::format("band == {0} ? (is_key ? of_key{0}(b, i) : of_query{0}(b, i)) : ", i);
  }
  writer.member(
      "static int64 low(int band) {{ return {}0; }}\nstatic int64 high(int band) {{ return {}0; }}",
      low, high);
  writer.member("int number(int band, bool is_key, Count b, Count i) const {{ return {}0; }}",
                number);

  std::string parameters;
  std::string draw = writer.wide(spec.dropout_key ? first_draw : 0);
  for (std::size_t i = 0; i < point.size(); ++i) {
    parameters += fmt::format("{}Count i{}", i == 0 ? "" : ", ", i);
    if (spec.dropout_key)
      draw += " + " + writer.offset(fmt::format("i{}", i), extents, draw_strides, point[i]);
  }
  writer.member("static constexpr bool kHasDropout = {};", spec.dropout_key.has_value());
  writer.member("float dropout({}) const {{ return {}; }}", parameters,
                spec.dropout_key ? fmt::format("dropout_factor(*{}, {}, {})",
                                               writer.pointer(inputs[*spec.dropout_key]), draw,
                                               literal(spec.dropout_rate, DType::Float32))
                                 : "1");
}

}  // namespace einloom::cuda
