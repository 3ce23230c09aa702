// Further compilations of a model, for the valid calls that break its guards.

#ifndef FUSE_LIB_EXECUTION_VARIANTS_H
#define FUSE_LIB_EXECUTION_VARIANTS_H

#include "Fuse/Execution/Model.h"

#include <deque>
#include <mutex>

namespace mlir::fuse {

/// A variant is imported with a call's shapes as its example. Its sizes stay
/// dynamic, so it serves every call of the same pattern.
class Variants {
public:
  /// The least recently used goes first.
  static constexpr size_t kMaxCount = 8;

  /// `module` is what `source` and `options` gave, before any pass.
  Variants(const Source &source, CompileOptions options, ModuleOp module);

  /// The variant of `base` whose guards hold for `given`.
  llvm::Expected<std::shared_ptr<const Model>> get(const Model &base,
                                                   ArrayRef<TensorRef> given);
  /// Serves a call that has broken a guard which `plan` does not check.
  llvm::Expected<std::vector<Tensor>>
  run(const Model &base, ArrayRef<TensorRef> fed, FuseCarry *carry);
  /// Whether the model may have such guards.
  bool mayBeNeededLate() const { return readsData; }
  size_t getCount();

private:
  struct Variant {
    std::shared_ptr<const Model> model;
    /// All dimensions of the call that it was compiled for.
    SmallVector<int64_t> example;
  };
  using Filter = function_ref<bool(const Variant &)>;

  std::shared_ptr<const Model> find(Filter serves);
  llvm::Expected<std::shared_ptr<const Model>>
  findOrCompile(const Model &base, ArrayRef<TensorRef> given, Filter serves);
  llvm::Error checkSourceIsUnchanged(Compiler &compiler) const;
  llvm::Expected<std::unique_ptr<Model>> compile(const Model &base,
                                                 ArrayRef<TensorRef> given);

  Source source;
  CompileOptions options;
  /// Of the graph and the weights that a file gave.
  uint64_t fingerprint = 0;
  bool readsData = false;
  /// Calls that have their variant do not wait for a compilation.
  std::mutex compiling, listing;
  std::deque<Variant> models;
};

} // namespace mlir::fuse

#endif // FUSE_LIB_EXECUTION_VARIANTS_H
