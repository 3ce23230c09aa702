// Dense layers, batched products and convolutions as a contraction for each
// right factor, and an epilogue on their sums.

#include "Fuse/Dialect/Tensor/IR/ByteWeights.h"
#include "Fuse/Dialect/Tensor/IR/Dot.h"
#include "Fuse/Dialect/Tensor/IR/ScheduleBuilder.h"
#include "Fuse/Dialect/Tensor/IR/Widening.h"
#include "Outliers.h"
#include "PackWeights.h"
#include "Scalars.h"

using namespace mlir;
using namespace mlir::fuse;
using namespace mlir::ftensor;
using Emitter = ImplicitLocOpBuilder;
using Values = SmallVector<Value>;

/// The left factor is copied once in a task, and a right one once in a panel.
constexpr int64_t kTaskLevel = 1, kPanelLevel = 2;

/// Computes `factor` at each point of `loops`.
static LoopTensor copyFactor(KernelFunction &function, const Product &product,
                             Value factor, ArrayRef<unsigned> loops,
                             ArrayRef<int64_t> vector = {}) {
  const Kernel &kernel = product.kernel;
  if (factor == product.lhs && getWindows(kernel))
    return copyWindows(function, kernel.sources.front(), loops, vector);
  SmallVector<LoopTensor> sources(kernel.sources.size());
  for (unsigned used : getUsedArguments(factor))
    sources[used] = function.addInput(kernel.sources[used]);
  return emitPrologue(function, sources, factor, loops);
}

static LoopTensor startSums(KernelFunction &function, const Product &product) {
  return function.fill(
      function.addTemporary(product.getResultLoops(), product.sumType),
      emitConstant(function.getBuilder(), 0, product.sumType));
}

static func::CallOp lowerToScalars(const Product &product,
                                   ScalarStrategyAttr strategy,
                                   Lowering &lowering) {
  KernelOp op = product.op;
  KernelFunction function(getKernelKind(op), op.getLoc(), product.kernel.loops);
  auto read = [&](Value factor, ArrayRef<unsigned> loops) {
    std::optional<Access> source = product.getReadableFactor(factor, loops);
    return source ? function.addInput(*source)
                  : copyFactor(function, product, factor, loops);
  };
  LoopTensor lhs = read(product.lhs, product.getLhsLoops());
  SmallVector<LoopTensor> sums;
  for (Value factor : product.rhs) {
    LoopTensor rhs = read(factor, product.getRhsLoops());
    function.addFlops(2, product.getAllLoops());
    sums.push_back(function.contract(product.getAllLoops(), lhs, rhs,
                                     startSums(function, product)));
  }
  ValueRange results =
      emitEpilogue(function, op, product.kernel, product.getResultLoops(), sums,
                   [](Emitter &, ValueRange values) { return Values(values); });
  return scheduleAndFinish(function, results, strategy, lowering);
}

/// What must be added to a byte of `factor` for it to fit `element`.
static int64_t getShift(Value factor, Type element) {
  Type byte = stripWidening(factor).getType();
  if (!byte.isInteger(8) || !element.isInteger(8) || byte == element)
    return 0;
  return element.isUnsignedInteger() ? 128 : -128;
}

namespace {
class TiledProduct {
public:
  TiledProduct(const Product &product, ProductStrategyAttr strategy,
               Lowering &lowering)
      : product(product), op(product.op), strategy(strategy),
        lowering(lowering),
        groupSize(strategy.getInnerLoop().getMicroKernel().getK()),
        function(getKernelKind(op), op.getLoc(), getGroupedLoops()),
        count(product.getResultLoops().size()), row(count - 2),
        column(count - 1) {}

