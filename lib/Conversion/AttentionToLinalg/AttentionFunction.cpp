// Tasks and loops slice every input. The slices that nothing reads fold away.

#include "AttentionFunction.h"
#include "../TensorToLinalg/Scalars.h"
#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "llvm/Support/SaveAndRestore.h"

using namespace mlir;
using namespace mlir::fuse;
using namespace mlir::ftensor;
using Emitter = ImplicitLocOpBuilder;
using Values = SmallVector<Value>;

Values fuse::getTensors(ArrayRef<LoopTensor> tensors) {
  return llvm::map_to_vector<6>(
      tensors, [](const LoopTensor &each) { return each.tensor; });
}

static LoopTensors withTensors(ArrayRef<LoopTensor> tensors,
                               ValueRange values) {
  LoopTensors replaced(tensors);
  for (auto [each, value] : llvm::zip_equal(replaced, values))
    each.tensor = value;
  return replaced;
}

static const Cut *findCut(ArrayRef<Cut> cuts, unsigned loop) {
  const Cut *cut =
      llvm::find_if(cuts, [&](const Cut &each) { return each.loop == loop; });
  return cut == cuts.end() ? nullptr : cut;
}

static bool isCut(const LoopTensor &tensor, ArrayRef<Cut> cuts) {
  return llvm::any_of(tensor.loops,
                      [&](unsigned loop) { return findCut(cuts, loop); });
}

AttentionFunction::AttentionFunction(const Attention &attention, StringRef name,
                                     ValueRange needed)
    : KernelFunction(name, attention.op->getLoc(),
                     getLoopsWithRows(attention.kernel)),
      attention(attention), ragged(findRaggedLoops(attention.kernel)) {
  if (ragged)
    spans =
        addBuffer({stripViews(ragged->spans),
                   builder.getI64Type(),
                   {{ragged->batch ? attention.getExtent(*ragged->batch) : 1},
                    {kSpanColumns}}});
  for (const Loop &loop : attention.kernel.loops)
    part.sizes.push_back(getSize(loop.extent));
  part.inputs.resize(attention.kernel.sources.size());
  for (unsigned source : findSources(needed))
    part.inputs[source] = addOperand(attention.kernel.sources[source]);
}

size_t AttentionFunction::addToPart(const Access &access) {
  part.inputs.push_back(addOperand(access));
  return part.inputs.size() - 1;
}

Access AttentionFunction::describe(ArrayRef<unsigned> loops,
                                   Type element) const {
  Access access{nullptr, element, {}};
  for (unsigned loop : loops)
    access.dims.push_back({attention.getExtent(loop), loop});
  return access;
}

LoopTensors AttentionFunction::addResults() {
  firstExtra = part.inputs.size();
  for (const Access &extra : attention.kernel.extras)
    addToPart(extra);
  LoopTensors results;
  for (const Access &output : attention.kernel.outputs)
    results.push_back(getPacker(output.buffer) ? addRows(output, nullptr)
                                               : addOutput(output));
  return results;
}

OpFoldResult AttentionFunction::roundUp(OpFoldResult value, int64_t multiple) {
  return apply<arith::MulIOp>(apply<arith::CeilDivUIOp>(value, index(multiple)),
                              index(multiple));
}

OpFoldResult AttentionFunction::getTileSize(OpFoldResult start,
                                            OpFoldResult end, OpFoldResult step,
                                            int64_t most) {
  AffineExpr from, to, stride;
  bindDims(builder.getContext(), from, to, stride);
  auto map = AffineMap::get(
      3, 0, {to - from, stride, builder.getAffineConstantExpr(most)},
      builder.getContext());
  return affine::makeComposedFoldedAffineMin(builder, builder.getLoc(), map,
                                             {start, end, step});
}

