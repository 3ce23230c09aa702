// Teaches one-shot bufferization about dnnl.execute.

#include "Fuse/Dialect/DNNL/IR/DNNLOps.h"
#include "mlir/Dialect/Bufferization/IR/DstBufferizableOpInterfaceImpl.h"

using namespace mlir;
using namespace mlir::bufferization;
using namespace mlir::dnnl;

namespace {
/// Claims no elementwise access, so a destination never shares an input's
/// buffer. It does claim to read the destination, whose layout may leave gaps.
struct ExecuteModel
    : DstBufferizableOpInterfaceExternalModel<ExecuteModel, ExecuteOp> {
  LogicalResult bufferize(Operation *op, RewriterBase &rewriter,
                          const BufferizationOptions &options,
                          BufferizationState &state) const {
    SmallVector<Value> operands{op->getOperand(0)};
    for (Value tensor : op->getOperands().drop_front()) {
      FailureOr<Value> buffer = getBuffer(rewriter, tensor, options, state);
      if (failed(buffer))
        return failure();
      auto type = dyn_cast<MemRefType>(buffer->getType());
      if (!type || !type.getLayout().isIdentity())
        return op->emitOpError("needs row-major buffers");
      operands.push_back(*buffer);
    }
    auto execute = ExecuteOp::create(rewriter, op->getLoc(), TypeRange(),
                                     operands, op->getAttrs());
    replaceOpWithBufferizedValues(rewriter, op, execute.getDst());
    return success();
  }
};
} // namespace

void dnnl::registerBufferizableOpInterfaceExternalModels(
    DialectRegistry &registry) {
  registry.addExtension(+[](MLIRContext *context, DNNLDialect *) {
    ExecuteOp::attachInterface<ExecuteModel>(*context);
  });
}
