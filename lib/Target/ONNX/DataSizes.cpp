// The builder's part for sizes and flags that only the running call knows.

#include "OnnxBuilder.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

namespace mlir::fuse::onnx_import {

/// Each element takes ops of its own. `Split` has the longest lists.
constexpr int64_t kMaxReadElements = 1024;

void OnnxBuilder::startStretch() {
  // An unused constant keeps the arithmetic apart from the ops that follow.
  sizes.getEmitter().getBuilder().setInsertionPoint(
      arith::ConstantIndexOp::create(builder, loc, 0));
}

Size OnnxBuilder::defineIndex(Value index, const Twine &name) {
  startStretch();
  sizes.addSource(index, name);
  return sizes.getSize(index);
}

Tensor OnnxBuilder::defineTensor(Value tensor, SymbolicShape shape,
                                 const Twine &name) {
  if (!llvm::all_of(shape, std::mem_fn(&Size::isValid)))
    startStretch();
  for (auto [axis, size] : llvm::enumerate(shape))
    if (!size.isValid())
      size = getSizeTable().addDimension(tensor, static_cast<int64_t>(axis),
                                         "dimension " + Twine(axis) + " of " +
                                             name);
  sizes.setShape(tensor, shape);
  return wrap(tensor);
}

static Value extract(ImplicitLocOpBuilder b, SizeAnalysis &sizes, Value tensor,
                     ArrayRef<Size> at) {
  SmallVector<Value> indices = llvm::map_to_vector(
      at, [&](const Size &index) { return sizes.materialize(index); });
  return tensor::ExtractOp::create(b, tensor, indices);
}

std::optional<SmallVector<Size>> OnnxBuilder::readElements(const Tensor &tensor,
                                                           const Twine &name) {
  Tensor words = cast(tensor, builder.getI64Type());
  std::optional<int64_t> count = product(words.shape).getConstant();
  if (hasFailed() || !count || *count > kMaxReadElements)
    return std::nullopt;
  auto read = [&](Value source, ArrayRef<Size> at) {
    Value number = extract(atEnd(), sizes, source, at);
    return defineIndex(
        arith::IndexCastOp::create(builder, loc, builder.getIndexType(),
                                   number),
        *count == 1 ? name.str() : "an element of " + name.str());
  };
  return arithmetic.evaluate(words, /*mayAssume=*/true, read);
}

Size OnnxBuilder::readSize(const Tensor &tensor, const Twine &name) {
  if (!tensor.getElementType().isInteger())
    fail("{0} must be an integer", name.str());
  unify(product(tensor.shape), 1, "the length of " + name + " and 1");
  std::optional<SmallVector<Size>> elements =
      readElements(reshape(tensor, {}), name);
  if (elements)
    return elements->front();
  fail("{0} overflows", name.str());
  return 0;
}

Value OnnxBuilder::readFlag(const Tensor &tensor) {
  if (!tensor.getElementType().isInteger(1))
    fail("a condition must be a boolean, not {0}", tensor.getElementType());
  unify(product(tensor.shape), 1, "the length of a condition and 1");
  Tensor flag = reshape(tensor, SymbolicShape(tensor.getRank(), 1));
  if (hasFailed())
    return nullptr;
  std::optional<SmallVector<Size>> elements =
      arithmetic.evaluate(flag, /*mayAssume=*/false);
  if (!elements)
    return extract(atEnd(), sizes, flag, SymbolicShape(flag.getRank(), 0));
  Comparison isSet = notEqual(elements->front(), 0);
  if (checks.isCertain(isSet) || checks.isCertain(!isSet))
    return arith::ConstantIntOp::create(builder, loc, checks.isCertain(isSet),
                                        1);
  return sizes.getEmitter().emit(isSet);
}

Size OnnxBuilder::selectSize(const Comparison &condition, const Size &onTrue,
                             const Size &onFalse) {
  if (!condition.isValid() || !onTrue.isValid() || !onFalse.isValid())
    return Size::invalid();
  if (checks.isCertain(condition))
    return onTrue;
  if (checks.isCertain(!condition) || onTrue == onFalse)
    return onFalse;
  Value flag = sizes.getEmitter().emit(condition);
  Value first = sizes.materialize(onTrue), second = sizes.materialize(onFalse);
  return sizes.getSize(sizes.compute<arith::SelectOp>(flag, first, second));
}

/// What sizes come to when they are broadcast together. None is a constant 1.
static Size broadcastInCall(OnnxBuilder &b, ArrayRef<Size> met) {
  Size result = met.front();
  for (const Size &other : met.drop_front()) {
    b.require({equal(result, 1), equal(other, 1), equal(result, other)});
    if (!result.getConstant())
      result = other.getConstant()
                   ? other
                   : b.selectSize(equal(result, 1), other, result);
  }
  b.requireNonNegative(result, "a size");
  return result;
}

void OnnxBuilder::stretchDataSizes(MutableArrayRef<Value> tensors,
                                   MutableArrayRef<Size> shape) {
  if (hasFailed())
    return;
  int64_t rank = 0;
  for (Value tensor : tensors)
    rank = std::max(rank, llvm::cast<ShapedType>(tensor.getType()).getRank());
  for (int64_t axis : llvm::seq<int64_t>(-rank, 0)) {
    Size one = 1;
    Size &stated = static_cast<size_t>(-axis) <= shape.size()
                       ? *(shape.end() + axis)
                       : one;
    SymbolicShape met;
    auto meet = [&](const Size &size) {
      if (size != 1 && llvm::none_of(met, [&](const Size &other) {
            return checks.isCertain(equal(size, other));
          }))
        met.push_back(size);
    };
    for (Value tensor : tensors)
      meet(wrap(tensor).getDim(axis));
    meet(getSizeTable().simplify(stated));
    if (met.size() < 2 || llvm::none_of(met, [&](const Size &size) {
          return checks.dependsOnData(size);
        }))
      continue;
    stated = broadcastInCall(*this, met);
    for (Value &tensor : tensors) {
      Tensor own = wrap(tensor);
      Size size = own.getDim(axis);
      if (size == 1 || checks.isCertain(equal(size, stated)))
        continue;
      Tensor positions = iota(stated, builder.getI64Type());
      tensor = gather(own, binary<fgraph::MinOp>(positions, fromSize(size - 1)),
                      own.getRank() + axis);
    }
  }
}

} // namespace mlir::fuse::onnx_import
