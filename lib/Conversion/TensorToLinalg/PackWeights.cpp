// Panels of weights as wide as the register tile, and the sums of columns.

#include "PackWeights.h"
#include "Fuse/Dialect/Tensor/IR/Dot.h"
#include "Fuse/Dialect/Tensor/IR/ScheduleBuilder.h"
#include "Scalars.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"

using namespace mlir;
using namespace mlir::fuse;
using namespace mlir::ftensor;
using Emitter = ImplicitLocOpBuilder;

Value fuse::finishOnce(KernelFunction &function, const LoopTensor &result,
                       const Access &weights, Lowering &lowering) {
  func::CallOp call =
      function.finish(result.tensor, lowering.library, lowering.caller);
  call->setAttr(kConstantAttr, lowering.caller.getUnitAttr());
  // Parts of one buffer may share a function, which then takes their offsets.
  SmallVector<int64_t> offsets = llvm::map_to_vector(
      weights.dims, [](const Dim &dim) { return dim.offset; });
  auto [known, isNew] = lowering.packs.try_emplace(
      {call.getCalleeAttr(), weights.buffer,
       lowering.caller.getDenseI64ArrayAttr(offsets)},
      call.getResult(0));
  if (!isNew)
    call.erase();
  return known->second;
}

static Access describeResult(ArrayRef<Loop> loops, ArrayRef<unsigned> domain,
                             Type element) {
  Access access{nullptr, element, {}};
  for (unsigned loop : domain)
    access.dims.push_back({loops[loop].extent, loop});
  return access;
}

/// Makes the group at `position` of the weights that `read` gives by depth.
static Value emitPackedGroup(Emitter &b, const DepthSplit &split, Type element,
                             Value position, function_ref<Value(Value)> read) {
  SmallVector<Value> weights;
  for (int64_t place : llvm::seq(split.count)) {
    Value start = arith::ConstantIndexOp::create(b, split.getStart(place));
    Value weight = read(emitAdd(b, position, start));
    if (int64_t repeated = split.countRepeated(place)) {
      Value isRepeated =
          emitLess(b, position, arith::ConstantIndexOp::create(b, repeated),
                   b.getIndexType());
      weight = arith::SelectOp::create(
          b, isRepeated, emitConstant(b, 0, weight.getType()), weight);
    }
    weights.push_back(weight);
  }
  return emitGroup(b, weights, element);
}

/// Whether the panels of `weights` hold all of a matrix, unrounded.
static bool packsTable(const Product &product, const Access &weights,
                       Type element, ProductStrategyAttr strategy) {
  return !getWindows(product.kernel) && product.batch.empty() &&
         product.columns.size() == 1 && product.depth.size() == 1 &&
         weights.dims.size() == 2 && product.kernel.isWhole(weights) &&
         element == weights.elementType &&
         strategy.getInnerLoop().getMicroKernel().getK() == 1;
}

