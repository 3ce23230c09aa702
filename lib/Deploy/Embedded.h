// The files that go into a model's library. The compiler carries them, so that
// it works from any folder and cannot meet a runtime of another version.

#ifndef FUSE_LIB_DEPLOY_EMBEDDED_H
#define FUSE_LIB_DEPLOY_EMBEDDED_H

#include "llvm/ADT/StringRef.h"

#include <cstddef>

namespace mlir::fuse {

struct EmbeddedFile {
  operator llvm::StringRef() const { return {data, size}; }

  const char *data;
  size_t size;
};

extern "C" const EmbeddedFile fuseHeaderTemplate, fuseSourceTemplate,
    fuseExportsTemplate, fuseRuntimeArchive;

/// The runtime's headers and sources as C strings: a name, its text, and so on
/// up to an empty name.
extern "C" const char fuseRuntimeFiles[];

} // namespace mlir::fuse

#endif // FUSE_LIB_DEPLOY_EMBEDDED_H
