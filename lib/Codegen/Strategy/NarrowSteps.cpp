// Longer blocks are widened less often, but have more outliers to multiply
// apart. The weights are read to count those.

#include "NarrowSteps.h"
#include "Fuse/Dialect/Tensor/IR/ByteWeights.h"

using namespace mlir;
using namespace mlir::fuse;
using namespace mlir::ftensor;

/// With twice the code, 16 steps would gain only 4% over 8.
constexpr std::array<int64_t, 4> kBlocks{1, 2, 4, 8};

/// Costs are in multiplications, of which a step takes one, and so does
/// widening its sums. An outlier's does both, after looking up where it lies.
constexpr double kOutlierCost = 2.5;
/// Factors of 16 bits take two, and the weights have to be widened.
constexpr double kWideCost = 2.2;

/// Of an average step in each of `kBlocks`. One that does not pay, or that
/// takes too much memory, has `kWideCost`.
using Costs = std::array<double, kBlocks.size()>;

static bool hasKnownWeights(const Product &product) {
  return llvm::all_of(product.rhs, [&](Value factor) {
    return ByteWeights::isKnown(product, factor) &&
           !ByteWeights::isElided(product, factor);
  });
}

static Attribute getShape(const Product &product) {
  SmallVector<int64_t> shape{static_cast<int64_t>(product.rhs.size())};
  for (unsigned loop : product.getAllLoops())
    shape.push_back(product.getInnermost(loop));
  return DenseI64ArrayAttr::get(product.op->getContext(), shape);
}

/// The most outliers for each step. They take memory beside the panels, which a
/// few rows would wait for.
static double limitOutliers(const Product &product) {
  constexpr int64_t kShortRows = 4;
  int64_t rows = product.getInnermost(product.rows);
  return ShapedType::isStatic(rows) && rows <= kShortRows ? 1.0 / 32 : 1.0 / 4;
}

static FailureOr<Costs> estimate(const Product &product, int64_t width) {
  Costs costs, outliers{};
  for (auto [cost, block] : llvm::zip(costs, kBlocks))
    cost = 1 + 1 / static_cast<double>(block);
  auto pays = [](double cost) { return cost < kWideCost; };
  for (Value factor : product.rhs) {
    FailureOr<ByteWeights> weights = ByteWeights::load(product, factor, width);
    if (failed(weights))
      return failure();
    auto steps = static_cast<double>(
        weights->countSteps() * weights->countPanels() * product.rhs.size());
    for (int64_t number : llvm::seq(weights->countPanels())) {
      BytePanel panel = weights->readPanel(number);
      for (auto [cost, share, block] : llvm::zip(costs, outliers, kBlocks)) {
        if (!pays(cost))
          continue;
        int64_t parts = 0;
        for (int64_t step : panel.findOutliers(block))
          parts += panel.countParts(step);
        share += static_cast<double>(parts) / steps;
        cost += kOutlierCost * static_cast<double>(parts) / steps;
        if (!pays(cost) || share > limitOutliers(product))
          cost = kWideCost;
      }
      if (llvm::none_of(costs, pays))
        return costs;
    }
  }
  return costs;
}

static size_t findCheapest(const Costs &costs) {
  return llvm::min_element(costs) - costs.begin();
}

NarrowSteps::NarrowSteps(ArrayRef<Operation *> ops) {
  for (Operation *op : ops) {
    auto kernel = dyn_cast<KernelOp>(op);
    if (!kernel || getStrategy(op) || !isContraction(kernel.getAnchor()))
      continue;
    if (Product product(kernel); hasKnownWeights(product))
      waiting[getShape(product)].push_back(kernel);
  }
}

FailureOr<int64_t> NarrowSteps::choose(const Product &product, int64_t width) {
  SmallVector<KernelOp> layers = std::exchange(waiting[getShape(product)], {});
  SmallVector<Costs> costs;
  Costs totals{};
  for (KernelOp layer : layers) {
    FailureOr<Costs> own = estimate(Product(layer), width);
    if (failed(own))
      return failure();
    costs.push_back(*own);
    for (auto [total, cost] : llvm::zip(totals, *own))
      total += cost;
  }
  size_t common = findCheapest(totals);
  for (auto [layer, own] : llvm::zip(layers, costs)) {
    // A layer that gains nothing from that needs its own function anyway.
    size_t best = own[common] < kWideCost ? common : findCheapest(own);
    chosen[layer] = own[best] < kWideCost ? kBlocks[best] : 0;
  }
  return chosen.lookup(product.op);
}