/// Lays `weights` out as [batch..., panel, depth..., width]. The last panel
/// repeats the last column where it has no more.
static Access packWeights(const Product &product, const Access &weights,
                          Type element, ProductStrategyAttr strategy,
                          Lowering &lowering, Value omitted = nullptr) {
  SmallVector<Loop, 4> loops = product.kernel.loops;
  unsigned column = product.columns.back(), depth = product.depth.back();
  unsigned panel = loops.size(), step = panel + 1, lane = panel + 2;
  int64_t numColumns = product.getInnermost(product.columns);
  int64_t width = strategy.getTileColumns();
  DepthSplit split(product.getInnermost(product.depth),
                   strategy.getInnerLoop().getMicroKernel().getK());
  loops.append(
      {{llvm::divideCeilSigned(numColumns, width)}, {split.length}, {width}});
  LoopList panels =
      joinLoops({product.batch, ArrayRef(product.columns).drop_back(), panel});
  LoopList domain =
      joinLoops({panels, ArrayRef(product.depth).drop_back(), step, lane});
  Access packed = describeResult(
      loops, domain,
      split.count > 1 ? getGroupType(element, split.count) : element);

  KernelFunction function("pack", product.op->getLoc(), loops);
  LoopTensor source = function.addInput(weights);
  // The marks are those of these weights alone, and so stand for them.
  Access identity = weights;
  SmallVector<LoopTensor> marks;
  if (omitted) {
    identity = describeResult(loops, ArrayRef(domain).drop_back(),
                              getElementTypeOrSelf(omitted));
    identity.buffer = omitted;
    marks.push_back(function.addInput(identity));
  }
  auto body = [&](Emitter &b, ValueRange mark) {
    auto index = [&](unsigned loop) -> Value {
      return linalg::IndexOp::create(b,
                                     llvm::find(domain, loop) - domain.begin());
    };
    Value start = arith::MulIOp::create(
        b, index(panel), arith::ConstantIndexOp::create(b, width));
    Value position = emitAdd(b, start, index(lane));
    if (numColumns % width != 0)
      position = arith::MinUIOp::create(
          b, position, arith::ConstantIndexOp::create(b, numColumns - 1));
    auto read = [&](Value term) {
      auto indices = llvm::map_to_vector(source.loops, [&](unsigned loop) {
        if (loop == column)
          return position;
        return loop == depth ? term : index(loop);
      });
      return toRegister(b, tensor::ExtractOp::create(b, source.tensor, indices),
                        source.element);
    };
    Value value = split.count > 1
                      ? emitPackedGroup(b, split, element, index(step), read)
                      : read(index(step));
    if (omitted)
      value = arith::SelectOp::create(
          b, arith::TruncIOp::create(b, b.getI1Type(), mark[0]),
          emitConstant(b, 0, value.getType()), value);
    return SmallVector<Value>{value};
  };
  LoopTensor result =
      function.map(domain, marks, function.addOutput(packed), body)[0];
  // A task packs one panel.
  Tile tasks(panels.size(), 1);
  tasks.resize(domain.size(), 0);
  ScheduleBuilder(result.tensor.getDefiningOp(), 0)
      .add(Tiling::Tasks, tasks)
      .attach();
  packed.buffer = finishOnce(function, result, identity, lowering);
  for (Dim &dim : packed.dims)
    dim.loop.reset();
  if (packsTable(product, weights, element, strategy)) {
    // Until a gather takes it, the depth has its position in the matrix.
    Access &tied = lowering.tiedTables[weights.buffer].emplace(packed);
    tied.dims[1].loop = weights.find(depth);
  }
  return packed;
}

/// Packs `table` for a layer that is yet to be lowered, and will find it done.
static void packAhead(Value table, Lowering &lowering) {
  for (Operation *reader : getReaders(table)) {
    auto layer = dyn_cast<KernelOp>(reader);
    if (!layer || layer.getAnchor() != Anchor::Dense || !getStrategy(layer))
      continue;
    auto strategy =
        dyn_cast<ProductStrategyAttr>(getVariants(getStrategy(layer)).back());
    if (!strategy)
      continue;
    Product product(layer);
    for (auto [value, factor] : llvm::zip(product.rhs, strategy.getRhs())) {
      std::optional<Access> weights = product.getPackableFactor(value);
      if (factor.getLayout() == Layout::Packed && weights->buffer == table &&
          packsTable(product, *weights, factor.getElement(), strategy)) {
        packWeights(product, *weights, factor.getElement(), strategy, lowering);
        return;
      }
    }
  }
}

std::optional<Access> fuse::findPanels(const Access &table,
                                       Lowering &lowering) {
  if (!isConstant(table.buffer) || table.dims.size() != 2)
    return std::nullopt;
  if (lowering.tiedTables.try_emplace(table.buffer).second)
    packAhead(table.buffer, lowering);
  std::optional<Access> panels = lowering.tiedTables.lookup(table.buffer);
  if (!panels)
    return std::nullopt;
  unsigned position = *panels->dims[1].loop;
  const Dim &depth = table.dims[position], &token = table.dims[1 - position];
  // A reshape may have given the two different rows.
  if (!token.lookup || depth.lookup || depth.extent != panels->dims[1].extent ||
      panels->elementType != table.elementType)
    return std::nullopt;
  panels->dims[0].lookup = panels->dims[2].lookup = token.lookup;
  panels->dims[1].loop = depth.loop;
  return panels;
}

