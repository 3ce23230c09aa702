// Attention as a loop over blocks of keys, with an online softmax.
//
// A task takes one register width of queries and keeps them along the vector
// lanes. Scores are then K Q' and sums are V' P, so that keys and values are
// the factor that is broadcast, which needs no packing whatever its strides,
// and the softmax runs down the rows with no work across lanes.

#include "AttentionRoles.h"
#include "Fuse/Codegen/Kernels.h"
#include "Fuse/Dialect/Tensor/IR/ScheduleBuilder.h"
#include "Lowering.h"
#include "Pairs.h"
#include "Scalars.h"
#include "Scores.h"
#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

using namespace mlir;
using namespace mlir::fuse;
using namespace mlir::ftensor;
using Emitter = ImplicitLocOpBuilder;
using Values = SmallVector<Value>;

static std::optional<unsigned> getContiguous(linalg::LinalgOp op,
                                             OpOperand *operand) {
  Tile extents = op.getStaticLoopRanges();
  for (AffineExpr index :
       llvm::reverse(op.getMatchingIndexingMap(operand).getResults()))
    if (unsigned loop = cast<AffineDimExpr>(index).getPosition();
        extents[loop] != 1)
      return loop;
  return std::nullopt;
}

/// Schedules the ops of a task. A product takes along only its zeros and the op
/// that reads it, and has the loops [rows, lanes, depth].
static void scheduleBlocks(Operation *task, const Target &target,
                           int64_t lanes) {
  SmallVector<linalg::LinalgOp> products;
  task->walk([&](linalg::LinalgOp op) {
    size_t count = op.getNumLoops();
    int64_t perRegister = target.vectorBytes / 4;
    for (Value operand : op->getOperands())
      perRegister = std::min(
          perRegister,
          target.vectorBytes / getStorageBytes(getElementTypeOrSelf(operand)));
    if (isa<linalg::ContractOp>(op) || isa<DotOp>(op.getBlock()->front()))
      products.push_back(op);
    Tile vector(count, 1);
    if (lanes == 1) {
      bool sums = isFloatSum(op);
      auto along = getContiguous(op, sums ? op.getDpsInputOperand(0)
                                          : op.getDpsInitOperand(0));
      if (along && (sums || op.getNumReductionLoops() == 0))
        vector[*along] = perRegister * (sums ? 4 : 2);
    } else if (count > 0) {
      vector.back() = lanes;
      for (OpOperand *input : op.getDpsInputOperands()) {
        std::optional<unsigned> across = getContiguous(op, input);
        if (op.getNumReductionLoops() > 0 || !across || across == count - 1 ||
            !op.getMatchingIndexingMap(input).isFunctionOfDim(count - 1))
          continue;
        vector.back() = vector[*across] = std::min<int64_t>(perRegister, 8);
        break;
      }
    }
    ScheduleBuilder(op, 0).attachVectorLoops(vector, 256);
  });
  for (linalg::LinalgOp op : products) {
    Type sum = getElementTypeOrSelf(op->getResult(0));
    int64_t rows = chooseTile(target, sum, lanes).first;
    auto zeros = op.getDpsInits()[0].getDefiningOp<linalg::FillOp>();
    ScheduleBuilder schedule(zeros ? *op->user_begin() : op, 0);
    schedule.addRowTiles(0, rows, {2, 1});
    if (zeros) {
      int64_t level = schedule.end();
      schedule.attachVectorLoops({1, lanes});
      ScheduleBuilder(zeros, level).attach({rows, lanes});
      schedule = ScheduleBuilder(op, level);
    }
    schedule.add(Tiling::Loops, {0, 0, 1}).attach({rows, lanes, 1});
    bool isDot = isa<linalg::GenericOp>(op);
    Type factor = isDot ? BFloat16Type::get(op.getContext()) : sum;
    auto microKernel = MicroKernelAttr::get(
        op.getContext(), isDot ? "vdpbf16ps" : "multiply_add", 1, lanes,
        isDot ? 2 : 1, factor, factor, sum);
    op->setAttr(kInnerLoopAttr,
                InnerLoopAttr::get(op.getContext(), microKernel,
                                   isDot ? 0 : kKeysPerBlock, 4, {}, true));
  }
}

