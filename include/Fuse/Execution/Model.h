// A compiled model that runs in this process.

#ifndef FUSE_EXECUTION_MODEL_H
#define FUSE_EXECUTION_MODEL_H

#include "Fuse/Execution/LoadedCode.h"
#include "Fuse/Execution/Program.h"

#include <atomic>

namespace mlir::fuse {

class State;
struct CarriedCode;
class Variants;

/// Holds no IR. Any number of threads may call it at once.
class Model {
public:
  /// A model from ONNX compiles a variant for a valid call that breaks a guard.
  static llvm::Expected<std::unique_ptr<Model>>
  compile(const Source &source, const CompileOptions &options);
  /// Lowers `module` in place.
  static llvm::Expected<std::unique_ptr<Model>>
  compile(Compiler &compiler, ModuleOp module, const CompileOptions &options);
  /// Links a program that may have been compiled on another machine. Of
  /// `options` it reads the threads and `perfMap`.
  static llvm::Expected<std::unique_ptr<Model>>
  load(Program program, const CompileOptions &options);
  ~Model();

  /// Fails if `stop-after` left the model without code.
  llvm::Expected<const Program &> getProgram() const;

  ArrayRef<Port> getInputs() const { return program.inputs; }
  ArrayRef<Port> getOutputs() const { return program.outputs; }
  llvm::Expected<size_t> findInput(StringRef name) const;
  ArrayRef<Carried> getCarried() const { return program.carried; }
  ArrayRef<Port> getStateInputs() const { return program.stateInputs; }
  ArrayRef<Port> getStateOutputs() const { return program.stateOutputs; }

  ArrayRef<KernelInfo> getKernels() const { return program.kernels; }
  const PaddingInfo &getPadding() const { return program.padding; }
  ArrayRef<MissInfo> getMisses() const { return program.misses; }
  StringRef getCpu() const {
    return code.run ? StringRef(program.target.cpu) : "";
  }
  int64_t getThreads() const { return threads; }
  int64_t getWeightsBytes() const { return program.weights.size(); }
  /// With dynamic shapes, that of the latest call.
  int64_t getWorkspaceBytes() const { return workspaceBytes; }
  size_t getVariantCount() const;
  /// The module's text if `stop-after` cut the pipeline short, in which case
  /// the model cannot run.
  const std::string &getStoppedIR() const { return stoppedIR; }

  // Only a `State` passes a `carry`.

  /// Checks the inputs' types and shapes, and returns every dimension of every
  /// output. Those that depend on data are -1, as are those that a variant may
  /// yet change.
  llvm::Expected<SmallVector<int64_t>> plan(ArrayRef<TensorRef> given,
                                            FuseCarry *carry = nullptr) const;

  /// `profile` is null, or a record for each kernel, to which the call adds.
  /// A result whose shape depends on data must turn out to have the given one.
  llvm::Error run(ArrayRef<TensorRef> given, ArrayRef<TensorRef> results,
                  FuseKernelProfile *profile = nullptr,
                  FuseCarry *carry = nullptr) const;
  /// Runs into new tensors.
  llvm::Expected<std::vector<Tensor>> run(ArrayRef<TensorRef> given,
                                          FuseKernelProfile *profile = nullptr,
                                          FuseCarry *carry = nullptr) const;

private:
  friend class State;
  friend class Variants;
  struct Call;

  explicit Model(Program program);
  llvm::Error plan(ArrayRef<TensorRef> given, Call &call) const;
  int32_t planOwnCode(ArrayRef<TensorRef> given, Call &call) const;
  llvm::Error execute(ArrayRef<TensorRef> given, ArrayRef<TensorRef> results,
                      FuseKernelProfile *profile,
                      std::vector<Tensor> &handedOver, FuseCarry *carry) const;
  SmallVector<TensorRef> addCarried(ArrayRef<TensorRef> given,
                                    FuseCarry *carry) const;
  ArrayRef<Port> getInputs(FuseCarry *carry) const {
    return carry ? program.stateInputs : program.inputs;
  }
  ArrayRef<Port> getOutputs(FuseCarry *carry) const {
    return carry ? program.stateOutputs : program.outputs;
  }
  llvm::Error retryInVariant(llvm::Error failure, ArrayRef<TensorRef> given,
                             FuseKernelProfile *profile,
                             std::vector<Tensor> &handedOver,
                             FuseCarry *carry) const;
  bool breaksGuard(ArrayRef<TensorRef> given) const;
  void shareWeightsIfEqual(const Model &other);

  Program program;
  std::string stoppedIR;
  int64_t threads;
  LoadedCode code;
  /// Null unless the program carries tensors.
  std::unique_ptr<CarriedCode> carriedCode;
  FuseState *state = nullptr;
  mutable std::atomic<int64_t> workspaceBytes = 0;
  /// Null if there are no guards, or no source to compile again.
  std::unique_ptr<Variants> variants;
};

/// Has `options` import what serves a call of `model` with `given`.
void setExample(CompileOptions &options, const Model &model,
                ArrayRef<TensorRef> given);

} // namespace mlir::fuse

#endif // FUSE_EXECUTION_MODEL_H
