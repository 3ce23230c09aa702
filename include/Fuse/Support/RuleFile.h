// Reads the file that `rules=` names.

#ifndef FUSE_SUPPORT_RULEFILE_H
#define FUSE_SUPPORT_RULEFILE_H

#include "mlir/Dialect/PDL/IR/PDLOps.h"
#include "mlir/IR/BuiltinOps.h"

namespace mlir::fuse {

/// The PDL patterns of a `.pdll` file, or of any other in MLIR's syntax, each
/// with a name. Null after an error.
OwningOpRef<ModuleOp> readRuleFile(StringRef path, MLIRContext *context);

/// Whether `pattern` matches an `ftensor.kernel`. All others are graph rules.
bool isKernelRule(pdl::PatternOp pattern);

/// Whether reading `path` uses it up, as it does a pipe.
bool isStream(StringRef path);

/// Starts an error about the file.
InFlightDiagnostic emitRuleFileError(StringRef path, MLIRContext *context);

} // namespace mlir::fuse

#endif // FUSE_SUPPORT_RULEFILE_H