namespace {
/// The part of one loop that the code being emitted works on.
struct Span {
  OpFoldResult offset, size;
};

class AttentionLowering {
public:
  AttentionLowering(KernelOp op, Lowering &lowering)
      : op(op), lowering(lowering), kernel(op),
        factors(op.getPrologue().front().back().getOperands()),
        roles(AttentionRoles::assign(kernel, factors)),
        type(getRegisterType(factors[kValue].getType())),
        function(getKernelKind(op), op.getLoc(), kernel.loops),
        b(function.getBuilder()) {
    if (lowering.packFor && !isOneQuery())
      lanes = chooseQueryLanes(*lowering.packFor, type,
                               getExtent(roles.query).getStatic());
    for (const Access &source : kernel.sources)
      sources.push_back(function.addInput(source));
    for (const Access &extra : kernel.extras)
      extras.push_back(function.addInput(extra));
    for (const Access &output : kernel.outputs)
      outputs.push_back(function.addOutput(output));
    for (const Loop &loop : kernel.loops)
      ranges.push_back({b.getIndexAttr(0), function.getSize(loop.extent)});
  }

  func::CallOp lower() {
    auto all = llvm::to_vector(llvm::seq<unsigned>(kernel.loops.size()));
    auto without = [&](unsigned loop) {
      return llvm::filter_to_vector(
          all, [&](unsigned other) { return other != loop; });
    };
    function.addFlops(2, without(roles.depth));
    function.addFlops(kernel.productType ? 2 : 0, without(roles.feature));

    // Queries go last, so that neighbouring tasks share their keys and values.
    auto taskLoops = llvm::filter_to_vector(
        without(roles.query), [&](unsigned loop) { return isBatch(loop); });
    taskLoops.push_back(roles.query);
    SmallVector<OpFoldResult> starts(taskLoops.size(), b.getIndexAttr(0)), ends;
    SmallVector<OpFoldResult> steps(taskLoops.size(), b.getIndexAttr(1));
    steps.back() = b.getIndexAttr(lanes);
    for (unsigned loop : taskLoops)
      ends.push_back(ranges[loop].size);
    auto forall = scf::ForallOp::create(b, starts, ends, steps,
                                        getTensors(outputs), std::nullopt);

    b.setInsertionPoint(forall.getTerminator());
    for (auto [loop, index] : llvm::zip(taskLoops, forall.getInductionVars()))
      narrow(loop, index, loop == roles.query ? lanes : 1);
    for (auto [output, shared] : llvm::zip(outputs, forall.getRegionOutArgs()))
      output.tensor = shared;
    SmallVector<LoopTensor> results = emitTask();
    b.setInsertionPointToStart(forall.getTerminator().getBody());
    for (auto [result, output] : llvm::zip(results, outputs)) {
      auto [offsets, sizes, strides] = getWindow(output.loops);
      tensor::ParallelInsertSliceOp::create(b, result.tensor, output.tensor,
                                            offsets, sizes, strides);
    }
    b.setInsertionPointAfter(forall);
    if (lowering.packFor && !isEmpty(kernel))
      scheduleBlocks(forall, *lowering.packFor, lanes);
    return function.finish(forall.getResults(), lowering.library,
                           lowering.caller);
  }

private:
  const Extent &getExtent(unsigned loop) const {
    return kernel.loops[loop].extent;
  }

  /// Lanes of queries would be wasted on it. Its products take their lanes
  /// along whichever loop is contiguous in the keys and the values.
  bool isOneQuery() const { return getExtent(roles.query) == 1; }

  bool isBatch(unsigned loop) const {
    return !llvm::is_contained(
        {roles.query, roles.key, roles.depth, roles.feature}, loop);
  }

  static Values getTensors(ArrayRef<LoopTensor> operands) {
    return llvm::map_to_vector<6>(
        operands, [](const LoopTensor &each) { return each.tensor; });
  }

  /// Restricts `loop` to at most `size` iterations from `offset`.
  void narrow(unsigned loop, Value offset, int64_t size) {
    const Extent &extent = getExtent(loop);
    OpFoldResult actual = b.getIndexAttr(size);
    if (extent.isStatic() && extent.getFactor() <= size) {
      actual = ranges[loop].size;
    } else if (!extent.divideBy(size)) {
      AffineMap left =
          AffineMap::get(1, 1,
                         {b.getAffineConstantExpr(size),
                          b.getAffineSymbolExpr(0) - b.getAffineDimExpr(0)},
                         b.getContext());
      actual = affine::makeComposedFoldedAffineMin(b, b.getLoc(), left,
                                                   {offset, ranges[loop].size});
    }
    ranges[loop] = {offset, actual};
  }