  /// Null after an error.
  func::CallOp lower() {
    Type lhsElement = strategy.getLhs().getElement();
    LoopTensor lhs =
        read(product.lhs, strategy.getLhs(), product.getLhsLoops(), kTaskLevel);
    int64_t shift = groupSize > 1 ? getShift(product.lhs, lhsElement) : 0;
    LoopList domain = product.getAllLoops();
    SmallVector<LoopTensor> sums, columnSums;
    for (auto [value, factor] : llvm::zip(product.rhs, strategy.getRhs())) {
      FailureOr<Outliers> outliers = Outliers();
      if (getNarrowSteps(strategy.getInnerLoop()) != 0)
        outliers = findOutliers(product, value, strategy, lowering);
      if (failed(outliers))
        return nullptr;
      LoopTensor rhs = read(value, factor, product.getRhsLoops(), kPanelLevel,
                            outliers->marks);
      if (shift != 0)
        columnSums.push_back(readColumnSums(function, product,
                                            *product.getPackableFactor(value),
                                            strategy, lowering));
      LoopTensor start = startSums(function, product);
      scheduleZeros(start.tensor.getDefiningOp());
      if (outliers->marks)
        start = addOutliers(lhs, *outliers, factor, start);
      function.addFlops(2 * groupSize, domain);
      sums.push_back(groupSize == 1 ? function.contract(domain, lhs, rhs, start)
                                    : function.dot(domain, lhs, lhsElement, rhs,
                                                   factor.getElement(), start));
      scheduleSums(sums.back().tensor.getDefiningOp(), factor);
    }

    // sum(a * w) = sum((a + shift) * w) - shift * sum(w)
    size_t numSums = sums.size();
    auto undoShift = [&](Emitter &b, ValueRange values) {
      Values exact(values.take_front(numSums));
      for (auto [sum, weights] : llvm::zip(exact, values.drop_front(numSums)))
        sum = emitAdd(
            b, sum,
            arith::MulIOp::create(b, weights,
                                  arith::ConstantIntOp::create(b, -shift, 32)));
      return exact;
    };
    sums.append(columnSums);
    ResultRange results =
        emitEpilogue(function, op, product.kernel, product.getResultLoops(),
                     sums, undoShift);
    scheduleEpilogue(results.front().getOwner());
    return function.finish(results, lowering.library, lowering.caller);
  }

private:
  DepthSplit splitDepth() const {
    return {product.getInnermost(product.depth), groupSize};
  }

  /// The kernel's loops, of which the last of depth counts groups.
  SmallVector<Loop, 4> getGroupedLoops() const {
    SmallVector<Loop, 4> loops = product.kernel.loops;
    if (groupSize > 1)
      loops[product.depth.back()].extent = splitDepth().length;
    return loops;
  }

  LoopTensor read(Value value, FactorAttr factor, ArrayRef<unsigned> loops,
                  int64_t level, Value omitted = nullptr) {
    if (factor.getLayout() == Layout::InPlace)
      return function.addInput(*product.getReadableFactor(value, loops));
    if (factor.getLayout() == Layout::Packed)
      return readPacked(function, product, *product.getPackableFactor(value),
                        factor.getElement(), strategy, lowering, omitted);
    LoopTensor copy =
        groupSize > 1
            ? copyInGroups(value, loops, factor.getElement())
            : copyFactor(function, product, value, loops, factor.getVector());
    ScheduleBuilder(copy.tensor.getDefiningOp(), level)
        .attachVectorLoops(projectTile(factor.getVector(), loops));
    return copy;
  }

  LoopTensor copyInGroups(Value factor, ArrayRef<unsigned> loops,
                          Type element) {
    SmallVector<unsigned> used = getUsedArguments(factor);
    SmallVector<LoopTensor> inputs;
    for (int64_t place : llvm::seq(groupSize)) {
      for (unsigned number : used) {
        Access source = product.kernel.sources[number];
        if (std::optional<unsigned> dim = source.find(product.depth.back()))
          source.dims[*dim].offset += splitDepth().getStart(place);
        inputs.push_back(function.addInput(source));
      }
    }
    int64_t shift = getShift(factor, element);
    auto body = [&](Emitter &b, ValueRange values) {
      Values terms;
      for (int64_t place : llvm::seq(groupSize)) {
        ValueRange own = values.slice(place * used.size(), used.size());
        Value term = emitScalars(b, factor, [&](unsigned number) {
          return own[llvm::find(used, number) - used.begin()];
        })[0];
        if (shift != 0)
          term = emitAdd(b, term, arith::ConstantIntOp::create(b, shift, 32));
        terms.push_back(term);
      }
      return Values{emitGroup(b, terms, element)};
    };
    return function.map(
        loops, inputs,
        function.addTemporary(loops, getGroupType(element, groupSize)),
        body)[0];
  }

