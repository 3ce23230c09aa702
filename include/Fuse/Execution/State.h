// The tensors that one conversation with a model carries from call to call.

#ifndef FUSE_EXECUTION_STATE_H
#define FUSE_EXECUTION_STATE_H

#include "Fuse/Execution/Model.h"

#include <mutex>

namespace mlir::fuse {

/// Its calls have only the ports that are not carried. Threads take turns in
/// it, and whatever fails leaves it as it was. The model must outlive it.
class State {
public:
  static llvm::Expected<std::unique_ptr<State>> start(const Model &model);
  ~State() { fuseCarryDestroy(carry); }

  /// As the model's.
  llvm::Expected<SmallVector<int64_t>> plan(ArrayRef<TensorRef> given);
  llvm::Error run(ArrayRef<TensorRef> given, ArrayRef<TensorRef> results,
                  FuseKernelProfile *profile = nullptr);
  llvm::Expected<std::vector<Tensor>> run(ArrayRef<TensorRef> given,
                                          FuseKernelProfile *profile = nullptr);

  /// As the functions of Carry.h.
  int64_t getLength();
  llvm::Error truncate(int64_t length);
  llvm::Error reorder(ArrayRef<int64_t> rows);
  llvm::Expected<std::unique_ptr<State>> copy();
  /// These copy the value of a carried input.
  llvm::Error set(StringRef input, const TensorRef &value);
  llvm::Expected<Tensor> get(StringRef input);

private:
  State(const Model &model, FuseCarry *carry) : model(model), carry(carry) {}
  static llvm::Expected<std::unique_ptr<State>> adopt(const Model &model,
                                                      FuseCarry *carry);

  const Model &model;
  FuseCarry *carry;
  std::mutex turn;
};

} // namespace mlir::fuse

#endif // FUSE_EXECUTION_STATE_H
