// A compiled model that runs in this process.

#ifndef FUSE_EXECUTION_MODEL_H
#define FUSE_EXECUTION_MODEL_H

#include "Fuse/Execution/Compiler.h"
#include "Fuse/Execution/LoadedCode.h"
#include "Fuse/Execution/Tensor.h"

#include <array>
#include <atomic>

namespace mlir::fuse {

struct Port {
  std::string name;
  const ElementType *type;
  /// With `ShapedType::kDynamic` for what each call decides.
  SmallVector<int64_t> shape;
  /// One for each dimension, empty if it has none.
  std::vector<std::string> dimNames;
  /// Whether the code takes several shapes, even if an option has fixed
  /// `shape`.
  bool isDynamic;

  /// Fails unless a tensor of shape `given` may be this `role`.
  llvm::Error checkShape(StringRef role, ArrayRef<int64_t> given) const;
};

/// Holds no IR. Any number of threads may call it at once.
class Model {
public:
  static llvm::Expected<std::unique_ptr<Model>>
  compile(const Source &source, const CompileOptions &options);
  /// Lowers `module` in place.
  static llvm::Expected<std::unique_ptr<Model>>
  compile(Compiler &compiler, ModuleOp module, const CompileOptions &options);
  ~Model();

  ArrayRef<Port> getInputs() const { return inputs; }
  ArrayRef<Port> getOutputs() const { return outputs; }
  llvm::Expected<size_t> findInput(StringRef name) const;

  ArrayRef<KernelInfo> getKernels() const { return kernels; }
  ArrayRef<MissInfo> getMisses() const { return misses; }
  StringRef getCpu() const { return cpu; }
  int64_t getThreads() const { return threads; }
  int64_t getWeightsBytes() const { return weights.size(); }
  /// With dynamic shapes, that of the latest call.
  int64_t getWorkspaceBytes() const { return workspaceBytes; }
  /// The module's text if `stop-after` cut the pipeline short, in which case
  /// the model cannot run.
  const std::string &getStoppedIR() const { return stoppedIR; }

  /// Checks the inputs' types and shapes, and returns every dimension of every
  /// output.
  llvm::Expected<SmallVector<int64_t>> plan(ArrayRef<TensorRef> given) const;

  /// `profile` is null, or a record for each kernel, to which the call adds.
  llvm::Error run(ArrayRef<TensorRef> given, ArrayRef<TensorRef> results,
                  FuseKernelProfile *profile = nullptr) const;
  /// Runs into new tensors.
  llvm::Expected<std::vector<Tensor>> run(ArrayRef<TensorRef> given) const;

private:
  struct Call;

  Model() = default;
  llvm::Error describe(const EntryInfo &entry, const CompileOptions &options);
  llvm::Error load(Compiler &compiler, ModuleOp module, const EntryInfo &entry,
                   const CompileOptions &options);
  llvm::Error plan(ArrayRef<TensorRef> given, Call &call) const;
  llvm::Expected<std::unique_ptr<Buffer>> takeWorkspace(int64_t bytes) const;
  void returnWorkspace(std::unique_ptr<Buffer> workspace) const;

  std::vector<Port> inputs, outputs;
  std::vector<KernelInfo> kernels;
  std::vector<MissInfo> misses;
  std::string cpu, stoppedIR;
  int64_t threads = 1;
  LoadedCode code;
  Buffer weights;
  FuseState *state = nullptr;

  mutable std::atomic<int64_t> workspaceBytes = 0;
  /// Owned. There is no lock, which a `fork` might leave held.
  mutable std::array<std::atomic<Buffer *>, 64> idleWorkspaces = {};
};

} // namespace mlir::fuse

#endif // FUSE_EXECUTION_MODEL_H
