// Lists the outliers of constant weights, and passes the lists to a kernel.

#include "Outliers.h"
#include "Fuse/Dialect/Tensor/IR/ByteWeights.h"
#include "Fuse/Dialect/Tensor/IR/SparsePanelsOp.h"
#include "PackWeights.h"

using namespace mlir;
using namespace mlir::fuse;
using namespace mlir::ftensor;

template <typename T>
static Value createConstant(ImplicitLocOpBuilder &b, ArrayRef<int64_t> shape,
                            const SmallVector<T> &elements) {
  auto type = RankedTensorType::get(shape, b.getIntegerType(8 * sizeof(T)));
  return fgraph::ConstantOp::create(
      b, DenseElementsAttr::get(type, ArrayRef(elements)));
}

static Outliers listOutliers(ImplicitLocOpBuilder &b,
                             const ByteWeights &weights, int64_t width,
                             int64_t block) {
  int64_t panels = weights.countPanels(), depth = weights.countSteps();
  SmallVector<uint8_t> marks(panels * depth);
  SmallVector<uint32_t> starts{0}, steps, groups;
  for (int64_t number : llvm::seq(panels)) {
    BytePanel panel = weights.readPanel(number);
    for (int64_t step : panel.findOutliers(block)) {
      marks[number * depth + step] = 1;
      for (ArrayRef<uint32_t> row : panel.splitStep(step)) {
        steps.push_back(step);
        llvm::append_range(groups, row);
      }
    }
    starts.push_back(steps.size());
  }
  // An entry of no panel keeps the lists from being empty.
  auto count = std::max<int64_t>(starts.back(), 1);
  steps.resize(count);
  groups.resize(count * width);
  Value list = createConstant(b, count, steps);
  return {createConstant(b, {panels, depth}, marks),
          createConstant(b, panels + 1, starts), list,
          createConstant(b, {count, width}, groups),
          tensor::DimOp::create(b, list, 0)};
}

/// All that the outliers of a constant depend on.
static SmallVector<int64_t> describeLayout(const Product &product,
                                           const Access &weights, int64_t width,
                                           int64_t block) {
  SmallVector<int64_t> layout{width, block};
  LoopList loops = product.getRhsLoops();
  for (const Dim &dim : weights.dims) {
    layout.append({dim.extent.getStatic(), dim.offset, dim.step});
    layout.push_back(dim.loop ? llvm::find(loops, *dim.loop) - loops.begin()
                              : -1);
    layout.push_back(dim.loop ? product.getInnermost(*dim.loop) : 1);
  }
  return layout;
}

FailureOr<Outliers> fuse::findOutliers(const Product &product, Value factor,
                                       ProductStrategyAttr strategy,
                                       Lowering &lowering) {
  int64_t width = strategy.getTileColumns();
  int64_t block = getNarrowSteps(strategy.getInnerLoop());
  Access access = *product.getPackableFactor(factor);
  // Layers in any region may share them.
  auto b = ImplicitLocOpBuilder::atBlockBegin(
      lowering.caller.getUnknownLoc(),
      &product.op->getParentOfType<func::FuncOp>().front());
  Attribute layout =
      b.getDenseI64ArrayAttr(describeLayout(product, access, width, block));
  auto known = [&](StringRef name) -> Value & {
    return lowering.packs[{b.getStringAttr(name), access.buffer, layout}];
  };
  if (!known("marks")) {
    FailureOr<ByteWeights> weights = ByteWeights::load(product, factor, width);
    if (failed(weights))
      return failure();
    Outliers found = listOutliers(b, *weights, width, block);
    known("marks") = found.marks;
    known("starts") = found.starts;
    known("steps") = found.steps;
    known("groups") = found.groups;
    known("count") = found.count;
  }
  return Outliers{known("marks"), known("starts"), known("steps"),
                  known("groups"), known("count")};
}

LoopTensor fuse::readOutliers(KernelFunction &function, const Product &product,
                              const Outliers &outliers, int64_t width) {
  ImplicitLocOpBuilder &b = function.getBuilder();
  LoopList loops = product.getRhsLoops();
  // As [..., panel, step, column].
  auto shape = llvm::map_to_vector(loops, [&](unsigned loop) {
    return function.getLoops()[loop].extent.getStatic();
  });
  int64_t columns = std::exchange(shape.back(), width);
  shape.insert(shape.end() - 2, llvm::divideCeilSigned(columns, width));

  Type i32 = b.getI32Type();
  Dim entries{Extent(outliers.count)};
  Dim bounds{llvm::product_of(ArrayRef(shape).drop_back(2)) + 1};
  Value starts = function.addBuffer({outliers.starts, i32, {bounds}});
  Value steps = function.addBuffer({outliers.steps, i32, {entries}});
  Value groups = function.addBuffer({outliers.groups, i32, {entries, {width}}});
  return unpackPanels(function,
                      SparsePanelsOp::create(b,
                                             RankedTensorType::get(shape, i32),
                                             starts, steps, groups),
                      i32, loops, /*numDepthLoops=*/1);
}
