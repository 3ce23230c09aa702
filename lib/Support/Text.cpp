// Undoes byte-order marks, which MLIR's lexer does not know.

#include "Fuse/Support/Text.h"

#include "llvm/ADT/ArrayRef.h"
#include "llvm/Support/ConvertUTF.h"

using namespace llvm;

std::unique_ptr<MemoryBuffer>
mlir::fuse::decodeMarkedText(MemoryBufferRef file) {
  StringRef text = file.getBuffer();
  if (text.consume_front("\xEF\xBB\xBF"))
    return MemoryBuffer::getMemBufferCopy(text, file.getBufferIdentifier());
  ArrayRef<char> bytes(text.data(), text.size());
  std::string decoded;
  if (!hasUTF16ByteOrderMark(bytes) ||
      !convertUTF16ToUTF8String(bytes, decoded))
    return nullptr;
  return MemoryBuffer::getMemBufferCopy(decoded, file.getBufferIdentifier());
}
