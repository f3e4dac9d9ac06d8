#include <algorithm>

#include "einloom/backend/cuda/plan/attention.h"
#include "einloom/backend/cuda/plan/loop.h"

namespace einloom::cuda {
namespace {

// As in kernels/warp_tiles.cuh.
constexpr Index kTileRows = 64;
constexpr int kAttentionThreads = 128;
// The sums of wider heads don't fit in registers.
constexpr Index kWidestHead = 128;

// The next tile is fetched during the work on one, if two of them take little room.
Index attention_stages(const PlacedAttention& attention) {
  return (attention.extents[attention.key] + attention.extents[attention.value]) *
                     size_of(attention.dtype()) <=
                 256
             ? 2
             : 1;
}

// The size of TiledAttention::Shared.
Index attention_shared_bytes(const PlacedAttention& attention, bool is_backward) {
  const Index width = size_of(attention.dtype());
  const auto panel = [&](int loop) {
    return kTileRows * (round_up(attention.extents[loop], 8 * width) * width + 16);
  };
  const Index spare = is_half(attention.dtype()) ? 16 : kTileRows * (kTileRows + 8) * width;
  const Index numbers = (std::max<Index>(std::ssize(attention.spec.bands), 1) + 2) * kTileRows * 4;
  const Index others = numbers + panel(attention.key) + panel(attention.value);
  return attention_stages(attention) * others + panel(attention.key) + spare +
         (is_backward ? panel(attention.value) : 0);
}

// One pass, with its operands by their names in the kernel.
class TiledPass {
 public:
  explicit TiledPass(const PlacedAttention& attention) : attention_(attention) {
    add_rows("q", attention.inputs[0], attention.query, attention.key);
    add_rows("k", attention.inputs[1], attention.memory, attention.key);
    add_rows("v", attention.inputs[2], attention.memory, attention.value);
  }

  TiledPass& add_rows(std::string_view name, const Operand& operand, int position, int channel) {
    is_packed_ &= operand.packs(attention_.extents, channel, 16 / size_of(attention_.dtype()));
    operands_.push_back({name, operand, {attention_.batch, {position}, {channel}}});
    return *this;
  }
  TiledPass& add_numbers(std::string_view name, const Operand& operand) {
    operands_.push_back({name, operand, {attention_.batch, {attention_.query}}});
    return *this;
  }

  void launch(Recipe& recipe) const {
    const bool is_backward = has("dy");
    const Extents& extents = attention_.extents;
    const std::vector<Loops> point{attention_.batch, {attention_.query}, {attention_.memory}};
    const Index batches = count_of(extents, attention_.batch);
    KernelWriter writer(
        is_backward ? "attention_gradient" : "attention", "tiled_attention.cuh",
        static_cast<double>(batches * extents[attention_.query] * extents[attention_.memory]));
    attention_.write_rules(writer, point);
    for (const auto& [name, operand, groups] : operands_)
      attention_.write_operand(writer, name, operand, groups);
    const std::optional<int> bias = attention_.spec.bias;
    if (bias) attention_.write_operand(writer, "bias", attention_.inputs[*bias], point);
    writer.member("using Element = {};", name_of(attention_.dtype()));
    writer.member("static constexpr int kKeySize = {}, kValueSize = {};", extents[attention_.key],
                  extents[attention_.value]);
    writer.member(
        "static constexpr bool kPacked = {}, kHasBias = {}, kWritesResult = {}, kSaves = {};",
        is_packed_, bias.has_value(), has("y"), has("saved_y"));
    writer.member("static constexpr int kStages = {};", attention_stages(attention_));
    writer.line("{}(*this);", is_backward ? "attend_backward" : "attend");
    const Index tiles = divide_up(extents[attention_.query], kTileRows);
    const Index turns =
        is_backward ? 2 * std::max(tiles, divide_up(extents[attention_.memory], kTileRows)) : tiles;
    // Narrow heads have so little work between their waits that they need neighbours.
    const int neighbours =
        std::max(extents[attention_.key], extents[attention_.value]) <= 32 ? 3 : 1;
    writer.launch(recipe, batches * turns, kAttentionThreads,
                  static_cast<int>(attention_shared_bytes(attention_, is_backward)),
                  neighbours + (neighbours > 1 && is_half(attention_.dtype()) ? 1 : 0));
  }

 private:
  struct Named {
    std::string_view name;
    Operand operand;
    std::vector<Loops> groups;
  };
  bool has(std::string_view name) const {
    return std::ranges::count(operands_, name, &Named::name) > 0;
  }

