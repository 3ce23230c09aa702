// The element types that go to oneDNN: f32, and in products bf16 and bytes.

#include "Call.h"
#include "Fuse/Dialect/Graph/IR/ConstantData.h"
#include "Fuse/Dialect/Tensor/IR/Widening.h"
#include "Fuse/Runtime/DNNL.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace mlir::dnnl;
using llvm::createStringError;
using llvm::Error;
using llvm::formatv;

static_assert(static_cast<int>(Element::SmallS8) == FUSE_DNNL_SMALL_S8 &&
                  getMaxEnumValForElement() + 1 == FUSE_DNNL_NUM_ELEMENTS,
              "the dialect and the runtime must number elements alike");

Element dnnl::getElement(Type type) {
  if (type.isInteger(8))
    return type.isUnsignedInteger() ? Element::U8 : Element::S8;
  if (type.isInteger(32))
    return Element::S32;
  return type.isBF16() ? Element::BF16 : Element::F32;
}

/// oneDNN's bias and post-ops work in f32, which holds too few integers.
static Error checkIntegerProduct(ftensor::KernelOp op, Type lhs, Type rhs) {
  if (!lhs.isInteger(8) || !rhs.isSignlessInteger(8))
    return createStringError(formatv(
        "oneDNN multiplies bytes by signed bytes, not {0} by {1}", lhs, rhs));
  if (!llvm::hasSingleElement(op.getEpilogue().front()))
    return createStringError("a post-op would round the integer sums");
  return Error::success();
}

Error dnnl::checkElements(ftensor::KernelOp op) {
  bool isProduct = ftensor::isContraction(op.getAnchor());
  ValueRange factors = op.getPrologue().front().back().getOperands();
  Type lhs = ftensor::stripWidening(factors.front()).getType();
  Type rhs = ftensor::stripWidening(factors.back()).getType();
  if (isProduct && factors.front().getType().isSignlessInteger(32))
    return checkIntegerProduct(op, lhs, rhs);

  for (Value tensor : op.getTensors())
    if (Type type = getElementTypeOrSelf(tensor);
        !type.isF32() && !(isProduct && type.isBF16()))
      return createStringError(formatv(
          "the element type is {0}, which does not go to oneDNN here", type));
  if (lhs != rhs)
    return createStringError("oneDNN multiplies factors of one type");
  return Error::success();
}

/// Looks through the call of a region too.
static fgraph::ConstantOp findConstant(Value tensor) {
  auto argument = dyn_cast<BlockArgument>(ftensor::stripViews(tensor));
  if (!argument)
    return ftensor::stripViews(tensor).getDefiningOp<fgraph::ConstantOp>();
  auto region = dyn_cast<func::FuncOp>(argument.getOwner()->getParentOp());
  if (!region)
    return nullptr;
  auto uses = region.getSymbolUses(region->getParentOp());
  if (region.isPublic() || !uses || !llvm::hasSingleElement(*uses))
    return nullptr;
  auto call = dyn_cast<func::CallOp>(uses->begin()->getUser());
  return call ? ftensor::stripViews(call.getOperand(argument.getArgNumber()))
                    .getDefiningOp<fgraph::ConstantOp>()
              : nullptr;
}

bool dnnl::hasSmallBytes(Value weights) {
  fgraph::ConstantOp constant = findConstant(weights);
  if (!constant)
    return false;
  auto data =
      fgraph::ConstantData::load(constant.getValue(), constant.getLoc());
  return succeeded(data) && llvm::all_of(data->bytes(), [](char byte) {
           return std::abs(static_cast<int8_t>(byte)) <=
                  FUSE_DNNL_SMALL_S8_LIMIT;
         });
}