AttentionFunction::Slice AttentionFunction::locate(const LoopTensor &whole,
                                                   ArrayRef<Cut> cuts) {
  Slice slice;
  for (auto [loop, size] : llvm::zip_equal(
           whole.loops, cast<ShapedType>(whole.tensor.getType()).getShape())) {
    const Cut *cut = findCut(cuts, loop);
    // Packed rows have one batch, which all sequences share.
    if (!cut || (whole.packedLoop && loop == ragged->batch))
      slice.offsets.push_back(index(0));
    else
      slice.offsets.push_back(loop == whole.packedLoop ? cut->row
                                                       : cut->offset);
    if (cut)
      slice.sizes.push_back(cut->size ? cut->size : index(1));
    else
      slice.sizes.push_back(ShapedType::isStatic(size) ? index(size)
                                                       : part.sizes[loop]);
    slice.strides.push_back(index(1));
  }
  return slice;
}

LoopTensor AttentionFunction::take(LoopTensor whole, ArrayRef<Cut> cuts) {
  if (!isCut(whole, cuts))
    return whole;
  Slice slice = locate(whole, cuts);
  LoopTensor piece{nullptr, {}, whole.element};
  SmallVector<OpFoldResult> sizes;
  for (auto [loop, size] : llvm::zip(whole.loops, slice.sizes)) {
    if (const Cut *cut = findCut(cuts, loop); cut && !cut->size)
      continue;
    piece.loops.push_back(loop);
    sizes.push_back(size);
  }
  Type stored = getStorageType(whole.element);
  SmallVector<int64_t> shape = decomposeMixedValues(sizes).first;
  // Even an empty slice must start at an element.
  if (llvm::is_contained(shape, 0))
    piece.tensor = tensor::EmptyOp::create(builder, sizes, stored);
  else
    piece.tensor = tensor::ExtractSliceOp::create(
        builder, RankedTensorType::get(shape, stored), whole.tensor,
        slice.offsets, slice.sizes, slice.strides);
  return piece;
}

LoopTensor AttentionFunction::put(const LoopTensor &piece, LoopTensor whole,
                                  ArrayRef<Cut> cuts) {
  if (!isCut(whole, cuts))
    return piece;
  Slice slice = locate(whole, cuts);
  whole.tensor =
      tensor::InsertSliceOp::create(builder, piece.tensor, whole.tensor,
                                    slice.offsets, slice.sizes, slice.strides);
  return whole;
}

void AttentionFunction::narrow(ArrayRef<Cut> cuts) {
  for (LoopTensor &input : part.inputs)
    input = take(input, cuts);
  for (const Cut &cut : cuts)
    part.sizes[cut.loop] = cut.size ? cut.size : index(1);
}

LoopTensor AttentionFunction::allocate(ArrayRef<unsigned> loops, Type element) {
  element = element ? element : attention.type;
  auto sizes = llvm::map_to_vector(
      loops, [&](unsigned loop) { return part.sizes[loop]; });
  return {tensor::EmptyOp::create(builder, sizes, element),
          SmallVector<unsigned, 4>(loops), element};
}

LoopTensor AttentionFunction::start(const LoopTensor &tensor, double value) {
  return fill(tensor, emitConstant(builder, value, tensor.element));
}

