// The list of architectures.

#include "Family.h"

using namespace mlir;
using namespace mlir::fuse;

ArrayRef<Family> Family::getAll() {
  static const Family families[] = {getAArch64Family(), getX86Family()};
  return families;
}

const Family *Family::find(const llvm::Triple &triple) {
  for (const Family &family : getAll())
    if (llvm::Triple(family.triple).getArch() == triple.getArch())
      return &family;
  return nullptr;
}
