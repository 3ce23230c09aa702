// Reads the dictionaries that Fuse 0.1 stored where ODS attributes now stand.
// Each function fails with an error at `module`.

#ifndef FUSE_LIB_DIALECT_FUSE_IR_UPGRADE_H
#define FUSE_LIB_DIALECT_FUSE_IR_UPGRADE_H

#include "Fuse/Dialect/Exec/IR/ExecAttributes.h"
#include "Fuse/Dialect/Fuse/IR/Manifest.h"

namespace mlir::fuse {

FailureOr<fexec::TargetAttr> upgradeTarget(ModuleOp module,
                                           DictionaryAttr stored);
FailureOr<std::vector<EntryInfo>> upgradeEntries(ModuleOp module,
                                                 DictionaryAttr stored);
FailureOr<std::vector<MissInfo>> upgradeMisses(ModuleOp module,
                                               DictionaryAttr stored);

} // namespace mlir::fuse

#endif // FUSE_LIB_DIALECT_FUSE_IR_UPGRADE_H
