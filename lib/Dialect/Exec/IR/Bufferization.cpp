// Teaches one-shot bufferization about weights, and about `fexec.save`.

#include "Fuse/Dialect/Exec/IR/ExecOps.h"
#include "mlir/Dialect/Bufferization/IR/BufferizableOpInterface.h"

using namespace mlir;
using namespace mlir::bufferization;
using namespace mlir::fexec;

static MemRefType getRowMajorType(Value tensor) {
  auto type = cast<ShapedType>(tensor.getType());
  return MemRefType::get(type.getShape(), type.getElementType());
}

namespace {
struct WeightModel
    : BufferizableOpInterface::ExternalModel<WeightModel, WeightOp> {
  FailureOr<BufferLikeType> getBufferType(Operation *, Value value,
                                          const BufferizationOptions &,
                                          const BufferizationState &,
                                          SmallVector<Value> &) const {
    return cast<BufferLikeType>(getRowMajorType(value));
  }

  bool isWritable(Operation *, Value, const AnalysisState &) const {
    return false;
  }

  LogicalResult bufferize(Operation *op, RewriterBase &rewriter,
                          const BufferizationOptions &,
                          BufferizationState &) const {
    auto weight = cast<WeightOp>(op);
    replaceOpWithNewBufferizedOp<WeightOp>(
        rewriter, op, getRowMajorType(weight), weight.getOffset());
    return success();
  }
};

struct SaveModel : BufferizableOpInterface::ExternalModel<SaveModel, SaveOp> {
  bool bufferizesToMemoryRead(Operation *, OpOperand &,
                              const AnalysisState &) const {
    return true;
  }

  bool bufferizesToMemoryWrite(Operation *, OpOperand &,
                               const AnalysisState &) const {
    return false;
  }

  AliasingValueList getAliasingValues(Operation *, OpOperand &,
                                      const AnalysisState &) const {
    return {};
  }

  LogicalResult bufferize(Operation *op, RewriterBase &rewriter,
                          const BufferizationOptions &options,
                          BufferizationState &state) const {
    auto save = cast<SaveOp>(op);
    FailureOr<Value> positions =
        getBuffer(rewriter, save.getPositions(), options, state);
    if (failed(positions))
      return failure();
    replaceOpWithNewBufferizedOp<SaveOp>(rewriter, op, *positions,
                                         save.getCache());
    return success();
  }
};
} // namespace

void fexec::registerBufferizableOpInterfaceExternalModels(
    DialectRegistry &registry) {
  registry.addExtension(+[](MLIRContext *context, FExecDialect *) {
    SaveOp::attachInterface<SaveModel>(*context);
    WeightOp::attachInterface<WeightModel>(*context);
  });
}
