// A concatenation as copies of its inputs, each into a block of columns of one
// matrix.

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

static Value materialize(OpBuilder &builder, const Extent &extent) {
  Location loc = builder.getUnknownLoc();
  return getValueOrCreateConstantIndexOp(builder, loc,
                                         extent.materialize(builder, loc));
}

static Value add(OpBuilder &builder, Value size, const Extent &extent) {
  return builder.createOrFold<arith::AddIOp>(builder.getUnknownLoc(), size,
                                             materialize(builder, extent));
}

/// Copies `inputs` side by side into `result`, from the column `start` on.
static Value emitCopies(KernelFunction &function, ArrayRef<Access> inputs,
                        Value result, Value start) {
  ImplicitLocOpBuilder &b = function.getBuilder();
  for (const Access &input : inputs) {
    const Extent &rows = input.dims[0].extent, &columns = input.dims[1].extent;
    if (rows == 0 || columns == 0)
      continue;
    SmallVector<OpFoldResult> offsets{b.getIndexAttr(0),
                                      getAsOpFoldResult(start)};
    SmallVector<OpFoldResult> sizes{function.getSize(rows),
                                    function.getSize(columns)};
    SmallVector<OpFoldResult> steps(2, b.getIndexAttr(1));
    Value part =
        tensor::ExtractSliceOp::create(b, result, offsets, sizes, steps);
    part =
        linalg::CopyOp::create(b, function.addBuffer(input), part).getResult(0);
    result =
        tensor::InsertSliceOp::create(b, part, result, offsets, sizes, steps);
    start =
        b.createOrFold<arith::AddIOp>(start, function.getSizeValue(columns));
  }
  return result;
}

SmallVector<func::CallOp> fuse::lowerConcat(fgraph::ConcatOp op,
                                            Lowering &lowering) {
  OpBuilder &caller = lowering.caller;
  Type element = getElementTypeOrSelf(op.getType());
  Extents first = *getKnownExtents(op.getInputs().front());
  Extent rows = Extent::product(ArrayRef(first).take_front(op.getAxis()));
  Extent inner = Extent::product(ArrayRef(first).drop_front(op.getAxis() + 1));

  SmallVector<Access, 2> inputs;
  SmallVector<Extent> starts;
  Value length = materialize(caller, 0);
  for (Value input : op.getInputs()) {
    Extent own = (*getKnownExtents(input))[op.getAxis()];
    inputs.push_back({stripViews(input), element, {{rows}, {own * inner}}});
    starts.push_back(Extent(OpFoldResult(length)) * inner);
    length = add(caller, length, own);
  }
  Extent columns = Extent(OpFoldResult(length)) * inner;

  SmallVector<func::CallOp> calls;
  for (size_t done = 0; done < inputs.size(); done += kInputsPerCall) {
    KernelFunction function(getKernelKind(op), op.getLoc(),
                            {{rows}, {columns}});
    Value earlier = calls.empty() ? Value() : calls.back().getResult(0);
    Value result =
        function.addDestination({earlier, element, {{rows, 0}, {columns, 1}}});
    Value start =
        earlier ? function.addOffset(starts[done]) : function.getSizeValue(0);
    result = emitCopies(
        function, ArrayRef(inputs).drop_front(done).take_front(kInputsPerCall),
        result, start);
    calls.push_back(function.finish(result, lowering.library, caller));
  }
  return calls;
}
