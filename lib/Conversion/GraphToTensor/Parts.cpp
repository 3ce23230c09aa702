// A slice is addressing in a map. A concatenation has an anchor of its own.

#include "Parts.h"
#include "Fuse/Dialect/Tensor/IR/LoopRoles.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/IR/PatternMatch.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace mlir::fuse;
using namespace mlir::ftensor;

/// A map that has a result of `shape`, and no input yet.
static Kernel startMap(Operation *op, const Extents &shape) {
  Kernel kernel;
  for (const Extent &extent : shape)
    kernel.loops.push_back({extent});
  kernel.outputs = {
      accessWhole(nullptr, getElementTypeOrSelf(op->getResult(0)), shape)};
  return kernel;
}

/// Creates a kernel that only moves elements. One that has no input is empty.
static KernelOp createCopy(OpBuilder &builder, Operation *op, Kernel &kernel) {
  Type element = kernel.outputs.front().elementType;
  kernel.simplifyLoops();
  auto forward = [&](OpBuilder &inner, ValueRange values) {
    if (!values.empty())
      return SmallVector<Value>(values);
    return SmallVector<Value>{fgraph::ConstantOp::create(
        inner, inner.getUnknownLoc(), element, inner.getZeroAttr(element))};
  };
  return kernel.create(builder, op->getLoc(),
                       SmallVector<Type>(kernel.anchor != Anchor::Map, element),
                       forward, forward);
}

static bool hasNoElement(const Extents &shape) {
  return llvm::is_contained(shape, Extent(0));
}

static KernelOp makeSlice(OpBuilder &builder, fgraph::SliceOp op,
                          const Extents &shape) {
  // No tensor is long enough for a second step of this size, which would
  // overflow in a stride.
  constexpr int64_t kEndlessStep = int64_t{1} << 40;
  Kernel kernel = startMap(op, shape);
  Extents whole = *getKnownExtents(op.getInput());
  if (hasNoElement(shape) || hasNoElement(whole))
    return createCopy(builder, op, kernel);

  Access &input = kernel.extras.emplace_back(
      accessWhole(op.getInput(), getElementTypeOrSelf(op.getType()), whole));
  for (auto [dim, offset, step] :
       llvm::zip(input.dims, op.getMixedOffsets(), op.getSteps())) {
    if (std::optional<int64_t> known = getConstantIntValue(offset))
      dim.offset = *known;
    else
      dim.shift = Extent(offset);
    if (step > -kEndlessStep && step < kEndlessStep)
      dim.step = step;
  }
  return createCopy(builder, op, kernel);
}

static KernelOp makeConcat(OpBuilder &builder, fgraph::ConcatOp op,
                           const Extents &shape) {
  // The inner axes are contiguous in every part, so they join the axis.
  size_t axis = op.getAxis();
  Extent rows = Extent::product(ArrayRef(shape).take_front(axis));
  Extent inner = Extent::product(ArrayRef(shape).drop_front(axis + 1));
  Extents matrix{rows, shape[axis] * inner};
  Kernel kernel = startMap(op, matrix);
  Type element = getElementTypeOrSelf(op.getType());
  auto parts = llvm::filter_to_vector(op.getInputs(), [&](Value input) {
    return !hasNoElement(shape) && !hasNoElement(*getKnownExtents(input));
  });
  if (parts.size() < 2) {
    for (Value part : parts)
      kernel.extras.push_back(accessWhole(part, element, matrix));
    return createCopy(builder, op, kernel);
  }

  kernel.anchor = Anchor::Concat;
  kernel.loops.back().reduced = true;
  for (Value part : parts) {
    Extent columns = (*getKnownExtents(part))[axis] * inner;
    kernel.sources.push_back({stripViews(part),
                              element,
                              {{rows, 0}, {columns, kernel.loops.size()}}});
    kernel.loops.push_back({columns, /*reduced=*/true});
  }
  return createCopy(builder, op, kernel);
}

KernelOp fuse::makePartKernel(OpBuilder &builder, Operation *op,
                              const Extents &shape) {
  if (auto slice = dyn_cast<fgraph::SliceOp>(op))
    return makeSlice(builder, slice, shape);
  return makeConcat(builder, cast<fgraph::ConcatOp>(op), shape);
}

/// The views that use the result may have any shape, so they do not tell it.
static Extents computeShape(OpBuilder &builder, Operation *op) {
  if (auto slice = dyn_cast<fgraph::SliceOp>(op))
    return Extent::from(slice.getMixedSizes());
  Location loc = builder.getUnknownLoc();
  size_t axis = cast<fgraph::ConcatOp>(op).getAxis();
  Value length = arith::ConstantIndexOp::create(builder, loc, 0);
  for (Value input : op->getOperands())
    length = builder.createOrFold<arith::AddIOp>(
        loc, length,
        getValueOrCreateConstantIndexOp(
            builder, loc,
            (*getKnownExtents(input))[axis].materialize(builder, loc)));
  Extents shape = *getKnownExtents(op->getOperand(0));
  shape[axis] = Extent(OpFoldResult(length));
  return shape;
}

void fuse::convertStoredPart(Operation *op) {
  if (!isa<fgraph::ConcatOp, fgraph::SliceOp>(op))
    return;
  auto lacksSizes = [](Value value) {
    return isa<ShapedType>(value.getType()) && !getKnownExtents(value);
  };
  if (llvm::any_of(op->getOperands(), lacksSizes))
    return;
  IRRewriter rewriter(op);
  Extents shape = computeShape(rewriter, op);
  KernelOp kernel = makePartKernel(rewriter, op, shape);
  kernel->setDiscardableAttrs(op->getDiscardableAttrDictionary());
  Location loc = rewriter.getUnknownLoc();
  auto type = cast<ShapedType>(op->getResult(0).getType());
  SmallVector<OpFoldResult> sizes = Extent::materialize(rewriter, loc, shape);
  for (auto [size, declared] : llvm::zip_equal(sizes, type.getShape()))
    if (ShapedType::isStatic(declared))
      size = rewriter.getIndexAttr(declared);
    else
      size = getValueOrCreateConstantIndexOp(rewriter, loc, size);
  rewriter.replaceOp(op, rewriter.createOrFold<ViewOp>(loc, kernel.getResult(0),
                                                       sizes,
                                                       type.getElementType()));
}