  const PlacedAttention& attention_;
  std::vector<Named> operands_;
  bool is_packed_ = true;
};

// `operands` are in the order of LibraryAttention::Role. Returns false if cuDNN doesn't fit.
bool plan_in_library(Recipe& recipe, const PlacedAttention& attention,
                     const std::vector<Operand>& operands) {
  const prim::AttentionSpec& spec = attention.spec;
  const Extents& extents = attention.extents;
  // Below this its kernels, which take half a second to build, are no faster.
  constexpr Index kShortest = 512;
  if (!recipe.target.uses_cudnn || !is_half(attention.dtype()) || spec.bias || spec.dropout_key ||
      attention.batch.size() > 2 || (!spec.bands.empty() && !attention.is_causal) ||
      std::min(extents[attention.query], extents[attention.memory]) < kShortest) {
    return false;
  }
  using Role = LibraryAttention::Role;
  LibraryAttention call{attention.dtype(), spec.scale, attention.is_causal};
  std::vector<Place> places;
  for (int role = 0; role < std::ssize(operands); ++role) {
    const Operand& operand = operands[role];
    const bool is_memory =
        role == Role::kK || role == Role::kV || role == Role::kDk || role == Role::kDv;
    const bool is_key =
        role == Role::kQ || role == Role::kK || role == Role::kDq || role == Role::kDk;
    Loops loops = joined({attention.batch, {is_memory ? attention.memory : attention.query}});
    if (role != Role::kLogSums) {
      loops.push_back(is_key ? attention.key : attention.value);
      if (operand.dtype != call.dtype || !operand.packs(extents, loops.back(), 8)) return false;
    }
    LibraryAttention::Array array{pick(extents, loops), pick(operand.strides, loops)};
    if (role == Role::kLogSums) {
      array.shape.push_back(1);
      array.strides.push_back(1);
    }
    while (array.shape.size() < 4) {
      array.shape.insert(array.shape.begin(), 1);
      array.strides.insert(array.strides.begin(), 0);
    }
    for (int axis = 2; axis >= 0; --axis) {
      if (array.shape[axis] == 1)
        array.strides[axis] = array.strides[axis + 1] * array.shape[axis + 1];
    }
    if (std::ranges::min(array.strides) <= 0) return false;
    call.arrays.push_back(std::move(array));
    places.push_back(operand.place);
  }
  recipe.launches.push_back({std::move(call), std::move(places)});
  return true;
}

void plan_forward(Recipe& recipe, const PlacedAttention& attention, const Operand* result,
                  std::optional<Place> saved) {
  const std::vector<Operand>& x = attention.inputs;
  const Operand log_sums = attention.saved_log_sums(
      saved ? *saved : recipe.scratch(attention.saved_result({}).place.offset));
  const Operand copy = attention.saved_result(log_sums.place);
  if (plan_in_library(recipe, attention,
                      {x[0], x[1], x[2], result != nullptr ? *result : copy, log_sums})) {
    if (result != nullptr && saved) plan_copy(recipe, attention.extents, *result, copy);
    return;
  }
  TiledPass pass(attention);
  if (result != nullptr) pass.add_rows("y", *result, attention.query, attention.value);
  if (saved)
    pass.add_rows("saved_y", copy, attention.query, attention.value)
        .add_numbers("log_sum", log_sums);
  pass.launch(recipe);
}

}  // namespace

bool suits_tiles(const PlacedAttention& attention, const Target& target) {
  return !attention.mixes() && attention.spec.pass != PlacedAttention::Pass::BiasBackward &&
         std::max(attention.extents[attention.key], attention.extents[attention.value]) <=
             kWidestHead &&
         attention_shared_bytes(attention, true) + 1024 <= target.shared_bytes;
}

void plan_tiled_attention(Recipe& recipe, const PlacedAttention& attention) {
  const std::vector<Operand>& x = attention.inputs;
  const std::vector<Operand>& y = attention.outputs;
  if (attention.spec.pass == PlacedAttention::Pass::Forward)
    return plan_forward(recipe, attention, y.data(), attention.saved);

  const Place saved = attention.saved ? *attention.saved : recipe.scratch(attention.saved_bytes());
  if (!attention.saved) plan_forward(recipe, attention, nullptr, saved);
  const Operand result = attention.saved_result(saved);
  const Operand log_sums = attention.saved_log_sums(saved);
  if (plan_in_library(recipe, attention,
                      {x[0], x[1], x[2], result, log_sums, x.back(), y[0], y[1], y[2]}))
    return;

  Extents extents = attention.extents;
  extents[attention.memory] = extents[attention.key] = 1;
  const Operand means =
      recipe.scratch(DType::Float32, extents, joined({attention.batch, {attention.query}}));
  plan_sum(recipe, extents, {result, x.back()}, means, DType::Float32);
  TiledPass pass(attention);
  pass.add_rows("dy", x.back(), attention.query, attention.value)
      .add_numbers("log_sum", log_sums)
      .add_numbers("mean", means);
  pass.add_rows("dq", y[0], attention.query, attention.key);
  pass.add_rows("dk", y[1], attention.memory, attention.key)
      .add_rows("dv", y[2], attention.memory, attention.value);
  pass.launch(recipe);
}

}  // namespace einloom::cuda