  /// Multiplies the steps that the panels omit, and widens the sums of each.
  LoopTensor addOutliers(const LoopTensor &lhs, const Outliers &outliers,
                         FactorAttr factor, const LoopTensor &start) {
    int64_t width = strategy.getTileColumns();
    LoopTensor sums =
        function.dot(product.getAllLoops(), lhs, strategy.getLhs().getElement(),
                     readOutliers(function, product, outliers, width),
                     factor.getElement(), start);
    Operation *dot = sums.tensor.getDefiningOp();
    ScheduleBuilder schedule(dot, getSumsLevel(dot));
    if (interleavesPanels())
      schedule.add(Tiling::Peeled, makeTile(count, 0, {{column, width}}));
    if (hasDepthBlocks())
      addRowTiles(schedule);
    schedule.attach(getRegisterTile(count + 1));
    dot->setAttr(kInnerLoopAttr,
                 InnerLoopAttr::get(op->getContext(),
                                    strategy.getInnerLoop().getMicroKernel(),
                                    /*block=*/1, /*unroll=*/1, {},
                                    /*prefetch_operands=*/false));
    return sums;
  }

  /// With blocks of depth, the sums walk down the rows by themselves, once for
  /// each block. Otherwise they do so with the epilogue.
  bool hasDepthBlocks() const { return strategy.getDepthBlock() != 0; }
  /// Each block of depth then walks along the panels too.
  bool interleavesPanels() const {
    return hasDepthBlocks() && strategy.getTaskPanels() > 1;
  }

  void addRowTiles(ScheduleBuilder &schedule) const {
    schedule.addRowTiles(row, strategy.getTileRows(), strategy.getLowerTiles());
  }

  /// The levels up to those that the sums have to themselves.
  ScheduleBuilder shareLevels(Operation *result) const {
    int64_t width = strategy.getTileColumns();
    ScheduleBuilder schedule(result, 0);
    schedule.add(Tiling::Tasks,
                 makeTile(count, 1,
                          {{row, strategy.getTaskRows()},
                           {column, width * strategy.getTaskPanels()}}));
    if (!interleavesPanels())
      schedule.add(Tiling::Peeled, makeTile(count, 0, {{column, width}}));
    if (!hasDepthBlocks())
      addRowTiles(schedule);
    return schedule;
  }

  void scheduleEpilogue(Operation *epilogue) const {
    shareLevels(epilogue).attachVectorLoops(
        makeTile(count, 1, {{column, strategy.getTileColumns()}}));
  }

  int64_t getSumsLevel(Operation *sums) const {
    return shareLevels(sums).end();
  }

  Tile getRegisterTile(size_t loops) const {
    return makeTile(
        loops, 1,
        {{row, strategy.getTileRows()}, {column, strategy.getTileColumns()}});
  }

  void scheduleZeros(Operation *zeros) const {
    ScheduleBuilder start(zeros, getSumsLevel(zeros));
    if (hasDepthBlocks())
      start.attachVectorLoops(
          makeTile(count, 1, {{column, strategy.getTileColumns()}}));
    else
      start.attach(getRegisterTile(count));
  }

  /// `sums` has the loops of a result, and then those of depth.
  void scheduleSums(Operation *sums, FactorAttr rhs) const {
    size_t all = count + product.depth.size();
    int64_t width = strategy.getTileColumns();
    ScheduleBuilder steps(sums, getSumsLevel(sums));
    steps.compensate(Tile(all, 1), strategy.getSumBlock());
    if (hasDepthBlocks()) {
      steps.add(Tiling::Loops,
                makeTile(all, 0, {{all - 1, strategy.getDepthBlock()}}));
      if (interleavesPanels())
        steps.add(Tiling::Peeled, makeTile(all, 0, {{column, width}}));
      addRowTiles(steps);
    }
    Tile depth(count, 0);
    depth.resize(all, 1);
    steps.add(Tiling::Loops, depth).attach(getRegisterTile(all));

    InnerLoopAttr loop = strategy.getInnerLoop();
    if (rhs.getLayout() != Layout::Packed)
      loop = InnerLoopAttr::get(loop.getContext(), loop.getMicroKernel(),
                                loop.getBlock(), loop.getUnroll(), {},
                                loop.getPrefetchOperands());
    sums->setAttr(kInnerLoopAttr, loop);
  }

  const Product &product;
  KernelOp op;
  ProductStrategyAttr strategy;
  Lowering &lowering;
  int64_t groupSize;
  KernelFunction function;
  /// The loops of a result, and the positions of the register tile's.
  size_t count, row, column;
};
} // namespace

func::CallOp fuse::lowerProduct(KernelOp op, StrategyAttrInterface strategy,
                                Lowering &lowering) {
  Product product(op);
  if (auto tiled = dyn_cast<ProductStrategyAttr>(strategy))
    return TiledProduct(product, tiled, lowering).lower();
  return lowerToScalars(product, cast<ScalarStrategyAttr>(strategy), lowering);
}
