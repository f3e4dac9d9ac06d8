// Trains a classifier with one hidden layer on Fashion-MNIST, split over a 2×2 mesh.
// Usage: fashion_mnist [epochs] [data folder]

#include <zlib.h>

#include <cstdio>
#include <memory>

#include "einloom/einloom.h"

namespace el = einloom;

namespace {

constexpr el::Index kBatch = 100;

// The bytes that follow the header of a gzipped IDX file.
el::Array read_idx(const std::string& path, int header_bytes, el::Extents shape) {
  el::Array array(el::DType::UInt8, std::move(shape));
  const std::unique_ptr<gzFile_s, int (*)(gzFile)> file(gzopen(path.c_str(), "rb"), gzclose);
  if (!file || gzseek(file.get(), header_bytes, SEEK_SET) < 0 ||
      gzread(file.get(), array.raw_data(), array.size()) != array.size()) {
    throw el::OSError("can't read " + path + ": install dataset-fashion-mnist");
  }
  return array;
}

std::vector<el::Feeds> load_batches(const std::string& prefix, el::Index count) {
  const el::Array images = read_idx(prefix + "-images-idx3-ubyte.gz", 16, {count, 784});
  const el::Array labels = read_idx(prefix + "-labels-idx1-ubyte.gz", 8, {count});
  std::vector<el::Feeds> batches;
  for (el::Index i = 0; i < count; i += kBatch) {
    batches.push_back(
        {{"images", images.slice(0, i, kBatch)}, {"labels", labels.slice(0, i, kBatch)}});
  }
  return batches;
}

void train(int epochs, const std::string& folder) {
  const el::Graph graph;
  const el::Mesh mesh(graph, "my_mesh");
  const el::Dimension batch{"batch", kBatch};
  const auto images = el::placeholder(mesh, "images", {batch, {"pixels", 784}}) / 255;
  const auto labels = el::placeholder(mesh, "labels", {batch}, el::DType::Int32);

  const auto hidden =
      el::layers::dense(images, "hidden:1024", {.activation = el::relu, .name = "hidden"});
  const auto logits = el::layers::dense(hidden, "classes:10", {.name = "logits"});
  const auto loss =
      el::reduce_mean(el::layers::softmax_cross_entropy_with_logits(logits, labels, "classes"));
  const auto right = el::reduce_sum(el::equal(el::argmax(logits, "classes"), labels));

  const el::Runtime runtime(graph,
                            {.mesh_shape = "rows:2,cols:2", .layout = "batch:rows,hidden:cols"});
  const auto step = runtime.compile({loss}, el::optimize::AdamWOptimizer(1e-3).minimize(loss));
  const auto count_right = runtime.compile({right});
  std::printf("%s kernels\n", std::string(el::cpu::instruction_set()).c_str());

  const auto training = load_batches(folder + "/train", 60000);
  const auto test = load_batches(folder + "/t10k", 10000);
  for (int epoch = 1; epoch <= epochs; ++epoch) {
    for (std::size_t i = 0; i < training.size(); ++i) {
      const auto value = step(training[i])[0].item<double>();
      const std::string bar(30 * (i + 1) / training.size(), '#');
      if (i % 20 == 19) std::fprintf(stderr, "\r[%-30s] loss %.3f ", bar.c_str(), value);
    }
    double total = 0;
    for (const el::Feeds& feeds : test) total += count_right(feeds)[0].item<double>();
    std::printf("Epoch %d: test accuracy %.2f%%\n", epoch, 100 * total / (kBatch * test.size()));
  }
}

}  // namespace

int main(int argc, char** argv) try {
  train(argc > 1 ? std::stoi(argv[1]) : 8,
        argc > 2 ? argv[2] : "/usr/share/datasets/fashion-mnist");
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
