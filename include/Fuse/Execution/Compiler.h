// Loads a model from any source and takes it through the pipeline.

#ifndef FUSE_EXECUTION_COMPILER_H
#define FUSE_EXECUTION_COMPILER_H

#include "Fuse/Dialect/Fuse/IR/Manifest.h"
#include "Fuse/Execution/Progress.h"
#include "Fuse/Target/ONNX/Import.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "llvm/Support/MemoryBuffer.h"

#include <map>
#include <memory>
#include <string>

namespace mlir::fuse {

/// An ONNX model, or MLIR text or bytecode from any stage.
struct Source {
  static constexpr llvm::StringLiteral kStandardInput = "<stdin>";

  /// The path, or what messages call `bytes`.
  std::string name;
  /// Null for a file, whose weights can stay on disk.
  std::shared_ptr<llvm::MemoryBuffer> bytes;

  /// "-" is the standard input.
  static llvm::Expected<Source> open(StringRef path);

  /// Goes by the name or the first bytes.
  bool isONNX() const;
};

struct CompileOptions {
  ImportOptions import;
  /// The pipeline's options, by name.
  std::map<std::string, std::string> pipeline;
  /// The outputs of an ONNX model to keep. None means all.
  std::vector<std::string> outputs;
  /// The public function to run. A module with only one needs no name.
  std::string entry;
  /// A file to which the object code is also written.
  std::string dumpObject;
  /// Whether to tell `perf` the names of the generated functions.
  bool perfMap = false;
  /// Whether a long compilation shows its progress on a terminal.
  bool progress = false;

  /// Sets one of the above, or an option of the pipeline, from text.
  llvm::Error set(StringRef name, StringRef value);
  /// The pipeline's option "threads", if it is set.
  std::optional<int64_t> getThreads() const;
};

/// Owns a context and turns its diagnostics into errors. Modules must not
/// outlive it.
class Compiler {
public:
  /// `extensions` may add to Fuse's dialects and backends.
  explicit Compiler(const DialectRegistry &extensions = DialectRegistry());

  llvm::Expected<OwningOpRef<ModuleOp>> load(const Source &source,
                                             const CompileOptions &options);
  llvm::Expected<OwningOpRef<ModuleOp>> loadONNX(const Source &source,
                                                 const CompileOptions &options);

  /// Runs the stages that `module` has not been through.
  llvm::Error lower(ModuleOp module, const CompileOptions &options);

  /// The entry of a lowered module that `options` selects.
  llvm::Expected<EntryInfo> getEntry(ModuleOp module,
                                     const CompileOptions &options);

  /// The errors that were emitted since the last call.
  llvm::Error takeError();

  Progress &getProgress() { return progress; }

private:
  Progress progress;
  MLIRContext context;
  std::string errors;
};

/// Has the allocator give back what a destroyed `Compiler` has freed.
void releaseFreedMemory();

/// The function that `options` selects, or null unless there is one and
/// `module` is a graph that has been through no stage.
func::FuncOp getSourceGraph(ModuleOp module, const CompileOptions &options);

/// Whether the pipeline has nothing left to do to `module`.
bool isFullyLowered(ModuleOp module);

} // namespace mlir::fuse

#endif // FUSE_EXECUTION_COMPILER_H
