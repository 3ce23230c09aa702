// Names types in words, and traces what is unknown to an input.

#include "Refusals.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "llvm/ADT/SetVector.h"

namespace mlir::fuse::onnx_import {

llvm::Error refuseElementType(int64_t dataType) {
  // By number, since most are newer than the ONNX library.
  static constexpr std::pair<int64_t, llvm::StringLiteral> names[] = {
      {8, "strings"},
      {14, "complex numbers (complex64)"},
      {15, "complex numbers (complex128)"},
      {17, "8-bit floats (float8e4m3fn)"},
      {18, "8-bit floats (float8e4m3fnuz)"},
      {19, "8-bit floats (float8e5m2)"},
      {20, "8-bit floats (float8e5m2fnuz)"},
      {23, "4-bit floats (float4e2m1)"},
      {24, "8-bit floats (float8e8m0)"},
      {25, "2-bit integers (uint2)"},
      {26, "2-bit integers (int2)"}};
  for (auto [number, name] : names)
    if (number == dataType)
      return makeError("tensors of {0} are not supported; export the model "
                       "with another element type, {1}",
                       name, kUseAnotherRuntime);
  if (dataType == onnx::TensorProto::UNDEFINED)
    return makeError("the element type is missing; export the model again");
  return makeError("the element type number {0} is unknown; export the model "
                   "for an older opset",
                   dataType);
}

llvm::Error refuseType(const onnx::TypeProto &type) {
  StringRef kind = type.has_sequence_type()        ? "a sequence"
                   : type.has_optional_type()      ? "an optional value"
                   : type.has_map_type()           ? "a map"
                   : type.has_sparse_tensor_type() ? "a sparse tensor"
                                                   : "of no known type";
  return makeError("it is {0}, and only tensors are supported; export the "
                   "model with tensors in its place, {1}",
                   kind, kUseAnotherRuntime);
}

constexpr llvm::StringLiteral kTakesInput = "takes the values of the input '";

std::string Origin::describeInput() const {
  return (kTakesInput + cast<NameLoc>(input.getLoc()).getName().getValue() +
          "'")
      .str();
}

bool namesInput(StringRef message) { return message.contains(kTakesInput); }

Origin findOrigin(ArrayRef<Value> tensors, ArrayRef<Value> shaped) {
  // Each with whether its elements count, and not only its sizes.
  llvm::SetVector<llvm::PointerIntPair<Operation *, 1, bool>> sources;
  Origin origin;
  auto add = [&](Value value, bool forElements) {
    auto tensor = dyn_cast<ShapedType>(value.getType());
    if (tensor && tensor.hasStaticShape() && !forElements)
      return;
    origin.isDynamic |= !tensor || !tensor.hasStaticShape();
    if (Operation *op = value.getDefiningOp())
      sources.insert({op, forElements && tensor});
    else if (forElements && !origin.input &&
             isa_and_present<func::FuncOp>(
                 value.getParentBlock()->getParentOp()))
      origin.input = cast<BlockArgument>(value);
  };
  for (Value tensor : tensors)
    add(tensor, true);
  for (Value tensor : shaped)
    add(tensor, false);
  for (size_t next = 0; next < sources.size() && !origin.input; ++next) {
    auto source = sources[next];
    source.getPointer()->walk([&](Operation *op) {
      for (Value operand : op->getOperands())
        add(operand, isa<tensor::ExtractOp>(op) ||
                         (source.getInt() && !isa<tensor::DimOp>(op)));
    });
  }
  return origin;
}

} // namespace mlir::fuse::onnx_import