  /// The offsets, sizes and strides of the current ranges.
  std::array<SmallVector<OpFoldResult>, 3> getWindow(ArrayRef<unsigned> loops) {
    std::array<SmallVector<OpFoldResult>, 3> slice;
    for (unsigned loop : loops) {
      slice[0].push_back(ranges[loop].offset);
      slice[1].push_back(ranges[loop].size);
      slice[2].push_back(b.getIndexAttr(1));
    }
    return slice;
  }

  /// The current part of a whole operand, without its batch dimensions.
  LoopTensor take(const LoopTensor &whole) {
    auto [offsets, sizes, strides] = getWindow(whole.loops);
    LoopTensor part{nullptr, {}, whole.element};
    SmallVector<int64_t> shape;
    for (auto [loop, size] : llvm::zip(whole.loops, sizes)) {
      if (isBatch(loop))
        continue;
      part.loops.push_back(loop);
      shape.push_back(getConstantIntValue(size).value_or(ShapedType::kDynamic));
    }
    part.tensor = tensor::ExtractSliceOp::create(
        b, RankedTensorType::get(shape, getStorageType(whole.element)),
        whole.tensor, offsets, sizes, strides);
    return part;
  }

  /// A temporary for the current ranges, with every lane even in the last task.
  LoopTensor allocate(ArrayRef<unsigned> loops, Type element) {
    auto sizes = llvm::map_to_vector(loops, [&](unsigned loop) {
      return loop == roles.query ? b.getIndexAttr(lanes) : ranges[loop].size;
    });
    return {tensor::EmptyOp::create(b, sizes, getStorageType(element)),
            SmallVector<unsigned, 4>(loops), element};
  }

  LoopTensor fill(ArrayRef<unsigned> loops, double value) {
    return function.fill(allocate(loops, type), emitConstant(b, value, type));
  }

  /// Runs `compute` on the part of a temporary that the task's queries occupy.
  LoopTensor fillLanes(LoopTensor whole,
                       function_ref<LoopTensor(const LoopTensor &)> compute) {
    if (getConstantIntValue(ranges[roles.query].size) == lanes)
      return compute(whole);
    // A fill with +0 would be merged with that of the sums, and then copied.
    whole = function.fill(
        whole, emitConstant(b, -0.0, getRegisterType(whole.element)));
    tensor::ExtractSliceOp lanesInUse = getLanesInUse(whole);
    LoopTensor part = compute({lanesInUse, whole.loops, whole.element});
    whole.tensor = tensor::InsertSliceOp::create(
        b, part.tensor, whole.tensor, lanesInUse.getMixedOffsets(),
        lanesInUse.getMixedSizes(), lanesInUse.getMixedStrides());
    return whole;
  }

  tensor::ExtractSliceOp getLanesInUse(const LoopTensor &temporary) {
    auto [offsets, sizes, strides] = getWindow(temporary.loops);
    llvm::fill(offsets, b.getIndexAttr(0));
    return tensor::ExtractSliceOp::create(b, temporary.tensor, offsets, sizes,
                                          strides);
  }

  /// The sources that `values` need, and the means to emit them from elements.
  struct Expression {
    SmallVector<Value> values;
    SmallVector<unsigned> arguments;

    Values emit(Emitter &at, ValueRange elements) const {
      return emitScalars(at, values, [&](unsigned argument) {
        return elements[llvm::find(arguments, argument) - arguments.begin()];
      });
    }
  };

  static Expression getExpression(ValueRange values) {
    return {values, getUsedArguments(values)};
  }

  const LoopTensor &getSource(unsigned argument) const {
    return sources[argument - (kernel.productType ? 1 : 0)];
  }

  /// The product of `values`, at the current ranges, in `destination`.
  LoopTensor compute(ValueRange values, const LoopTensor &destination) {
    Expression expression = getExpression(values);
    auto inputs =
        llvm::map_to_vector(expression.arguments, [&](unsigned argument) {
          return take(getSource(argument));
        });
    return function.map(destination.loops, inputs, destination,
                        [&](Emitter &at, ValueRange elements) {
                          Values terms = expression.emit(at, elements);
                          for (Value term : llvm::drop_begin(terms))
                            terms[0] =
                                arith::MulFOp::create(at, terms[0], term);
                          return Values{terms[0]};
                        })[0];
  }