SmallVector<Value> fuse::locateInPanels(Emitter &b, const Access &table,
                                        const Access &panels,
                                        ValueRange indices) {
  size_t token = table.dims[0].lookup ? 0 : 1;
  Value width =
      arith::ConstantIndexOp::create(b, panels.dims.back().extent.getStatic());
  return {arith::DivUIOp::create(b, indices[token], width), indices[1 - token],
          arith::RemUIOp::create(b, indices[token], width)};
}

LoopTensor fuse::unpackPanels(KernelFunction &function, const Access &panels,
                              ArrayRef<unsigned> loops, size_t numDepthLoops) {
  return unpackPanels(function, function.addBuffer(panels), panels.elementType,
                      loops, numDepthLoops);
}

LoopTensor fuse::unpackPanels(KernelFunction &function, Value panels,
                              Type element, ArrayRef<unsigned> loops,
                              size_t numDepthLoops) {
  Emitter &b = function.getBuilder();
  LoopTensor matrix = function.addTemporary(loops, element);
  int64_t width = cast<ShapedType>(panels.getType()).getShape().back();
  int64_t last = static_cast<int64_t>(loops.size()) - 1;
  auto order = llvm::to_vector(llvm::seq(last));
  order.insert(order.end() - numDepthLoops, last);
  // Each tile of this lies within a panel, so tiling folds it to a slice.
  matrix.tensor =
      linalg::UnPackOp::create(b, panels, matrix.tensor, last,
                               OpFoldResult(b.getIndexAttr(width)), order)
          .getResult();
  return matrix;
}

LoopTensor fuse::readPacked(KernelFunction &function, const Product &product,
                            const Access &weights, Type element,
                            ProductStrategyAttr strategy, Lowering &lowering,
                            Value omitted) {
  return unpackPanels(
      function,
      packWeights(product, weights, element, strategy, lowering, omitted),
      product.getRhsLoops(), product.depth.size());
}

LoopTensor fuse::readColumnSums(KernelFunction &function,
                                const Product &product, const Access &weights,
                                ProductStrategyAttr strategy,
                                Lowering &lowering) {
  const Kernel &kernel = product.kernel;
  KernelFunction summing("reduce", product.op->getLoc(), kernel.loops);
  Emitter &top = summing.getBuilder();
  LoopList kept = joinLoops({product.batch, product.columns});
  LoopList all = joinLoops({kept, product.depth});
  Access sums = describeResult(kernel.loops, kept, top.getI32Type());
  LoopTensor source = summing.addInput(weights);
  LoopTensor zeros = summing.fill(summing.addTemporary(kept, sums.elementType),
                                  emitConstant(top, 0, sums.elementType));
  LoopTensor totals =
      summing.update(all, source, zeros, [&](Emitter &b, ValueRange values) {
        return SmallVector<Value>{
            emitAdd(b, emitWidening(b, values[0], source.element), values[1])};
      })[0];
  LoopTensor result = summing.map(kept, totals, summing.addOutput(sums),
                                  [](Emitter &, ValueRange values) {
                                    return SmallVector<Value>(values);
                                  })[0];

  // A task sums one panel, in vectors as wide as that.
  auto along = [&](unsigned loop, ArrayRef<unsigned> domain) {
    return projectTile(
        makeTile(kernel.loops.size(), 1, {{loop, strategy.getTileColumns()}}),
        domain);
  };
  Tile panel = along(product.columns.back(), kept);
  ScheduleBuilder(zeros.tensor.getDefiningOp(), 1).attachVectorLoops(panel);
  ScheduleBuilder(totals.tensor.getDefiningOp(), 1)
      .attachVectorLoops(
          along(getContiguousLoop(kernel, weights).value_or(all.back()), all));
  ScheduleBuilder(result.tensor.getDefiningOp(), 0)
      .add(Tiling::Tasks, panel)
      .attachVectorLoops(panel);
  sums.buffer = finishOnce(summing, result, weights, lowering);
  return function.addInput(sums);
}
