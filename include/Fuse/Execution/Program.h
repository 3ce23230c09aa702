// All that a compilation leaves, whether or not it can run in this process.

#ifndef FUSE_EXECUTION_PROGRAM_H
#define FUSE_EXECUTION_PROGRAM_H

#include "Fuse/Execution/Compiler.h"
#include "Fuse/Execution/Tensor.h"
#include "Fuse/Runtime/Carry.h"
#include "Fuse/Target/CPU/Target.h"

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
  /// The same for a tensor's type and shape, and for its address.
  llvm::Error check(StringRef role, const TensorRef &tensor) const;
  llvm::Error checkData(StringRef role, const TensorRef &tensor) const;
  /// Holds an input to the static sizes of `given`.
  llvm::Error fixShape(ArrayRef<int64_t> given);
};

/// The fields of `#fexec.carried`, with -1 for those that it leaves out.
struct Carried {
  FuseCarryKind kind;
  int64_t input, output, axis;
  SmallVector<int64_t> sizes, like;
  std::string reason;
};

/// The fields of `#fuse.padding`. Without one there are no masks.
struct PaddingInfo {
  bool isSkipped() const { return !masks.empty() && reason.empty(); }

  std::vector<std::string> masks;
  bool zero = false;
  std::string node, reason;
};

/// One entry's description, machine code and weights. It holds no IR.
struct Program {
  /// Describes the entry that `options` selects. A module that has not been
  /// through the whole pipeline may have none yet.
  static llvm::Expected<Program> describe(Compiler &compiler, ModuleOp module,
                                          const CompileOptions &options);
  /// Adds the code and the weights, from the same module, fully lowered.
  llvm::Error generate(Compiler &compiler, ModuleOp module,
                       const CompileOptions &options);

  void setWeights(Buffer buffer);

  /// The image: all but the weights, which `weightsId` stands for.
  std::string serialize(uint64_t weightsId) const;
  /// Reads an image. The caller adds the weights that `weightsId` identifies.
  static llvm::Expected<Program> deserialize(StringRef image,
                                             uint64_t &weightsId);

  llvm::Expected<size_t> findInput(StringRef name) const;
  /// Whether its calls should go through `fuseRunWithTeam`.
  bool suitsTeam() const;

  std::string entry;
  std::vector<Port> inputs, outputs;
  std::vector<Carried> carried;
  /// If anything is carried, the ports that are not.
  std::vector<Port> stateInputs, stateOutputs;
  /// What the source lists as inputs, but gives a value.
  std::vector<std::string> constantInputs;
  std::vector<KernelInfo> kernels;
  std::vector<MissInfo> misses;
  PaddingInfo padding;
  Target target;
  /// 0 leaves it to the machine that runs it.
  int64_t threads = 0;
  /// The above as the attributes of an empty module, in text.
  std::string manifest;

  std::string object;
  StringRef weights;
  /// A buffer, or the mapping of a file.
  std::shared_ptr<const void> weightsOwner;
};

} // namespace mlir::fuse

#endif // FUSE_EXECUTION_PROGRAM_H
