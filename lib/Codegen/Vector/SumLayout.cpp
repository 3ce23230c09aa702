// Shuffles a tile's rows into bands before its loops, and back after them.

#include "SumLayout.h"

using namespace mlir;
using namespace mlir::fuse;
using Emitter = ImplicitLocOpBuilder;

Value fuse::extractLanes(Emitter &b, Value whole, int64_t start,
                         int64_t count) {
  return b.createOrFold<vector::ExtractStridedSliceOp>(
      whole, ArrayRef(start), ArrayRef(count), ArrayRef<int64_t>{1});
}

Value fuse::insertLanes(Emitter &b, Value part, Value whole, int64_t start) {
  return b.createOrFold<vector::InsertStridedSliceOp>(
      part, whole, ArrayRef(start), ArrayRef<int64_t>{1});
}

static Value makeZeros(Emitter &b, VectorType type) {
  return arith::ConstantOp::create(b, b.getZeroAttr(type));
}

SumLayout::SumLayout(VectorType tile, ftensor::MicroKernelAttr instruction)
    : tile(tile), m(instruction ? instruction.getM() : 1),
      n(instruction ? instruction.getN() : getWidth()) {}

SmallVector<int64_t> SumLayout::getRows(int64_t band) const {
  return llvm::map_to_vector(llvm::seq(m), [&](int64_t place) {
    return std::min(band * m + place, getHeight() - 1);
  });
}

SmallVector<int64_t> SumLayout::locate(int64_t index) const {
  SmallVector<int64_t> position(tile.getRank() - 1, 0);
  position.back() = index;
  return position;
}

Value SumLayout::toBands(Emitter &b, Value rows) const {
  SmallVector<int64_t> shape(tile.getShape().drop_back(2));
  shape.append({countBands(), m * getWidth()});
  Value bands = makeZeros(b, VectorType::get(shape, tile.getElementType()));
  auto order = llvm::map_to_vector(llvm::seq(shape.back()), [&](int64_t lane) {
    return lane / n % m * getWidth() + lane / (m * n) * n + lane % n;
  });
  for (int64_t band : llvm::seq(countBands())) {
    Value joined =
        makeZeros(b, VectorType::get(shape.back(), tile.getElementType()));
    for (auto [place, row] : llvm::enumerate(getRows(band)))
      joined =
          insertLanes(b, b.createOrFold<vector::ExtractOp>(rows, locate(row)),
                      joined, static_cast<int64_t>(place) * getWidth());
    bands = b.createOrFold<vector::InsertOp>(
        b.createOrFold<vector::ShuffleOp>(joined, joined, order), bands,
        locate(band));
  }
  return bands;
}

Value SumLayout::toRows(Emitter &b, Value bands) const {
  Value rows = makeZeros(b, tile);
  for (int64_t row : llvm::seq(getHeight())) {
    auto order = llvm::map_to_vector(llvm::seq(getWidth()), [&](int64_t lane) {
      return lane / n * m * n + row % m * n + lane % n;
    });
    Value band = vector::ExtractOp::create(b, bands, locate(row / m));
    rows = vector::InsertOp::create(
        b, vector::ShuffleOp::create(b, band, band, order), rows, locate(row));
  }
  return rows;
}

void SumLayout::applyTo(vector::ContractionOp op,
                        ArrayRef<scf::ForOp> nest) const {
  if (!joinsRows())
    return;
  OpOperand &start = nest.empty()
                         ? op.getAccMutable()
                         : scf::ForOp(nest.back()).getInitArgsMutable()[0];
  Operation *steps = start.getOwner();
  Emitter b(op.getLoc(), steps);
  start.set(toBands(b, start.get()));
  Type type = start.get().getType();
  op.getResult().setType(type);
  for (scf::ForOp loop : nest) {
    loop.getRegionIterArg(0).setType(type);
    loop.getResult(0).setType(type);
  }

  Value bands = steps->getResult(0);
  SmallVector<OpOperand *> uses(llvm::make_pointer_range(bands.getUses()));
  b.setInsertionPointAfter(steps);
  Value rows = toRows(b, bands);
  for (OpOperand *use : uses)
    use->set(rows);
}
