#include <algorithm>

#include "einloom/backend/cuda/plan/loop.h"
#include "einloom/backend/cuda/plan/product_tiling.h"

namespace einloom::cuda {
namespace {

class TiledProduct {
 public:
  TiledProduct(const Product& product, const ProductTiling& tiling)
      : product_(product),
        tiling_(tiling),
        tile_(tiling.tile),
        rows_(in_memory_order(product.rows, product.extents, product.lhs.strides)),
        columns_(in_memory_order(product.columns, product.extents, product.rhs.strides)),
        kept_(moving_loops(product.extents, product.out.strides)),
        writer_("product", "product.cuh", product.points()) {}

  void plan(Recipe& recipe) {
    const Extents counts = tile_.counts();
    const Index blocks = count_of(counts, kept_);
    writer_.line("using Sum = {};\nSum* const shared = (Sum*)dynamic_shared_memory();",
                 name_of(product_.accumulator));
    writer_.line("const Count block = blockIdx.x % {0}, part = blockIdx.x / {0};",
                 writer_.count(blocks));
    tile_.write_origin(writer_, "block", kept_);
    write_sums();

    Extents extents = product_.extents;
    for (const int loop : product_.summed) extents[loop] = 1;
    extents.push_back(tiling_.parts);
    Operand out = product_.out;
    out.strides.push_back(0);
    const Operand written =
        tiling_.parts == 1 ? out
                           : recipe.scratch(product_.accumulator, extents,
                                            joined({{static_cast<int>(counts.size())}, kept_}));
    writer_.cover(extents, written.strides);
    const Index exchanged = write_results(written);
    const Index shared = std::max(exchanged, tiling_.stages * tiling_.stage_size());
    writer_.launch(recipe, blocks * tiling_.parts, tiling_.threads(),
                   static_cast<int>(shared * size_of(product_.accumulator)));
    if (tiling_.parts > 1) plan_sum(recipe, extents, {written}, out, product_.accumulator);
  }

 private:
  void write_sums() {
    const ProductTiling::Side& rows = tiling_.rows;
    const ProductTiling::Side& columns = tiling_.columns;
    writer_.line("const Share<Sum, {0}, {1}> rows{{int(threadIdx.x % {1})}};", rows.each,
                 rows.threads);
    writer_.line("const Share<Sum, {0}, {1}> columns{{int(threadIdx.x / {2} % {1})}};",
                 columns.each, columns.threads, rows.threads);
    writer_.line("const int entry = threadIdx.x / {} % {};", rows.threads * columns.threads,
                 tiling_.batch);
    writer_.line("Sum sums[{}][{}] = {{}};", rows.each, columns.each);

    const Index steps = count_of(tile_.counts(), product_.summed);
    const std::string each = writer_.count(divide_up(steps, tiling_.parts));
    const Index rhs_start = tiling_.batch * rows.batch_pitch;
    writer_.line(
        "run_pipeline<{0}>(part * {1}, least((part + 1) * {1}, {2}), [&](Count step, int turn) {{",
        tiling_.stages, each, writer_.count(steps));
    tile_.write_origin(writer_, "step", product_.summed);
    write_fetch(product_.lhs, rows_, rows, 0);
    write_fetch(product_.rhs, columns_, columns, rhs_start);
    writer_.line("}}, [&](int turn) {{\nconst Sum* const tiles = shared + turn * {};",
                 tiling_.stage_size());
    writer_.line(
        "add_products<{}, {}, {}>(sums, tiles + entry * {}, rows, tiles + {} + entry * {}, "
        "columns);\n}});",
        tiling_.depth, rows.pitch, columns.pitch, rows.batch_pitch, rhs_start, columns.batch_pitch);
  }

  void write_fetch(const Operand& operand, const Loops& own, const ProductTiling::Side& side,
                   Index start) {
    Extents local = dense_strides(tile_.sizes, own);
    const Extents steps = dense_strides(tile_.sizes, product_.summed);
    const Extents entries = dense_strides(tile_.sizes, product_.batch);
    for (std::size_t loop = 0; loop < local.size(); ++loop)
      local[loop] += steps[loop] * side.pitch + entries[loop] * side.batch_pitch;
    tile_.write_sweep(
        writer_, moving_loops(tile_.extents, operand.strides), tiling_.threads(), [&] {
          writer_.line("stage(shared + turn * {} + {} + int({}), {} + ({}), is_inside);",
                       tiling_.stage_size(), start, tile_.local_offset(local),
                       writer_.pointer(operand), tile_.global_offset(writer_, operand.strides));
        });
  }

  // The sums pass through shared memory, to leave in the result's order. Returns the room needed.
  Index write_results(Operand out) {
    const Extents local = tile_.padded_strides(kept_);
    const auto at = [&](std::string_view index, const Loops& loops) {
      return writer_.offset(index, tile_.sizes, local, loops);
    };
    writer_.line("__syncthreads();");
    writer_.open_unrolled("i", tiling_.rows.each);
    writer_.open_unrolled("j", tiling_.columns.each);
    writer_.line(
        "if (rows[i] < {} && columns[j] < {}) shared[{} + {} + {}] = sums[i][j]; "
        "}}}}\n__syncthreads();",
        count_of(tile_.sizes, rows_), count_of(tile_.sizes, columns_), at("entry", product_.batch),
        at("rows[i]", rows_), at("columns[j]", columns_));
    const std::string part_stride = writer_.signed_offset(out.strides.back());
    out.strides.pop_back();
    tile_.write_sweep(writer_, kept_, tiling_.threads(), [&] {
      writer_.line("if (is_inside) {}[Offset(part) * {} + {}] = convert<{}>(shared[{}]);",
                   writer_.pointer(out), part_stride, tile_.global_offset(writer_, out.strides),
                   name_of(out.dtype), tile_.local_offset(local));
    });
    return tile_.span(local);
  }

  const Product& product_;
  const ProductTiling& tiling_;
  const Tile& tile_;
  Loops rows_;
  Loops columns_;
  Loops kept_;
  KernelWriter writer_;
};

}  // namespace

Method by_tiles(const Product& product, const Target& target) {
  const ProductTiling tiling = choose_tiling(product, target);
  return {tiling.seconds,
          [product, tiling](Recipe& recipe) { TiledProduct(product, tiling).plan(recipe); }};
}

}  // namespace einloom::cuda
