// Reads the attribute `fuse.carried`.

#ifndef FUSE_DIALECT_FUSE_IR_CARRIED_H
#define FUSE_DIALECT_FUSE_IR_CARRIED_H

#include "Fuse/Dialect/Exec/IR/ExecAttributes.h"
#include "Fuse/Dialect/Fuse/IR/Attributes.h"
#include "Fuse/Runtime/Carry.h"

namespace mlir::fuse {

inline FuseCarryKind getKind(fexec::CarriedAttr carried) {
  return static_cast<FuseCarryKind>(
      llvm::find(fexec::kCarryKinds, carried.getKind().getValue()) -
      fexec::kCarryKinds);
}

inline SmallVector<fexec::CarriedAttr> getCarried(Operation *module) {
  return llvm::map_to_vector(
      fexec::getItems(module->getAttrOfType<ArrayAttr>(kCarriedAttr)),
      llvm::CastTo<fexec::CarriedAttr>);
}

} // namespace mlir::fuse

#endif // FUSE_DIALECT_FUSE_IR_CARRIED_H
