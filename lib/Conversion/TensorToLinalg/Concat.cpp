// A concatenation as copies of its inputs, each into a block of columns of one
// matrix.

#include "Lines.h"
#include "Lowering.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace mlir::fuse;
using namespace mlir::ftensor;

/// Bufferization takes cubic time in the copies of one function. More inputs
/// take several calls, which share a function where their shapes agree.
constexpr size_t kInputsPerCall = 8;
/// A single row is shared among threads in strips of its inner axes.
constexpr int64_t kMinStrip = 256, kMaxStrips = 8;

static Value materialize(OpBuilder &builder, const Extent &extent) {
  Location loc = builder.getUnknownLoc();
  return getValueOrCreateConstantIndexOp(builder, loc,
                                         extent.materialize(builder, loc));
}

static Value add(OpBuilder &builder, Value size, const Extent &extent) {
  return builder.createOrFold<arith::AddIOp>(builder.getUnknownLoc(), size,
                                             materialize(builder, extent));
}

/// Copies `inputs` side by side into `result`, from the column `start` on. A
/// task takes a block of rows, which stays in cache from one input to the next.
static Value emitCopies(KernelFunction &function, ArrayRef<Access> inputs,
                        Value result, Value start) {
  ImplicitLocOpBuilder &b = function.getBuilder();
  SmallVector<OpFoldResult> steps(3, b.getIndexAttr(1));
  auto copyRows = [&](const LineBlock &block) {
    Value rows = block.parts.front();
    for (const Access &input : inputs) {
      const Extent &columns = input.dims[kAlong].extent;
      if (columns == 0)
        continue;
      std::array<OpFoldResult, 3> sizes = block.sizes;
      sizes[kAlong] = function.getSize(columns);
      std::array<OpFoldResult, 3> place{
          b.getIndexAttr(0), getAsOpFoldResult(start), b.getIndexAttr(0)};
      Value source = tensor::ExtractSliceOp::create(
          b, function.addBuffer(input), block.offsets, sizes, steps);
      Value part = tensor::ExtractSliceOp::create(b, rows, place, sizes, steps);
      part = linalg::CopyOp::create(b, source, part).getResult(0);
      rows = tensor::InsertSliceOp::create(b, part, rows, place, sizes, steps);
      start =
          b.createOrFold<arith::AddIOp>(start, function.getSizeValue(columns));
    }
    return SmallVector<Value>{rows};
  };
  int64_t strip =
      std::max(kMinStrip,
               llvm::divideCeilSigned(
                   function.getLoops()[kInner].extent.getFactor(), kMaxStrips));
  constexpr int64_t kTaskElements = 8192;
  ArrayRef<Loop> loops = function.getLoops();
  strip = std::clamp<int64_t>(loops[kInner].extent.getFactor(), 1, strip);
  int64_t rows = 1;
  if (loops[kAlong].extent.getStatic() > 0)
    rows = std::max<int64_t>(
        kTaskElements / (loops[kAlong].extent.getStatic() * strip), 1);
  auto tasks = LineStrategyAttr::get(b.getContext(), rows, strip, 0, false);
  return forEachBlock(function, result, tasks, copyRows).front();
}

SmallVector<func::CallOp> fuse::lowerConcat(fgraph::ConcatOp op,
                                            Lowering &lowering) {
  OpBuilder &caller = lowering.caller;
  Type element = getElementTypeOrSelf(op.getType());
  Extents first = *getKnownExtents(op.getInputs().front());
  Extent rows = Extent::product(ArrayRef(first).take_front(op.getAxis()));
  Extent inner = Extent::product(ArrayRef(first).drop_front(op.getAxis() + 1));
  Extent width;
  if (rows == 1 && inner.getStatic() > kMinStrip)
    std::swap(width, inner);

  SmallVector<Access, 2> inputs;
  SmallVector<Extent> starts;
  Value length = materialize(caller, 0);
  for (Value input : op.getInputs()) {
    Extent own = (*getKnownExtents(input))[op.getAxis()];
    inputs.push_back(
        {stripViews(input), element, {{rows}, {own * inner}, {width}}});
    starts.push_back(Extent(OpFoldResult(length)) * inner);
    length = add(caller, length, own);
  }
  Extent columns = Extent(OpFoldResult(length)) * inner;

  SmallVector<func::CallOp> calls;
  for (size_t done = 0; done < inputs.size(); done += kInputsPerCall) {
    KernelFunction function(getKernelKind(op), op.getLoc(),
                            {{rows}, {columns}, {width}});
    Value earlier = calls.empty() ? Value() : calls.back().getResult(0);
    Value result = function.addDestination(
        {earlier,
         element,
         {{rows, kOuter}, {columns, kAlong}, {width, kInner}}});
    Value start =
        earlier ? function.addOffset(starts[done]) : function.getSizeValue(0);
    result = emitCopies(
        function, ArrayRef(inputs).drop_front(done).take_front(kInputsPerCall),
        result, start);
    calls.push_back(function.finish(result, lowering.library, caller));
  }
  return calls;
}
