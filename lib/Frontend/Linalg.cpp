// Raises a structured op, one result at a time: as a map, a product of
// matrices, a sliding window, or any other reduction.

#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "Converters.h"
#include "Reduction.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace mlir::fuse;

static LoopList getLoopsInOrder(AffineMap map) {
  LoopList loops;
  for (AffineExpr index : map.getResults())
    if (auto loop = dyn_cast<AffineDimExpr>(index))
      loops.push_back(loop.getPosition());
  return loops;
}

std::optional<std::pair<Value, Value>> Reduction::getFactors() const {
  Operation *product = term.getDefiningOp();
  if (extremum || !isa_and_present<arith::MulFOp, arith::MulIOp>(product))
    return std::nullopt;
  return std::pair(product->getOperand(0), product->getOperand(1));
}

Value Reduction::arrange(Draft &graph, Value tensor,
                         ArrayRef<unsigned> loops) const {
  SmallVector<int64_t> permutation;
  for (unsigned loop : kept)
    permutation.push_back(llvm::find(loops, loop) - loops.begin());
  return graph.transpose(tensor, permutation);
}

/// `scalar` with an axis for each of `loops`. The work keeps the layout of the
/// `inputs` that have all of those, so a transpose that was fused into it comes
/// after it again.
static Value tabulateAsStored(Draft &graph, const LoopNest &nest, Value scalar,
                              const LoopList &loops,
                              ArrayRef<LoopNest::Operand> inputs) {
  SmallVector<LoopList> layouts;
  for (const LoopNest::Operand &input : inputs) {
    LoopList layout = getLoopsInOrder(input.map);
    llvm::erase_if(layout, [&](unsigned loop) {
      return nest.sizes[loop] == 1 && !llvm::is_contained(loops, loop);
    });
    if (std::is_permutation(layout.begin(), layout.end(), loops.begin(),
                            loops.end()))
      layouts.push_back(layout);
  }
  if (isa<BlockArgument>(scalar) || layouts.empty() ||
      !llvm::all_equal(layouts))
    return Tabulator(graph, nest, loops).tabulate(scalar);
  Value stored = Tabulator(graph, nest, layouts.front()).tabulate(scalar);
  return Reduction{nest, loops, {}, {}, {}}.arrange(graph, stored,
                                                    layouts.front());
}

/// The product of matrices that `reduction` is, or null without a failure.
static Value convertContraction(Draft &graph, const Reduction &reduction) {
  std::optional<std::pair<Value, Value>> factors = reduction.getFactors();
  if (!factors)
    return {};
  auto [left, right] = *factors;
  const LoopNest &nest = reduction.nest;
  llvm::SmallBitVector inLeft = nest.getLoops(left);
  llvm::SmallBitVector inRight = nest.getLoops(right);
  if (!llvm::all_of(reduction.reduced, [&](unsigned loop) {
        return inLeft[loop] && inRight[loop];
      }))
    return {};
  // The columns are to be the innermost loop that only one factor has.
  auto unshared = llvm::filter_to_vector(reduction.kept, [&](unsigned loop) {
    return inLeft[loop] != inRight[loop];
  });
  if (unshared.empty())
    return {}; // Each sum has its own factors, as in a variance.
  if (inLeft[unshared.back()]) {
    std::swap(left, right);
    std::swap(inLeft, inRight);
  }

  LoopList batch, rows, columns;
  for (unsigned loop : reduction.kept)
    (!inRight[loop] ? rows : inLeft[loop] ? batch : columns).push_back(loop);
  const LoopList &depth = reduction.reduced;
  auto join = [&](const LoopList &second, const LoopList &third) {
    return llvm::to_vector_of<unsigned>(
        llvm::concat<const unsigned>(batch, second, third));
  };
  auto asMatrices = [&](Value factor, const LoopList &down,
                        const LoopList &across) {
    SmallVector<size_t> counts(batch.size(), 1);
    counts.append({down.size(), across.size()});
    return graph.mergeAxes(tabulateAsStored(graph, nest, factor,
                                            join(down, across), nest.operands),
                           counts);
  };
  Value lhs = asMatrices(left, rows, depth);
  Value product =
      multiplyMatrices(graph, lhs, asMatrices(right, depth, columns));
  LoopList loops = join(rows, columns);
  if (rows.size() != 1 || columns.size() != 1)
    product = graph.reshape(product, nest.getSizes(loops));
  return reduction.arrange(graph, product, loops);
}

