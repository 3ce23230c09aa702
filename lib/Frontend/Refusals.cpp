// The reasons and next steps that several converters share. A verifier's words
// are never among them, since they describe an op that the user did not write.

#include "Refusals.h"
#include "Fuse/Dialect/Graph/IR/GraphOps.h"
#include "Fuse/Support/Refusal.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/TypeUtilities.h"
#include "llvm/ADT/StringSwitch.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/InterleavedRange.h"

using namespace mlir;
using namespace mlir::fuse;
using llvm::formatv;

static bool isNumber(Type element) {
  if (auto integer = dyn_cast<IntegerType>(element))
    return integer.isSignlessInteger(1) ||
           (!integer.isSigned() &&
            llvm::is_contained({8U, 16U, 32U, 64U}, integer.getWidth()));
  return isa<Float16Type, BFloat16Type, Float32Type, Float64Type>(element);
}

static StringRef suggestElementType(Type element) {
  if (element.isIndex())
    return "Use i64 for the elements of tensors";
  if (element.isSignedInteger())
    return "Use a signless integer type";
  if (isa<IntegerType>(element))
    return "Use integers of 8, 16, 32 or 64 bits";
  if (isa<FloatType>(element))
    return "Use f16, bf16, f32 or f64";
  if (isa<ComplexType>(element))
    return "Keep the real and the imaginary parts in tensors of their own";
  return "Lower the type to plain integers or floats first";
}

std::optional<Refusal> fuse::checkType(Type type) {
  if (isa<UnrankedTensorType>(type))
    return Refusal{formatv("{0} has no rank", type),
                   "Give each tensor a rank; its sizes may stay dynamic"};
  auto tensor = dyn_cast<RankedTensorType>(type);
  if (!tensor && isa<ShapedType>(type))
    return Refusal{formatv("{0} is neither a tensor nor a number", type),
                   kLowerItYourself};
  if (tensor && tensor.getEncoding())
    return Refusal{formatv("{0} has an encoding", type),
                   "Convert it to a dense tensor without one"};
  Type element = getElementTypeOrSelf(type);
  if (isNumber(element))
    return std::nullopt;
  return Refusal{formatv("elements of type {0} are not supported", element),
                 suggestElementType(element)};
}

template <typename... Ops>
static bool isAnyOf(OperationName name) {
  return ((name.getTypeID() == TypeID::get<Ops>()) || ...);
}

Refusal fuse::explainInvalidOp(Operation *source, OperationName made) {
  using namespace fgraph;
  auto tensors = llvm::filter_to_vector<4>(source->getOperandTypes(),
                                           llvm::IsaPred<TensorType>);
  std::string types = llvm::interleaved(tensors).str();
  if (isAnyOf<ReshapeOp>(made))
    return {
        formatv("its sizes do not fit the number of elements in {0}", types),
        "Correct the sizes"};
  if (isAnyOf<SliceOp>(made))
    return {formatv("it has a stride of 0, or reaches outside {0}", types),
            "Correct its offsets, sizes and strides"};
  if (isAnyOf<DenseOp, MatmulOp>(made))
    return {formatv("it cannot multiply {0}", types),
            "Give the factors numbers as elements, one batch and one depth"};
  if (isAnyOf<ConvOp, MaxPoolOp, MeanPoolOp>(made))
    return {formatv("its window and channels are dynamic, or do not fit {0}",
                    types),
            "Give both static sizes that fit the image"};
  return {formatv("it is not defined for {0}", types),
          "Check the operands' shapes, and cast their elements to a type that "
          "it is defined for"};
}

StringRef fuse::suggestNextStep(Operation *source) {
  if (isa<linalg::LinalgOp>(source))
    return "Split it into ops that Fuse raises or runs as loops, or use "
           "abi=memref, which leaves it to your own passes";
  if (OpTrait::hasElementwiseMappableTraits(source))
    return "Run convert-elementwise-to-linalg first; it then runs as scalar "
           "loops";
  return llvm::StringSwitch<StringRef>(source->getName().getStringRef())
      .Cases({"tosa.clz", "tosa.reduce_product", "tosa.resize", "tosa.table"},
             "Run tosa-to-linalg first")
      .Case("tosa.avg_pool2d", "Run tosa-to-linalg-named, and tosa-to-arith "
                               "with include-apply-rescale, first")
      .Case("tosa.transpose_conv2d", "Run tosa-optional-decompositions first")
      .Cases({"tosa.cond_if", "tosa.while_loop"}, "Run tosa-to-scf first")
      .Case("tensor.bitcast", "Write arith.bitcast in a linalg.map instead")
      .Case("tensor.gather", "Write tensor.extract in a linalg.generic instead")
      .Default(kLowerItYourself);
}
