// The list of a context's backends, and what they all need.

#include "Fuse/Partition/Backend.h"
#include "Fuse/Dialect/Tensor/IR/Kernel.h"

using namespace mlir;
using namespace mlir::fuse;
using namespace mlir::ftensor;

MLIR_DEFINE_EXPLICIT_TYPE_ID(mlir::fuse::Backends)

Backend::~Backend() = default;

Backends &Backends::extend(FTensorDialect *dialect) {
  auto *known = dialect->getRegisteredInterface<Backends>();
  return known ? *known : dialect->addInterface<Backends>();
}

const Backends *Backends::get(MLIRContext *context) {
  auto *dialect = context->getLoadedDialect<FTensorDialect>();
  return dialect ? dialect->getRegisteredInterface<Backends>() : nullptr;
}

const Backend *Backends::lookup(Operation *op) {
  auto name = op->getAttrOfType<StringAttr>(kBackendAttr);
  if (const Backends *backends = get(op->getContext()); backends && name)
    for (const std::unique_ptr<Backend> &backend : backends->list)
      if (backend->getName() == name)
        return backend.get();
  op->emitError("there is no backend ") << op->getAttr(kBackendAttr);
  return nullptr;
}

void fuse::replaceWithLibraryCall(RewriterBase &rewriter, KernelOp kernel,
                                  Operation *call, StringRef kind) {
  for (NamedAttribute attribute : kernel->getDiscardableAttrs())
    call->setAttr(attribute.getName(), attribute.getValue());
  call->setAttr(kBackendAttr, kernel->getParentOp()->getAttr(kBackendAttr));
  call->setAttr(kKindAttr, rewriter.getStringAttr(kind));
  call->setLoc(kernel.getLoc());
  rewriter.setInsertionPointAfter(call);
  for (auto [old, result] :
       llvm::zip_equal(kernel.getResults(), call->getResults()))
    replaceWithView(rewriter, old, result);
  rewriter.eraseOp(kernel);
}

bool fuse::isConstantOperand(Value tensor) {
  auto argument = dyn_cast<BlockArgument>(stripViews(tensor));
  if (!argument)
    return isConstant(tensor);
  auto region = dyn_cast<func::FuncOp>(argument.getOwner()->getParentOp());
  return region && region->hasAttr(kBackendAttr) &&
         region.getArgAttr(argument.getArgNumber(), kConstantAttr);
}
