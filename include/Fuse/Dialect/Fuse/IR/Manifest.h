// What a compiled module says about itself. It travels in module attributes, so
// it survives printing, pipes and every later stage. These structs have the
// fields of `#fexec.entry` and `#fuse.miss`.

#ifndef FUSE_DIALECT_FUSE_IR_MANIFEST_H
#define FUSE_DIALECT_FUSE_IR_MANIFEST_H

#include "Fuse/Dialect/Fuse/IR/Attributes.h"
#include "mlir/IR/BuiltinOps.h"
#include "mlir/IR/BuiltinTypes.h"

#include <optional>
#include <string>
#include <vector>

namespace mlir::fuse {

/// An input or output, with the type that the source graph gave it.
struct PortInfo {
  std::string name;
  RankedTensorType type;
  /// Empty, or one name for each dimension.
  std::vector<std::string> dimNames;
};

struct KernelInfo {
  std::string kind;
  std::string backend;
  std::vector<std::string> nodes;
  /// The rewrite rules that had a hand in the kernel.
  std::vector<std::string> rules;
  /// The earlier kernels and the entry's inputs that it reads, and the entry's
  /// outputs that it writes, each by position.
  std::vector<int64_t> producers, inputs, outputs;
  /// The intermediates that never reach memory, if their sizes are static.
  std::optional<int64_t> savedBytes;
  /// Why it has its backend, if there was a choice.
  std::optional<std::string> reason;
};

/// Whether a call of these kernels gains from `fuseRunWithTeam`.
bool suitsTeam(ArrayRef<KernelInfo> kernels);

/// How to fill the buffer that `FuseCall::weights` points to.
struct WeightsInfo {
  struct Copy {
    int64_t offset;
    TypedAttr value;
  };
  /// A source is read only from when `begin` launches have finished until `end`
  /// have.
  struct Lifetime {
    int64_t begin, end;
  };
  int64_t bytes = 0;
  /// Constants that kernels read as they are.
  std::vector<Copy> copies;
  /// The rest is computed by the entry `<name>_prepare`, which exists unless
  /// `preparedOffsets` is empty. Its inputs are `sources`, and its outputs lie
  /// at `preparedOffsets`.
  std::vector<TypedAttr> sources;
  std::vector<int64_t> preparedOffsets;
  /// One for each source, or none.
  std::vector<Lifetime> lifetimes;
};

/// One public function of the source module.
struct EntryInfo {
  std::string name;
  std::vector<PortInfo> inputs, outputs;
  std::vector<KernelInfo> kernels;
  WeightsInfo weights;
};

/// A rule that nearly applied.
struct MissInfo {
  std::string rule, node, reason;
};

/// Reads the attribute `fuse.entries`, with an error if it is malformed or of
/// an unknown version. Without it there are none.
FailureOr<std::vector<EntryInfo>> readEntries(ModuleOp module);
/// Fails with an error if they break a constraint of `#fexec.entry`.
LogicalResult writeEntries(ModuleOp module, ArrayRef<EntryInfo> entries);

/// Reads the attribute `fuse.missed`; without it there are none.
FailureOr<std::vector<MissInfo>> readMisses(ModuleOp module);
void appendMisses(ModuleOp module, ArrayRef<MissInfo> misses);

/// Whether `source`, text or bytecode that does not parse, is what Fuse 0.1
/// printed after `linalg`, `tile`, `vectorize` or `bufferize`.
bool isStaleDump(StringRef source);
inline constexpr llvm::StringLiteral kStaleDumpMessage =
    "an earlier Fuse printed this IR between the stages 'partition' and "
    "'llvm', where its form has changed: lower the graph again";

} // namespace mlir::fuse

#endif // FUSE_DIALECT_FUSE_IR_MANIFEST_H
