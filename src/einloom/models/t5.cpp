#include "einloom/models/t5.h"

#include <algorithm>
#include <bit>

#include "einloom/base/interpreter_lock.h"
#include "einloom/io/file.h"
#include "einloom/io/json.h"
#include "einloom/nn/transformer/attention_layers.h"
#include "einloom/nn/transformer/feed_forward.h"
#include "einloom/ops/creation.h"

namespace einloom::models {

struct T5Config {
  Index vocab_size;
  Index d_model;
  Index encoder_layers;
  Index decoder_layers;
  transformer::SelfAttentionOptions attention;
  transformer::DenseReluDenseOptions feed_forward;
  transformer::StackOptions stack;
  /// The first T5 scales its output and multiplies it by the embedding; later ones have a matrix.
  bool is_tied;
};

namespace {

constexpr std::int32_t kEndToken = 1;
// Far above what T5 was trained on, and low enough that a stray value can't fill the memory.
constexpr Index kMostTokens = 1 << 16;

template <class Read>
auto read_json(const io::Path& path, const Read& read) {
  const io::File file(path, io::File::Mode::Read);
  return io::explained(fmt::format(R"("{}" can't be used)", path.string()),
                       [&] { return read(io::parse_object(file.read_text(0, file.size()))); });
}

std::vector<std::string> activations_of(const std::string& name) {
  if (name == "gated-gelu" || name == "gated-gelu_new") return {"gelu", "linear"};
  if (name == "gated-relu") return {"relu", "linear"};
  if (name == "gated-silu") return {"silu", "linear"};
  if (name != "relu") fail(R"(feed_forward_proj "{}" is not supported)", name);
  return {name};
}

// An absent key has the default of transformers' T5Config.
T5Config config_of(const io::Json& json) {
  const auto get = [&]<class T>(const char* key, const T& usual) {
    if (!json.contains(key) || json[key].is_null()) return usual;
    return io::explained(key, [&] {
      if constexpr (std::is_same_v<T, Index>) return io::integer_from(json[key]);
      return json[key].template get<T>();
    });
  };
  const auto size = [&](const char* key, Index usual) {
    return expect_positive(key, get(key, usual));
  };
  const std::string type = get("model_type", std::string());
  if (type != "t5") fail(R"(its model_type is "{}", not "t5")", type);
  for (const auto& [key, only] : {std::pair("relative_attention_max_distance", Index{128}),
                                  {"pad_token_id", 0},
                                  {"decoder_start_token_id", 0},
                                  {"eos_token_id", kEndToken}}) {
    if (get(key, only) != only) fail("its {} is {}, not {}", key, get(key, only), only);
  }
  const double dropout_rate = get("dropout_rate", 0.1);
  const Index layers = size("num_layers", 6);
  return {size("vocab_size", 32128),
          size("d_model", 512),
          layers,
          size("num_decoder_layers", layers),
          {.num_heads = size("num_heads", 8),
           .key_value_size = size("d_kv", 64),
           .dropout_rate = dropout_rate,
           .relative = {"bias_shared", size("relative_attention_num_buckets", 32)}},
          {.hidden_size = size("d_ff", 2048),
           .dropout_rate = dropout_rate,
           .activation = activations_of(get("feed_forward_proj", std::string("relu")))},
          {.dropout_rate = dropout_rate, .norm_epsilon = get("layer_norm_epsilon", 1e-6)},
          get("scale_decoder_outputs", get("tie_word_embeddings", true))};
}

transformer::Unitransformer side_of(const T5Config& config, bool is_decoder) {
  transformer::Layers block{std::make_shared<transformer::SelfAttention>(config.attention)};
  transformer::UnitransformerOptions options{.d_model = config.d_model,
                                             .input_vocab_size = config.vocab_size,
                                             .autoregressive = is_decoder,
                                             .name = is_decoder ? "decoder" : "encoder",
                                             .vocab_divisor = 1,
                                             .positional_embedding = false};
  if (is_decoder) {
    transformer::SelfAttentionOptions across = config.attention;
    across.relative = {};
    block.push_back(std::make_shared<transformer::EncDecAttention>(across));
    options.output_vocab_size = config.vocab_size;
    options.shared_embedding_and_softmax_weights = config.is_tied;
  }
  block.push_back(std::make_shared<transformer::DenseReluDense>(config.feed_forward));
  const Index layers = is_decoder ? config.decoder_layers : config.encoder_layers;
  return {std::make_shared<transformer::LayerStack>(block, layers, config.stack), options};
}

// "decoder/block_002/layer_001/EncDecAttention/q" is "decoder.block.2.layer.1.EncDecAttention.q".
std::string name_in_file(const std::string& variable) {
  if (variable == "shared/embedding") return "shared.weight";
  if (variable == "decoder/logits/kernel") return "lm_head.weight";
  std::string name;
  for (std::size_t begin = 0, end = 0; end != std::string::npos; begin = end + 1) {
    end = variable.find('/', begin);
    const std::string part = variable.substr(begin, end - begin);
    if (part.starts_with("block_") || part.starts_with("layer_")) {
      name += fmt::format("{}.{}.", part.substr(0, 5), std::stoi(part.substr(6)));
    } else if (part == "rms_norm") {
      name += name.find("block") == std::string::npos ? "final_layer_norm." : "layer_norm.";
    } else if (part != "kernel" && part != "scale") {
      name += part + ".";
    }
  }
  return name + "weight";
}

// A few padded lengths serve all prompts.
Index padded(Index length) {
  return static_cast<Index>(std::bit_ceil<std::uint64_t>(std::max<Index>(length, 16)));
}

}  // namespace

T5::T5(const Mesh& mesh, const io::Path& folder)
    : folder_(folder),
      config_(std::make_shared<T5Config>(read_json(folder / "config.json", config_of))),
      model_(side_of(*config_, false), side_of(*config_, true)),
      generator_(
          mesh, [model = model_](const Tensor& prompts, const transformer::DecodeOptions& options) {
            return model.decode(prompts, options);
          }) {
  const std::size_t before = mesh.graph().all_variables().size();
  const Tensor tokens = zeros(mesh, "length:1", DType::Int32);
  model_.call_simple(tokens, tokens, false, {transformer::Mode::Eval});
  variables_ = mesh.graph().all_variables();
  variables_.erase(variables_.begin(), variables_.begin() + static_cast<std::ptrdiff_t>(before));
  if (variables_.empty()) fail("T5: the graph has a T5 already");
}

void T5::restore(const Runtime& runtime) const {
  const io::Path index = folder_ / "model.safetensors.index.json";
  std::map<std::string, std::string> files;
  if (std::filesystem::exists(index)) {
    files = read_json(index, [](const io::Json& json) {
      return json.at("weight_map").get<std::map<std::string, std::string>>();
    });
  }
  // By file, and by whether it has the axes the other way round, as all but the embedding have.
  std::map<std::pair<io::Path, bool>, std::map<std::string, Tensor>> groups;
  std::vector<VariableSet> sets;
  interpreter_lock.holding([&] {
    for (const Tensor& variable : variables_) {
      const std::string name = name_in_file(stored_variable(variable).name());
      const io::Path file = files.contains(name) ? files[name] : "model.safetensors";
      groups[{folder_ / file.filename(), name != "shared.weight"}].emplace(name, variable);
    }
    for (const auto& [source, named] : groups) sets.push_back(runtime.variables(named));
  });
  for (auto set = sets.begin(); const auto& [source, named] : groups) {
    const VariableSet& variables = *set++;
    source.second ? variables.restore_transposed(source.first) : variables.restore(source.first);
  }
}

std::vector<Tokens> T5::generate(const Runtime& runtime, const std::vector<Tokens>& prompts,
                                 Index max_new_tokens, const Sampling& sampling) {
  if (max_new_tokens < 0 || max_new_tokens > kMostTokens) {
    fail("max_new_tokens is {}, but must be from 0 to {}", max_new_tokens, kMostTokens);
  }
  Index longest = 1;
  for (const Tokens& prompt : prompts) {
    longest = std::max(longest, std::ssize(prompt));
    if (longest > kMostTokens) fail("a prompt has {} tokens, more than {}", longest, kMostTokens);
    for (const std::int32_t token : prompt) {
      if (token < 0 || token >= config_->vocab_size) {
        fail("a prompt has the token {}, but the vocabulary has {}", token, config_->vocab_size);
      }
    }
  }
  std::vector<Tokens> answers = generator_(runtime, prompts, padded(longest),
                                           padded(max_new_tokens), max_new_tokens, sampling);
  for (Tokens& answer : answers) {
    const auto end = std::ranges::find(answer, kEndToken);
    if (end != answer.end()) answer.erase(end + 1, answer.end());
  }
  return answers;
}

}  // namespace einloom::models
