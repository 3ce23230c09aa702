// Reads constant weights panel by panel, and finds the steps that are too large
// for sums of 16 bits. All loops over columns are meant to vectorize.

#include "Fuse/Dialect/Tensor/IR/ByteWeights.h"
#include "mlir/IR/DialectResourceBlobManager.h"

using namespace mlir;
using namespace mlir::ftensor;

/// 255 * 128 fits i16 with either sign, and 255 * 129 with neither.
constexpr int16_t kMaxLoad = 128;

BytePanel::BytePanel(SmallVector<int8_t, 0> bytes, int64_t width)
    : width(width), weights(std::move(bytes)), loads(weights.size()) {
  for (size_t half = 0; half < weights.size(); half += 2 * width) {
    const int8_t *first = &weights[half], *second = first + width;
    int16_t *positive = &loads[half], *negative = positive + width;
    for (int64_t column = 0; column < width; ++column) {
      int x = int{first[column]}, y = int{second[column]};
      positive[column] = static_cast<int16_t>(std::max(x, 0) + std::max(y, 0));
      negative[column] = static_cast<int16_t>(positive[column] - x - y);
    }
  }
}

static bool fits(ArrayRef<int16_t> loads) {
  int16_t most = 0;
  for (int16_t load : loads)
    most = std::max(most, load);
  return most <= kMaxLoad;
}

/// By how much `totals` would pass their bounds without `loads`.
static int sumExcess(ArrayRef<int16_t> totals, ArrayRef<int16_t> loads) {
  int excess = 0;
  for (size_t i = 0; i < totals.size(); ++i)
    excess += std::max(totals[i] - loads[i] - kMaxLoad, 0);
  return excess;
}

static void addLoads(MutableArrayRef<int16_t> totals, ArrayRef<int16_t> loads,
                     int sign) {
  for (size_t i = 0; i < totals.size(); ++i)
    totals[i] = static_cast<int16_t>(totals[i] + sign * loads[i]);
}

SmallVector<int64_t> BytePanel::findOutliers(int64_t block) const {
  int64_t steps = static_cast<int64_t>(weights.size()) / (kGroup * width);
  SmallVector<int64_t> outliers, kept;
  SmallVector<int16_t> totals;
  for (int64_t first = 0; first < steps; first += block) {
    auto own = llvm::seq(first, std::min(first + block, steps));
    totals.assign(kGroup * width, 0);
    for (int64_t step : own)
      addLoads(totals, getLoads(step), 1);
    kept.assign(own.begin(), own.end());
    while (!fits(totals)) {
      auto excess = llvm::map_to_vector<16>(kept, [&](int64_t step) {
        return sumExcess(totals, getLoads(step));
      });
      int64_t &worst = kept[llvm::min_element(excess) - excess.begin()];
      addLoads(totals, getLoads(worst), -1);
      outliers.push_back(worst);
      kept.erase(&worst);
    }
  }
  llvm::sort(outliers);
  return outliers;
}

int64_t BytePanel::countParts(int64_t step) const {
  return fits(getLoads(step)) ? 1 : 2;
}

SmallVector<SmallVector<uint32_t>, 2> BytePanel::splitStep(int64_t step) const {
  // One weight of each half always fits.
  SmallVector<SmallVector<uint32_t>, 2> rows(countParts(step),
                                             SmallVector<uint32_t>(width));
  const int8_t *next = &weights[step * kGroup * width];
  for (int64_t place : llvm::seq(kGroup))
    for (uint32_t &group : rows[place % rows.size()])
      group |= uint32_t{static_cast<uint8_t>(*next++)} << (8 * place);
  return rows;
}

bool ByteWeights::isKnown(const Product &product, Value factor) {
  std::optional<Access> weights = product.getPackableFactor(factor);
  return weights && weights->elementType.isSignlessInteger(8) &&
         weights->buffer.getDefiningOp<fgraph::ConstantOp>() &&
         product.batch.empty() && product.depth.size() == 1 &&
         llvm::all_of(weights->dims, [](const Dim &dim) {
           return dim.extent.isStatic() && dim.shift == 0;
         });
}

static TypedAttr getValue(const Access &weights) {
  return weights.buffer.getDefiningOp<fgraph::ConstantOp>().getValue();
}

bool ByteWeights::isElided(const Product &product, Value factor) {
  auto resource = dyn_cast<DenseResourceElementsAttr>(
      getValue(*product.getPackableFactor(factor)));
  return resource && resource.getData().empty();
}

FailureOr<ByteWeights> ByteWeights::load(const Product &product, Value factor,
                                         int64_t width) {
  Access access = *product.getPackableFactor(factor);
  auto data =
      fgraph::ConstantData::load(getValue(access), product.op->getLoc());
  if (failed(data))
    return failure();
  SmallVector<int64_t> strides(product.kernel.loops.size());
  int64_t start = 0, stride = 1;
  for (const Dim &dim : llvm::reverse(access.dims)) {
    start += dim.offset * stride;
    if (dim.loop)
      strides[*dim.loop] += dim.step * stride;
    stride *= dim.extent.getStatic();
  }

  ByteWeights weights(std::move(*data),
                      {product.getInnermost(product.depth), BytePanel::kGroup},
                      width);
  weights.depthStride = strides[product.depth.back()];
  weights.columnStride = strides[product.columns.back()];
  SmallVector<int64_t> starts{start};
  for (unsigned loop : ArrayRef(product.columns).drop_back())
    for (int64_t outer : std::exchange(starts, {}))
      for (int64_t i : llvm::seq(product.getInnermost(loop)))
        starts.push_back(outer + i * strides[loop]);
  int64_t columns = product.getInnermost(product.columns);
  for (int64_t outer : starts)
    for (int64_t first = 0; first < columns; first += width)
      weights.panels.push_back({outer + first * weights.columnStride,
                                std::min(width, columns - first)});
  return weights;
}

BytePanel ByteWeights::readPanel(int64_t panel) const {
  auto [offset, columns] = panels[panel];
  // Zeros stand for repeated terms, and for columns past the last.
  SmallVector<int8_t, 0> bytes(split.length * BytePanel::kGroup * width);
  for (int64_t place : llvm::seq(BytePanel::kGroup)) {
    for (int64_t step = split.countRepeated(place); step < split.length;
         ++step) {
      const char *from =
          &data.bytes()[offset + (split.getStart(place) + step) * depthStride];
      int8_t *to = &bytes[(step * BytePanel::kGroup + place) * width];
      if (columnStride == 1)
        std::memcpy(to, from, columns);
      else
        for (int64_t column : llvm::seq(columns))
          to[column] = static_cast<int8_t>(from[column * columnStride]);
    }
  }
  return {std::move(bytes), width};
}
