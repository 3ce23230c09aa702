// What source text needs before MLIR's parser can take it.

#ifndef FUSE_SUPPORT_TEXT_H
#define FUSE_SUPPORT_TEXT_H

#include "llvm/Support/Error.h"
#include "llvm/Support/MemoryBuffer.h"

namespace mlir::fuse {

/// If `file` starts with the byte-order mark of UTF-8 or UTF-16, its text in
/// UTF-8 without the mark. Null for any other file, and for invalid UTF-16.
std::unique_ptr<llvm::MemoryBuffer>
decodeMarkedText(llvm::MemoryBufferRef file);

/// Fails if the brackets of a text nest so deeply that the parser could
/// overflow its stack.
llvm::Error checkNesting(llvm::MemoryBufferRef text);

} // namespace mlir::fuse

#endif // FUSE_SUPPORT_TEXT_H