/// Removes the loops of size 1 that a reshape has given to an input. Upstream's
/// fusion moves such a reshape above some ops of a formula, and not the others.
static void dropInsertedLoops(ArrayRef<LoopNest::Operand> inputs,
                              LoopList &loops) {
  for (const LoopNest::Operand &input : inputs) {
    auto reshape = input.value.getDefiningOp<fgraph::ReshapeOp>();
    if (!reshape || !input.map.isPermutation())
      continue;
    ArrayRef<int64_t> rest = reshape.getInput().getType().getShape();
    LoopList inserted;
    for (auto [axis, size] : llvm::enumerate(reshape.getStaticSizes())) {
      if (!rest.empty() && rest.front() == size)
        rest = rest.drop_front();
      else if (size == 1)
        inserted.push_back(input.map.getDimPosition(axis));
      else
        break;
    }
    if (!rest.empty() || inserted.empty())
      continue;
    llvm::erase_if(loops, [&](unsigned loop) {
      return llvm::is_contained(inserted, loop);
    });
    return;
  }
}

/// Any reduction, with an axis for each kept loop and perhaps some of size 1.
static Value convertReduction(Draft &graph, const Reduction &reduction,
                              AffineMap resultMap) {
  // The terms keep the layout of an operand that has them all.
  const LoopNest &nest = reduction.nest;
  auto order = llvm::to_vector_of<unsigned>(llvm::seq(nest.sizes.size()));
  for (const LoopNest::Operand &operand : llvm::reverse(nest.operands))
    if (operand.map.isPermutation())
      order = getLoopsInOrder(operand.map);
  llvm::erase_if(order, [&](unsigned loop) {
    return !llvm::is_contained(reduction.kept, loop) &&
           !llvm::is_contained(reduction.reduced, loop);
  });

  SmallVector<int64_t> axes;
  LoopList remaining;
  bool keepDims = resultMap.getNumResults() == order.size();
  for (auto [axis, loop] : llvm::enumerate(order)) {
    if (llvm::is_contained(reduction.reduced, loop)) {
      axes.push_back(static_cast<int64_t>(axis));
      continue;
    }
    remaining.push_back(loop);
    keepDims = keepDims && resultMap.getResult(axis) ==
                               getAffineDimExpr(loop, resultMap.getContext());
  }
  Value terms = Tabulator(graph, nest, order).tabulate(reduction.term);
  Value total = reduction.extremum
                    ? reduction.extremum->along(graph, terms, axes, keepDims)
                    : graph.create<fgraph::SumOp>(terms, axes, keepDims);
  return keepDims ? total : reduction.arrange(graph, total, remaining);
}

/// Fills in how `combiner` reduces, or fails if the graph has no such op.
static LogicalResult classify(Operation *combiner, Reduction &reduction) {
  using namespace arith;
  if (getElementTypeOrSelf(reduction.term).isInteger(1)) {
    reduction.extremum = Extremum{isa<OrIOp, MaxUIOp>(combiner)};
    return success(isa<OrIOp, MaxUIOp, AndIOp, MinUIOp>(combiner));
  }
  if (isa<AddFOp, AddIOp>(combiner))
    return success();
  bool isMax = isa<MaximumFOp, MaxNumFOp, MaxSIOp>(combiner);
  reduction.extremum = Extremum{isMax, isa<MaxNumFOp, MinNumFOp>(combiner)};
  return success(isMax || isa<MinimumFOp, MinNumFOp, MinSIOp>(combiner));
}

static bool isNeutral(Value init, const Reduction &reduction) {
  if (!reduction.extremum)
    return isZeroSplat(init);
  // An infinity does win over terms that are all NaN.
  return !reduction.extremum->ignoresNan &&
         isExtremeSplat(init, /*lowest=*/reduction.extremum->isMax);
}

