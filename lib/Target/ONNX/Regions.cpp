// Keeps what a region learns to itself, and joins the shapes of two branches.

#include "Regions.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

namespace mlir::fuse::onnx_import {

RankedTensorType getTensorType(ArrayRef<Size> shape, Type element) {
  SmallVector<int64_t> sizes = llvm::map_to_vector(shape, [](const Size &size) {
    return size.getConstant().value_or(ShapedType::kDynamic);
  });
  return RankedTensorType::get(sizes, element);
}

Value castToType(ImplicitLocOpBuilder b, Value tensor, Type type) {
  return tensor.getType() == type
             ? tensor
             : tensor::CastOp::create(b, b.getUnknownLoc(), type, tensor);
}

NestedBlock::NestedBlock(OnnxBuilder &builder)
    : builder(builder), outside(builder.sizes),
      resume(builder.builder.saveInsertionPoint()),
      conditional(std::in_place, builder.checks),
      memory(builder.arithmetic.getMemory()), listed(builder.listed) {
  builder.builder.setInsertionPointToEnd(&region.emplaceBlock());
  builder.startStretch();
}

void NestedBlock::leave() {
  if (!conditional)
    return;
  conditional.reset();
  outside.restore();
  builder.builder.restoreInsertionPoint(resume);
  builder.arithmetic.getMemory() = std::move(memory);
  builder.listed = std::move(listed);
}

SymbolicShape NestedBlock::keepOuter(SymbolicShape shape) {
  SizeAnalysis::Checkpoint inside(builder.sizes);
  outside.restore();
  for (Size &size : shape)
    if (!isOuter(size) || !builder.getSizeTable().isAtMost(0, size))
      size = Size::invalid();
  inside.restore();
  return shape;
}

Branch::Branch(OnnxBuilder &b, function_ref<Tensors()> build) : block(b) {
  if (!b.hasFailed()) {
    results = build();
    // The guards before the failure stay, so a variant serves other calls.
    if (b.hasFailedForEveryCall())
      failure = b.takeError();
  }
  end.emplace(b.getChecks().getAnalysis());
  block.leave();
}

void Branch::agreeWith(const Branch &other, OnnxBuilder &b,
                       MutableArrayRef<SymbolicShape> shapes) {
  if (!end)
    return;
  SizeAnalysis::Checkpoint outside(b.getChecks().getAnalysis());
  end->restore();
  for (auto [position, result] : llvm::enumerate(other.results))
    for (auto [axis, size] : llvm::enumerate(result.shape))
      if (block.isOuter(size) &&
          (alwaysFails() || b.getSizeTable().isCertain(
                                equal(size, results[position].shape[axis]))))
        shapes[position][axis] = size;
  outside.restore();
}

void Branch::finish(Location loc, TypeRange types, Region &destination) {
  ImplicitLocOpBuilder b(loc, loc.getContext());
  b.setInsertionPointToEnd(&block.getBlock());
  SmallVector<Value> yielded;
  if (failure) {
    cf::AssertOp::create(b, arith::ConstantIntOp::create(b, 0, 1), *failure);
    Value zero = arith::ConstantIndexOp::create(b, 0);
    for (Type type : types)
      yielded.push_back(tensor::EmptyOp::create(
          b, type,
          SmallVector<Value>(cast<ShapedType>(type).getNumDynamicDims(),
                             zero)));
  } else {
    for (auto [result, type] : llvm::zip_equal(results, types))
      yielded.push_back(castToType(b, result, type));
  }
  scf::YieldOp::create(b, yielded);
  block.moveInto(destination);
}

Tensors Branch::join(OnnxBuilder &b, Value condition, Branch &first,
                     Branch &second) {
  if (first.failure && second.failure)
    b.failOnSizes("neither branch can run: {0}", *first.failure);
  if (b.hasFailed())
    return {};
  ArrayRef<Tensor> samples = (first.alwaysFails() ? second : first).results;
  SmallVector<SymbolicShape> shapes;
  for (const Tensor &sample : samples)
    shapes.emplace_back(sample.getRank(), Size::invalid());
  first.agreeWith(second, b, shapes);
  second.agreeWith(first, b, shapes);
  SmallVector<Type> types;
  for (auto [shape, sample] : llvm::zip_equal(shapes, samples))
    types.push_back(getTensorType(shape, sample.getElementType()));

  ImplicitLocOpBuilder end = b.atEnd();
  auto op = scf::IfOp::create(end, types, condition, /*addThenBlock=*/false,
                              /*addElseBlock=*/false);
  first.finish(end.getLoc(), types, op.getThenRegion());
  second.finish(end.getLoc(), types, op.getElseRegion());
  Tensors joined;
  for (auto [result, shape] : llvm::zip_equal(op.getResults(), shapes))
    joined.push_back(b.defineTensor(result, shape, "a branch's result"));
  return joined;
}

} // namespace mlir::fuse::onnx_import
