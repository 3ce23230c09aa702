// Teaches one-shot bufferization about views, ranges and insertions.

#include "Fuse/Analysis/Sizes/Extent.h"
#include "Fuse/Dialect/Tensor/IR/TensorOps.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/Bufferization/IR/BufferizableOpInterface.h"
#include "mlir/Dialect/Bufferization/IR/DstBufferizableOpInterfaceImpl.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"

using namespace mlir;
using namespace mlir::bufferization;
using namespace mlir::ftensor;

namespace {
struct ViewModel : BufferizableOpInterface::ExternalModel<ViewModel, ViewOp> {
  static MemRefType getRowMajorType(Value tensor) {
    auto type = cast<ShapedType>(tensor.getType());
    return MemRefType::get(type.getShape(), type.getElementType());
  }

  FailureOr<BufferLikeType> getBufferType(Operation *, Value value,
                                          const BufferizationOptions &,
                                          const BufferizationState &,
                                          SmallVector<Value> &) const {
    return cast<BufferLikeType>(getRowMajorType(value));
  }

  bool bufferizesToMemoryRead(Operation *, OpOperand &,
                              const AnalysisState &) const {
    return false;
  }

  bool bufferizesToMemoryWrite(Operation *, OpOperand &,
                               const AnalysisState &) const {
    return false;
  }

  AliasingValueList getAliasingValues(Operation *op, OpOperand &,
                                      const AnalysisState &) const {
    return {{op->getResult(0), BufferRelation::Equivalent}};
  }

  LogicalResult bufferize(Operation *op, RewriterBase &rewriter,
                          const BufferizationOptions &options,
                          BufferizationState &state) const {
    auto view = cast<ViewOp>(op);
    FailureOr<Value> source =
        getBuffer(rewriter, view.getSource(), options, state);
    if (failed(source))
      return failure();
    auto sourceType = dyn_cast<MemRefType>(source->getType());
    MemRefType type = getRowMajorType(view);
    if (!sourceType || !sourceType.getLayout().isIdentity() ||
        sourceType.getElementType() != type.getElementType())
      return op->emitOpError("needs a row-major buffer of its element type");

    SmallVector<OpFoldResult> sizes = view.getMixedSizes();
    SmallVector<OpFoldResult> strides(sizes.size());
    fuse::Extent stride;
    bool isDynamic = false;
    for (size_t i = sizes.size(); i-- > 0;) {
      strides[i] = stride.materialize(rewriter, op->getLoc());
      if (isDynamic)
        strides[i] =
            getValueOrCreateConstantIndexOp(rewriter, op->getLoc(), strides[i]);
      stride = stride * fuse::Extent(sizes[i]);
      isDynamic |= type.isDynamicDim(i);
    }
    replaceOpWithNewBufferizedOp<memref::ReinterpretCastOp>(
        rewriter, op, type, *source, rewriter.getIndexAttr(0), sizes, strides);
    return success();
  }
};

/// The same op on buffers, which has no results.
template <typename Op>
struct InPlaceModel
    : DstBufferizableOpInterfaceExternalModel<InPlaceModel<Op>, Op> {
  LogicalResult bufferize(Operation *op, RewriterBase &rewriter,
                          const BufferizationOptions &options,
                          BufferizationState &state) const {
    SmallVector<Value> operands(op->getOperands());
    for (Value &operand : operands) {
      if (!isa<TensorType>(operand.getType()))
        continue;
      FailureOr<Value> buffer = getBuffer(rewriter, operand, options, state);
      if (failed(buffer))
        return failure();
      operand = *buffer;
    }
    auto onBuffers = Op::create(rewriter, op->getLoc(), TypeRange(), operands,
                                op->getAttrs());
    replaceOpWithBufferizedValues(rewriter, op,
                                  OperandRange(onBuffers.getDpsInitsMutable()));
    return success();
  }
};
} // namespace

void ftensor::registerBufferizableOpInterfaceExternalModels(
    DialectRegistry &registry) {
  registry.addExtension(+[](MLIRContext *context, FTensorDialect *) {
    InsertOp::attachInterface<InPlaceModel<InsertOp>>(*context);
    RangeOp::attachInterface<InPlaceModel<RangeOp>>(*context);
    ViewOp::attachInterface<ViewModel>(*context);
    context->loadDialect<memref::MemRefDialect>();
  });
}