Values AttentionFunction::emitTasks(ArrayRef<unsigned> loops,
                                    ArrayRef<int64_t> steps,
                                    ArrayRef<LoopTensor> outputs, TaskBody body,
                                    const Extent &isTaken) {
  auto isShared = [&](unsigned loop, int64_t step) {
    const Extent &extent = attention.getExtent(loop);
    return !extent.isStatic() ||
           extent.getFactor() > std::max<int64_t>(step, 1);
  };
  SmallVector<OpFoldResult> ends, strides;
  if (isTaken != 1) {
    ends.push_back(getSize(isTaken));
    strides.push_back(index(1));
  }
  size_t next = ends.size();
  for (auto [loop, step] : llvm::zip_equal(loops, steps)) {
    if (isShared(loop, step)) {
      ends.push_back(part.sizes[loop]);
      strides.push_back(index(std::max<int64_t>(step, 1)));
    }
  }
  OpBuilder::InsertionGuard guard(builder);
  LoopTensors wholes(outputs);
  scf::ForallOp tasks;
  if (!ends.empty()) {
    tasks = scf::ForallOp::create(
        builder, SmallVector<OpFoldResult>(ends.size(), index(0)), ends,
        strides, getTensors(outputs), std::nullopt);
    builder.setInsertionPoint(tasks.getTerminator());
    wholes = withTensors(outputs, tasks.getRegionOutArgs());
  }

  SmallVector<Cut> cuts;
  SmallVector<OpFoldResult> offsets;
  for (auto [loop, step] : llvm::zip_equal(loops, steps)) {
    bool shared = isShared(loop, step);
    offsets.push_back(shared ? tasks.getInductionVar(next++) : index(0));
    if (step == 0)
      cuts.push_back({loop, offsets.back()});
    else if (shared)
      cuts.push_back({loop, offsets.back(),
                      attention.getExtent(loop).divideBy(step)
                          ? index(step)
                          : getTileSize(offsets.back(), part.sizes[loop],
                                        index(step), step)});
  }
  if (ragged)
    cutToSequence(cuts, steps.back());
  LoopTensors pieces;
  for (const LoopTensor &whole : wholes)
    pieces.push_back(take(whole, cuts));
  {
    llvm::SaveAndRestore saved(part);
    narrow(cuts);
    auto run = [&](LoopTensors own) { return body(offsets, std::move(own)); };
    pieces = ragged && ragged->query
                 ? emitUnlessEmpty(pieces, steps.back(), run)
                 : run(pieces);
  }

  if (!tasks) {
    for (auto [piece, whole] : llvm::zip_equal(pieces, wholes))
      whole = put(piece, whole, cuts);
    return getTensors(wholes);
  }
  builder.setInsertionPointToStart(tasks.getTerminator().getBody());
  for (auto [piece, whole] : llvm::zip_equal(pieces, wholes)) {
    Slice slice = locate(whole, cuts);
    tensor::ParallelInsertSliceOp::create(builder, piece.tensor, whole.tensor,
                                          slice.offsets, slice.sizes,
                                          slice.strides);
  }
  return tasks.getResults();
}

LoopTensors AttentionFunction::emitLoop(OpFoldResult begin, OpFoldResult end,
                                        OpFoldResult step,
                                        ArrayRef<LoopTensor> carried,
                                        LoopBody body) {
  llvm::SaveAndRestore saved(part);
  if (auto known = getConstantIntValues({begin, end, step})) {
    int64_t length = (*known)[1] - (*known)[0];
    if (length <= 0)
      return LoopTensors(carried);
    if (length <= (*known)[2])
      return body(begin, LoopTensors(carried));
  }
  Values bounds{toValue(begin), toValue(end), toValue(step)};
  auto loop = scf::ForOp::create(builder, bounds[0], bounds[1], bounds[2],
                                 getTensors(carried));
  OpBuilder::InsertionGuard guard(builder);
  builder.setInsertionPointToStart(loop.getBody());
  LoopTensors results = body(loop.getInductionVar(),
                             withTensors(carried, loop.getRegionIterArgs()));
  scf::YieldOp::create(builder, getTensors(results));
  return withTensors(carried, loop.getResults());
}

SmallVector<unsigned> AttentionFunction::findSources(ValueRange values) const {
  SmallVector<unsigned> sources;
  unsigned numLeading = attention.kernel.prologueInputs.size();
  for (unsigned argument : getUsedArguments(values))
    if (argument >= numLeading)
      sources.push_back(argument - numLeading);
  return sources;
}

LoopTensors AttentionFunction::getSources(ValueRange values) const {
  LoopTensors sources;
  for (unsigned source : findSources(values))
    sources.push_back(part.inputs[source]);
  return sources;
}

Value AttentionFunction::evaluate(Emitter &b, ValueRange terms,
                                  ValueRange elements, Value sum) const {
  return evaluateFrom(b, terms, terms, elements, sum);
}

Value AttentionFunction::evaluateFrom(Emitter &b, ValueRange whole,
                                      ValueRange terms, ValueRange elements,
                                      Value sum) const {
  SmallVector<unsigned> sources = findSources(whole);
  size_t numLeading = attention.kernel.prologueInputs.size();
  Values values = emitScalars(b, terms, [&](unsigned argument) -> Value {
    if (argument < numLeading)
      return sum ? sum : emitConstant(b, 0, attention.type);
    return elements[llvm::find(sources, argument - numLeading) -
                    sources.begin()];
  });
  for (Value value : llvm::drop_begin(values))
    values[0] = arith::MulFOp::create(b, values[0], value);
  return values[0];
}