static Value convertResult(Draft &graph, linalg::LinalgOp op,
                           const LoopNest &nest, OpOperand *output) {
  AffineMap map = op.getMatchingIndexingMap(output);
  Value init = graph.read(output->get());
  if (!init)
    return {};
  SymbolicShape sizes;
  for (auto [index, size] :
       llvm::zip_equal(map.getResults(), typeOf(init).getShape())) {
    auto loop = dyn_cast<AffineDimExpr>(index);
    if (!map.isProjectedPermutation(/*allowZeroInResults=*/true) ||
        (!loop && size != 1))
      return graph.fail("it writes only a part of its result");
    sizes.push_back(loop ? nest.sizes[loop.getPosition()] : 1);
  }
  auto reshape = [&](Value tensor) {
    return tensor && typeOf(tensor).getRank() == typeOf(init).getRank()
               ? tensor
               : graph.reshape(tensor, sizes);
  };

  Reduction reduction{nest, getLoopsInOrder(map), {}, {}, {}};
  for (unsigned loop : llvm::seq(op.getNumLoops()))
    if (!llvm::is_contained(reduction.kept, loop))
      reduction.reduced.push_back(loop);
  Value yielded = op.getMatchingYieldValue(output)->get();
  auto inputs = ArrayRef(nest.operands).take_front(op.getNumDpsInputs());
  if (reduction.reduced.empty()) {
    dropInsertedLoops(inputs, reduction.kept);
    return reshape(
        tabulateAsStored(graph, nest, yielded, reduction.kept, inputs));
  }

  Operation *combiner = yielded.getDefiningOp();
  Value carried = op.getMatchingBlockArgument(output);
  if (combiner && combiner->getNumOperands() == 2 &&
      llvm::is_contained(combiner->getOperands(), carried))
    reduction.term = combiner->getOperand(combiner->getOperand(0) == carried);
  if (!reduction.term || failed(classify(combiner, reduction)))
    return graph.fail("it is no sum, maximum or minimum of terms");

  Value total = convertWindows(graph, reduction);
  if (!total)
    total = convertContraction(graph, reduction);
  if (!total) {
    dropInsertedLoops(inputs, reduction.kept);
    total = convertReduction(graph, reduction, map);
  }
  total = reshape(total);
  if (isNeutral(init, reduction))
    return total;
  return convertScalarOp(graph, combiner, {total, init});
}

static LoopNest describeLoops(Draft &graph, linalg::LinalgOp op) {
  LoopNest nest{
      SymbolicShape(op.getNumLoops(), Size::invalid()), op.getBlock(), {}};
  for (OpOperand &use : op->getOpOperands()) {
    LoopNest::Operand operand{use.get(), op.getMatchingIndexingMap(&use)};
    if (isa<ShapedType>(operand.value.getType()))
      operand.value = graph.read(operand.value);
    if (!operand.value)
      return nest;
    operand.isCarried =
        op.isDpsInit(&use) && getUnusedDimsBitVector(operand.map).any();
    nest.operands.push_back(operand);

    // A static size is the better one, and otherwise an input's.
    for (auto [axis, index] : llvm::enumerate(operand.map.getResults())) {
      auto loop = dyn_cast<AffineDimExpr>(index);
      if (!loop)
        continue;
      Size &known = nest.sizes[loop.getPosition()];
      Size size = graph.getSize(operand.value, axis);
      if (!known.isValid() || (!known.getConstant() && size.getConstant()))
        known = size;
    }
  }
  if (!llvm::all_of(nest.sizes, std::mem_fn(&Size::isValid)))
    graph.fail("no operand gives the size of one of its loops");
  return nest;
}

SmallVector<Value> fuse::convertStructuredOp(Draft &graph,
                                             linalg::LinalgOp op) {
  LoopNest nest = describeLoops(graph, op);
  // An assertion may be what keeps a lookup in bounds, so it comes first.
  if (!graph.hasFailed())
    nest.keepEffects(graph);
  SmallVector<Value> results;
  for (OpResult result : op->getResults()) {
    if (graph.hasFailed())
      return {};
    // The position beside a maximum is often there, and rarely used.
    if (result.use_empty() && !op->use_empty()) {
      results.emplace_back();
      continue;
    }
    OpOperand *output = op.getDpsInitOperand(result.getResultNumber());
    results.push_back(convertResult(graph, op, nest, output));
  }
  return results;
}