  /// A block of keys or values: in place if it needs no arithmetic.
  LoopTensor readBlock(Value factor, unsigned other) {
    if (auto argument = dyn_cast<BlockArgument>(factor);
        argument && factor.getType() == type) {
      LoopTensor block = take(getSource(argument.getArgNumber()));
      if (block.loops.size() == 2)
        return block;
    }
    return compute(factor, allocate({roles.key, other}, type));
  }

  /// One of the two products, in bf16 if that is allowed and repays rounding.
  LoopTensor contract(ArrayRef<unsigned> domain, const LoopTensor &lhs,
                      const LoopTensor &rhs, const LoopTensor &sums) {
    if (isOneQuery())
      return function.update(
          domain, {lhs, rhs}, sums, [](Emitter &at, ValueRange values) {
            return Values{emitMultiplyAdd(at, values[0], values[1], values[2])};
          })[0];
    constexpr int64_t kFewestTerms = 16;
    const Extent &terms = getExtent(domain.back());
    bool rounds = lowering.allowsBFloat16 && lowering.packFor &&
                  lowering.packFor->hasFeature("avx512bf16") &&
                  lowering.packFor->isAmd() && type.isF32() &&
                  (!terms.isStatic() || terms.getFactor() >= kFewestTerms);
    // The scores go from one product straight to their mask.
    if (rounds &&
        (domain.back() == roles.key || (terms.isStatic() && terms.divideBy(2))))
      return contractInPairs(function, domain, lhs, rhs, sums);
    return function.contract(domain, lhs, rhs, sums);
  }

  /// Moves the keys' factors that are the same for all keys to `queries`, where
  /// they are applied once. Returns what remains of the keys.
  Value moveScales(Values &queries) const {
    Value keys = factors[kKey];
    while (auto product = keys.getDefiningOp<fgraph::MulOp>()) {
      bool isRight = !kernel.dependsOn(product.getRhs(), roles.key);
      if (!isRight && kernel.dependsOn(product.getLhs(), roles.key))
        break;
      queries.push_back(product->getOperand(isRight));
      keys = product->getOperand(!isRight);
    }
    return keys;
  }

  /// An input of the score, with its queries along the lanes if it has any.
  LoopTensor readScoreInput(unsigned argument) {
    LoopTensor input = take(getSource(argument));
    if (!llvm::is_contained(input.loops, roles.query))
      return input;
    SmallVector<unsigned> loops{roles.query};
    if (llvm::is_contained(input.loops, roles.key))
      loops.insert(loops.begin(), roles.key);
    return fillLanes(allocate(loops, input.element),
                     [&](const LoopTensor &part) {
                       return function.map(loops, input, part,
                                           [](Emitter &, ValueRange values) {
                                             return Values(values);
                                           })[0];
                     });
  }

  /// The largest score of each query in the current block, then the scores.
  SmallVector<LoopTensor> emitScores(Value keys, const LoopTensor &queries) {
    std::array<unsigned, 2> block{roles.key, roles.query};
    Expression score = getExpression(factors[kScore]);
    auto inputs = llvm::map_to_vector(score.arguments, [&](unsigned argument) {
      if (!kernel.productType || argument != 0)
        return readScoreInput(argument);
      LoopTensor lhs = readBlock(keys, roles.depth);
      return contract({roles.key, roles.query, roles.depth}, lhs, queries,
                      fill(block, 0));
    });
    LoopTensor scores = function.map(block, inputs, allocate(block, type),
                                     [&](Emitter &at, ValueRange values) {
                                       return score.emit(at, values);
                                     })[0];
    // In the product's loop, the maxima would take registers from its sums.
    LoopTensor best =
        function.update(block, scores, fill(roles.query, -INFINITY),
                        [&](Emitter &at, ValueRange values) {
                          return Values{larger(at, values[0], values[1])};
                        })[0];
    return {best, scores};
  }