LoopTensor AttentionFunction::compute(ValueRange terms,
                                      ArrayRef<unsigned> loops) {
  return map(loops, getSources(terms), allocate(loops),
             [&](Emitter &b, ValueRange elements) {
               return Values{evaluate(b, terms, elements)};
             })[0];
}

std::optional<LoopTensor> AttentionFunction::findInPlace(Value factor,
                                                         unsigned other) const {
  if (!isa<BlockArgument>(factor) || factor.getType() != attention.type)
    return std::nullopt;
  LoopTensor source = getSources(factor).front();
  if (!llvm::is_contained(source.loops, attention.key) ||
      !llvm::is_contained(source.loops, other))
    return std::nullopt;
  return source;
}

LoopTensor AttentionFunction::emitMeans(const LoopTensor &sums,
                                        const LoopTensor &totals) {
  // With no keys at all, the sum is empty and nothing is divided.
  Value keys = getSizeValue(attention.getExtent(attention.key));
  Value hasNoKeys = arith::CmpIOp::create(builder, arith::CmpIPredicate::eq,
                                          keys, toValue(index(0)));
  Anchor anchor = attention.kernel.anchor;
  return update(sums.loops, totals, sums, [&](Emitter &b, ValueRange values) {
    Value total = values[0], sum = values[1];
    Value zero = emitConstant(b, 0, attention.type),
          one = emitConstant(b, 1, attention.type);
    // Only scores that are all -inf have a total of 0.
    Value keeps =
        anchor != Anchor::Attention
            ? arith::CmpFOp::create(b, arith::CmpFPredicate::OEQ, total, zero)
            : hasNoKeys;
    Value scale = arith::DivFOp::create(
        b, one, arith::SelectOp::create(b, keeps, one, total));
    Value mean = arith::MulFOp::create(b, sum, scale);
    if (anchor != Anchor::GuardedAttention)
      return Values{mean};
    Value isNan =
        arith::CmpFOp::create(b, arith::CmpFPredicate::UNO, total, total);
    return Values{arith::SelectOp::create(
        b, isNan, arith::MulFOp::create(b, sum, zero), mean)};
  })[0];
}

Operation *AttentionFunction::emitEpilogue(ArrayRef<unsigned> domain,
                                           const LoopTensor &value,
                                           bool ofProbabilities,
                                           LoopTensors &results) {
  KernelOp op = attention.op;
  auto chosen =
      llvm::filter_to_vector(llvm::seq(results.size()), [&](size_t result) {
        return isOfProbabilities(op, result) == ofProbabilities;
      });
  if (chosen.empty())
    return nullptr;
  LoopTensors inputs{value}, outputs;
  if (!ofProbabilities)
    llvm::append_range(
        inputs, ArrayRef(part.inputs).slice(firstExtra, op.getExtras().size()));
  Values yielded;
  for (size_t result : chosen) {
    outputs.push_back(results[result]);
    yielded.push_back(op.getEpilogue().front().back().getOperand(result));
  }
  size_t numValues = op.getAnchorValues().size();
  outputs = map(domain, inputs, outputs, [&](Emitter &b, ValueRange elements) {
    return emitScalars(b, yielded, [&](unsigned argument) {
      return elements[argument < numValues ? 0 : argument - numValues + 1];
    });
  });
  for (auto [result, output] : llvm::zip_equal(chosen, outputs))
    results[result] = output;
  return outputs.front().tensor.getDefiningOp();
}

LoopTensor fuse::vectorizeLastLoop(LoopTensor result, int64_t lanes,
                                   int64_t sumBlock) {
  auto op = result.tensor.getDefiningOp<linalg::LinalgOp>();
  Tile vector(op.getNumLoops(), 1);
  if (!vector.empty())
    vector.back() = lanes;
  ScheduleBuilder(op, 0).attachVectorLoops(vector, sumBlock);
  return result;
}
