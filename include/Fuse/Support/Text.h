// Source text as editors and shells on Windows save it.

#ifndef FUSE_SUPPORT_TEXT_H
#define FUSE_SUPPORT_TEXT_H

#include "llvm/Support/MemoryBuffer.h"

namespace mlir::fuse {

/// If `file` starts with the byte-order mark of UTF-8 or UTF-16, its text in
/// UTF-8 without the mark. Null for any other file, and for invalid UTF-16.
std::unique_ptr<llvm::MemoryBuffer>
decodeMarkedText(llvm::MemoryBufferRef file);

} // namespace mlir::fuse

#endif // FUSE_SUPPORT_TEXT_H