  /// Skips a NaN `x`, which reaches the sum all the same.
  Value larger(Emitter &at, Value x, Value best) const {
    return arith::SelectOp::create(at, emitLess(at, best, x, type), x, best);
  }

  /// A weight, which behind a guard is 0 in place of NaN. Its row is then lost
  /// anyway, but the sums still show whether the values were finite.
  Value guard(Emitter &at, Value weight) const {
    if (kernel.anchor != Anchor::GuardedAttention)
      return weight;
    return larger(at, weight, emitConstant(at, 0, type));
  }

  /// Adds one block of keys to `state`: each query's largest score so far, its
  /// sum of exponentials, and its sums of values, both relative to that score.
  SmallVector<LoopTensor> emitBlock(Value keys, const LoopTensor &queries,
                                    ArrayRef<LoopTensor> state) {
    SmallVector<LoopTensor> scores = emitScores(keys, queries);
    LoopTensor lane = allocate(roles.query, type);
    SmallVector<LoopTensor> shifted = function.update(
        roles.query, scores[0],
        {state[0], state[1], lane, allocate(roles.query, type)},
        [&](Emitter &at, ValueRange values) {
          Value best = larger(at, values[0], values[1]);
          // While every key so far is masked, any finite shift gives zeros.
          Value isMasked =
              arith::CmpFOp::create(at, arith::CmpFPredicate::OEQ, best,
                                    emitConstant(at, -INFINITY, type));
          Value shift = arith::SelectOp::create(
              at, isMasked, emitConstant(at, 0, type), best);
          Value decay =
              emitExpOfTerm(at, arith::SubFOp::create(at, values[1], shift));
          return Values{best, arith::MulFOp::create(at, values[2], decay),
                        shift, guard(at, decay)};
        });
    // The exponentials overwrite the scores.
    SmallVector<LoopTensor> powers = function.update(
        scores[1].loops, shifted[2], {startSum(roles.query), scores[1]},
        [&](Emitter &at, ValueRange values) {
          Value power = emitExpOfTerm(
              at, arith::SubFOp::create(at, values[2], values[0]));
          return Values{emitAdd(at, values[1], power), guard(at, power)};
        });
    LoopTensor sums = function.update(
        state[2].loops, shifted[3], state[2],
        [](Emitter &at, ValueRange values) {
          return Values{arith::MulFOp::create(at, values[0], values[1])};
        })[0];
    // Register tiles start from zero by themselves.
    bool addsInPlace = lowering.packFor && !isOneQuery();
    LoopTensor weighted =
        contract({roles.feature, roles.query, roles.key},
                 readBlock(factors[kValue], roles.feature), powers[1],
                 addsInPlace ? sums : startSum(sums.loops));
    return {shifted[0], addTo(shifted[1], powers[0]),
            addsInPlace ? weighted : addTo(sums, weighted)};
  }

  /// A block is summed apart, since one chain through all keys would lose its
  /// terms. With +0 this fill would be merged with the state's, and copied.
  LoopTensor startSum(ArrayRef<unsigned> loops) { return fill(loops, -0.0); }

  LoopTensor addTo(const LoopTensor &total, const LoopTensor &part) {
    return function.update(total.loops, part, total,
                           [](Emitter &at, ValueRange values) {
                             return Values{emitAdd(at, values[0], values[1])};
                           })[0];
  }

  Term getTerm(Value value) {
    Term term{value, {}};
    for (unsigned argument : getUsedArguments(value))
      if (argument != 0)
        term.inputs.push_back(take(getSource(argument)));
    return term;
  }

  /// The first block is never skipped, since no query has a score before it.
  /// For one query, the test would cost as much as the block.
  bool maySkipBlocks() const {
    const Extent &numKeys = getExtent(roles.key);
    return lowering.packFor && !isOneQuery() && kernel.productType &&
           (!numKeys.isStatic() || numKeys.getFactor() > kKeysPerBlock) &&
           kernel.dependsOn(factors[kScore], roles.key) &&
           isDecidedByMask(factors[kScore]);
  }

