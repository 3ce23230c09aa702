// What the partitioner asks of oneDNN.

#include "Fuse/Dialect/DNNL/Transforms/Backend.h"
#include "Call.h"
#include "Fuse/Dialect/Exec/IR/ExecOps.h"
#include "Fuse/Partition/Backend.h"
#include "Fuse/Runtime/DNNL.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"

using namespace mlir;
using namespace mlir::dnnl;
using ftensor::Anchor;
using ftensor::KernelOp;

/// Asks the linked library about the call, with `sample` for each run-time
/// size.
static llvm::Error probe(MLIRContext *context, const Call &call,
                         int64_t sample) {
  Block scratch;
  OpBuilder builder(context);
  builder.setInsertionPointToEnd(&scratch);
  Value primitive =
      createPrimitive(builder, call, [&](const fuse::Extent &extent) {
        return builder.getIndexAttr(extent.getTypical(sample));
      });
  const char *refusal =
      fuseDnnlCheck(getConstantIntValues(encodePrimitive(primitive))->data());
  return refusal ? llvm::createStringError(refusal) : llvm::Error::success();
}

namespace {
class OneDNN : public fuse::Backend {
  StringRef getName() const override { return "onednn"; }

  std::string getVersion() const override {
    return std::to_string(fuseDnnlGetLibraryVersion());
  }

  bool handles(Anchor anchor) const override {
    return ftensor::isContraction(anchor) || ftensor::isNormalization(anchor) ||
           ftensor::isWindowed(anchor);
  }

  /// Weights have one layout at all sizes, so a few rows and many must both be
  /// fast with it.
  llvm::Error check(KernelOp kernel) const override {
    llvm::Expected<Call> call = matchCall(kernel);
    if (!call)
      return call.takeError();
    if (llvm::Error error = probe(kernel.getContext(), *call, /*sample=*/3))
      return error;
    return kernel.getSizes().empty()
               ? llvm::Error::success()
               : probe(kernel.getContext(), *call, /*sample=*/64);
  }

  fuse::Rates getRates(KernelOp kernel) const override {
    fuse::Rates rates = {/*call=*/24000,
                         /*multiplyAdd=*/0.54,
                         /*operation=*/0.5,
                         /*byte=*/0.06,
                         /*packedByte=*/0.13,
                         /*packedConstantByte=*/0.13};
    Call call = llvm::cantFail(matchCall(kernel));
    // The runtime reads the result once more, for NaNs.
    if (call.primitive == Primitive::Softmax)
      rates.byte *= 3;
    // A single row streams over the weights as they lie.
    if (call.weights && call.src.sizes.end()[-2] == 1)
      rates.packedByte = rates.packedConstantByte = 0;
    return rates;
  }

  LogicalResult lowerRegion(func::FuncOp region) const override {
    for (KernelOp kernel : llvm::to_vector(region.getOps<KernelOp>())) {
      llvm::Expected<Call> call = matchCall(kernel);
      if (!call)
        return kernel.emitError("oneDNN cannot run this kernel: ")
               << llvm::toString(call.takeError());
      IRRewriter rewriter(kernel);
      fuse::replaceWithLibraryCall(
          rewriter, kernel,
          createExecute(rewriter, *call, kernel.getOutputs().front()),
          stringifyAnchor(kernel.getAnchor()));
    }
    // Such as windows, since a primitive reads their input.
    for (Operation &op :
         llvm::make_early_inc_range(llvm::reverse(region.front())))
      if (isOpTriviallyDead(&op))
        op.erase();
    return success();
  }

  LogicalResult lowerCall(RewriterBase &rewriter,
                          Operation *call) const override {
    auto op = dyn_cast<ExecuteOp>(call);
    if (!op || op.getResult())
      return call->emitOpError("is no dnnl.execute on memrefs");
    SmallVector<Value> arguments = getValueOrCreateConstantIndexOp(
        rewriter, rewriter.getUnknownLoc(), encodePrimitive(op.getPrimitive()));
    llvm::append_range(arguments, op.getOperands().drop_front());
    rewriter.replaceOpWithNewOp<fexec::InvokeOp>(op, "fuseDnnlPlan",
                                                 "fuseDnnlRun", arguments);
    return success();
  }
};
} // namespace

void dnnl::registerBackend(DialectRegistry &registry) {
  registry.insert<DNNLDialect>();
  registerBufferizableOpInterfaceExternalModels(registry);
  fuse::registerBackend<OneDNN, DNNLDialect>(registry);
  registry.addExtension(+[](MLIRContext *, ftensor::FTensorDialect *dialect) {
    fuse::Backends::extend(dialect).getDefaultThreads = fuseDefaultThreads;
  });
}
