// A small 3D U-Net learns to find a ball in a noisy volume. The batch is one volume, split in
// space. Usage: unet3d [steps]

#include <cstdio>

#include "einloom/einloom.h"

namespace el = einloom;

namespace {

constexpr el::Index kSide = 32;

// A new ball at each step.
el::Tensor random_ball(const el::Mesh& mesh, const el::Shape& space) {
  el::Tensor distance_squared = el::zeros(mesh, space);
  for (const el::Dimension& dim : space) {
    const auto centre =
        el::random_uniform(mesh, {}, {.minval = 0.25 * kSide, .maxval = 0.75 * kSide});
    distance_squared = distance_squared + el::square(el::range(mesh, dim) - centre);
  }
  return el::to_float(distance_squared < kSide * kSide / 16);
}

el::Tensor block(const el::Tensor& x, el::Index channels) {
  return el::leaky_relu(el::layers::conv3d(x, {"channels", channels}));
}

el::Tensor unet(const el::Tensor& x, el::Index channels, int depth) {
  el::Tensor skip = block(x, channels);
  if (depth == 0) return skip;
  const auto coarse = unet(el::layers::max_pool3d(skip), 2 * channels, depth - 1);
  const auto fine = el::layers::conv3d_transpose(coarse, {"channels", channels});
  return block(el::concat({skip, fine}, "channels"), channels);
}

void train(int steps) {
  const el::Graph graph;
  const el::Mesh mesh(graph, "mesh");
  const el::Shape space{{"x", kSide}, {"y", kSide}, {"z", kSide}};
  const auto ball = random_ball(mesh, space);
  const auto volume = el::random_normal(mesh, space + "channels:1") + ball;

  const auto logits = el::layers::dense(unet(volume, 8, 2), el::Shape());
  const auto loss = el::reduce_mean(el::layers::sigmoid_cross_entropy_with_logits(logits, ball));
  const auto found = el::to_float(logits > 0);
  const auto dice = 2 * el::reduce_sum(found * ball) / el::reduce_sum(found + ball);

  const el::Runtime runtime(graph, {.mesh_shape = "rows:2,cols:2", .layout = "x:rows,y:cols"});
  const auto step =
      runtime.compile({loss, dice}, el::optimize::AdamWOptimizer(3e-3).minimize(loss));
  std::printf("| Step | Loss | Dice score |\n|---|---|---|\n");
  for (int i = 1; i <= steps; ++i) {
    const std::vector<el::Array> figures = step();
    if (i != 1 && i != steps && i % 50 != 0) continue;
    std::printf("| %d | %.3f | %.2f |\n", i, figures[0].item<double>(), figures[1].item<double>());
  }
}

}  // namespace

int main(int argc, char** argv) try {
  train(argc > 1 ? std::stoi(argv[1]) : 150);
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