  /// The same, unless a mask hides the block: padding, or a decoder's future.
  Values emitBlockUnlessMasked(Value keys, const LoopTensor &queries,
                               ArrayRef<LoopTensor> state) {
    if (!maySkipBlocks())
      return getTensors(emitBlock(keys, queries, state));
    Value isMasked =
        emitIsMaskedOut(function, getTerm(factors[kScore]), state[0], queries,
                        {getTerm(keys), getTerm(factors[kValue])});
    auto branch = scf::IfOp::create(b, ValueRange(getTensors(state)).getTypes(),
                                    isMasked, /*withElseRegion=*/true);
    OpBuilder::InsertionGuard guard(b);
    b.setInsertionPointToStart(branch.thenBlock());
    scf::YieldOp::create(b, getTensors(state));
    b.setInsertionPointToStart(branch.elseBlock());
    scf::YieldOp::create(b, getTensors(emitBlock(keys, queries, state)));
    return branch.getResults();
  }

  SmallVector<LoopTensor> emitTask() {
    Value keys;
    LoopTensor queries;
    if (kernel.productType) {
      Values terms{factors[kQuery]};
      keys = moveScales(terms);
      queries = fillLanes(
          allocate({roles.depth, roles.query}, type),
          [&](const LoopTensor &part) { return compute(terms, part); });
    }
    SmallVector<LoopTensor> state{fill(roles.query, -INFINITY),
                                  fill(roles.query, 0),
                                  fill({roles.feature, roles.query}, 0)};
    auto loop = scf::ForOp::create(b, function.getSizeValue(0),
                                   function.getSizeValue(getExtent(roles.key)),
                                   function.getSizeValue(kKeysPerBlock),
                                   getTensors(state));
    b.setInsertionPointToStart(loop.getBody());
    narrow(roles.key, loop.getInductionVar(), kKeysPerBlock);
    for (auto [operand, carried] : llvm::zip(state, loop.getRegionIterArgs()))
      operand.tensor = carried;
    scf::YieldOp::create(b, emitBlockUnlessMasked(keys, queries, state));
    b.setInsertionPointAfter(loop);
    for (auto [operand, result] : llvm::zip(state, loop.getResults()))
      operand.tensor = result;
    return emitResults(state[1], state[2]);
  }

  SmallVector<LoopTensor> emitResults(const LoopTensor &total,
                                      LoopTensor sums) {
    // With no keys at all, the sum is empty and nothing is divided.
    Value isEmpty = arith::CmpIOp::create(
        b, arith::CmpIPredicate::eq,
        function.getSizeValue(getExtent(roles.key)), function.getSizeValue(0));
    bool isGuarded = kernel.anchor == Anchor::GuardedAttention;
    sums = function.update(
        sums.loops, total, sums, [&](Emitter &at, ValueRange values) {
          Value zero = emitConstant(at, 0, type),
                one = emitConstant(at, 1, type);
          Value keeps =
              isGuarded ? arith::CmpFOp::create(at, arith::CmpFPredicate::OEQ,
                                                values[0], zero)
                        : isEmpty;
          Value scale = arith::DivFOp::create(
              at, one, arith::SelectOp::create(at, keeps, one, values[0]));
          Value mean = arith::MulFOp::create(at, values[1], scale);
          if (!isGuarded)
            return Values{mean};
          Value isNan = arith::CmpFOp::create(at, arith::CmpFPredicate::UNO,
                                              values[0], values[0]);
          return Values{arith::SelectOp::create(
              at, isNan, arith::MulFOp::create(at, values[1], zero), mean)};
        })[0];

    SmallVector<LoopTensor> inputs{{getLanesInUse(sums), sums.loops, type}};
    for (const LoopTensor &extra : extras)
      inputs.push_back(take(extra));
    auto parts = llvm::map_to_vector(
        outputs, [&](const LoopTensor &output) { return take(output); });
    return function.map(
        parts[0].loops, inputs, parts, [&](Emitter &at, ValueRange values) {
          return emitScalars(
              at, op.getEpilogue().front().back().getOperands(),
              [&](unsigned argument) { return values[argument]; });
        });
  }

  KernelOp op;
  Lowering &lowering;
  Kernel kernel;
  ValueRange factors;
  AttentionRoles roles;
  Type type;
  KernelFunction function;
  Emitter &b;
  int64_t lanes = 1;
  SmallVector<LoopTensor> sources, extras, outputs;
  SmallVector<Span> ranges;
};
} // namespace

func::CallOp fuse::lowerAttention(KernelOp op, Lowering &lowering) {
  scaleQueriesInstead(op);
  return AttentionLowering(op, lowering).lower();
}
