// What a library must provide to run some of a model's kernels.
// docs/onednn.md shows how to add one.

#ifndef FUSE_PARTITION_BACKEND_H
#define FUSE_PARTITION_BACKEND_H

#include "Fuse/Dialect/Fuse/IR/Attributes.h"
#include "Fuse/Dialect/Tensor/IR/TensorOps.h"
#include "Fuse/Partition/Cost.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/DialectInterface.h"
#include "mlir/IR/PatternMatch.h"
#include "llvm/Support/Error.h"

#include <memory>

namespace mlir::fuse {

/// Several threads may call a backend at once.
class Backend {
public:
  virtual ~Backend();

  /// What the IR and the report call it.
  virtual StringRef getName() const = 0;
  /// Times that were measured with another version are not used.
  virtual std::string getVersion() const { return {}; }

  /// Whether it is meant for such kernels. It is asked nothing about others.
  virtual bool handles(ftensor::Anchor anchor) const = 0;
  /// Succeeds if it can run all of `kernel`, and else says why not. The parts
  /// of a refused contraction or normalization are offered next.
  virtual llvm::Error check(ftensor::KernelOp kernel) const = 0;
  /// How fast it runs a kernel that it accepts.
  virtual Rates getRates(ftensor::KernelOp kernel) const = 0;

  /// Converts the kernels of one of its regions to bufferizable ops of its own,
  /// by `replaceWithLibraryCall`. A kernel that it leaves is generated.
  virtual LogicalResult lowerRegion(func::FuncOp region) const = 0;
  /// Replaces one of those ops, now on memrefs, with an `fexec.invoke`.
  virtual LogicalResult lowerCall(RewriterBase &rewriter,
                                  Operation *call) const = 0;
};

/// Replaces a kernel of a region with `call`, which has the same results and
/// takes its destinations. The report lists it under `kind`.
void replaceWithLibraryCall(RewriterBase &rewriter, ftensor::KernelOp kernel,
                            Operation *call, StringRef kind);

/// Whether a kernel's operand is known before any call, in a region or outside.
bool isConstantOperand(Value tensor);

struct Timing {
  double generatedSeconds, offloadedSeconds;
};

/// Times the module `source`, whose one function takes any inputs, with nothing
/// and with everything offloaded.
using KernelTimer = llvm::Expected<Timing> (*)(StringRef source,
                                               const DialectRegistry &registry);

/// The backends of one context. They hang on its ftensor dialect.
class Backends : public DialectInterface::Base<Backends> {
public:
  explicit Backends(Dialect *dialect) : Base(dialect) {}

  /// For a dialect extension, which may add to them.
  static Backends &extend(ftensor::FTensorDialect *dialect);
  /// Null if there are none.
  static const Backends *get(MLIRContext *context);
  /// The backend that `op` names in `fuse.backend`, or null after an error.
  static const Backend *lookup(Operation *op);

  SmallVector<std::unique_ptr<Backend>, 1> list;
  /// Null in a tool that cannot run code.
  KernelTimer timer = nullptr;
  /// How many threads run a model that names no number. Null in a tool without
  /// the runtime, where each core counts.
  int64_t (*getDefaultThreads)() = nullptr;
};

/// Gives each context that uses `registry` a `BackendTy`, and loads the
/// dialects that it creates ops of. Earlier backends are asked first.
template <typename BackendTy, typename... Dialects>
void registerBackend(DialectRegistry &registry) {
  registry.addExtension(
      +[](MLIRContext *context, ftensor::FTensorDialect *dialect) {
        Backends::extend(dialect).list.push_back(std::make_unique<BackendTy>());
        (context->loadDialect<Dialects>(), ...);
      });
}

} // namespace mlir::fuse

MLIR_DECLARE_EXPLICIT_TYPE_ID(mlir::fuse::Backends)

#endif // FUSE_PARTITION_BACKEND_H
