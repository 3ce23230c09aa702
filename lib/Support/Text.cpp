// MLIR's lexer knows no byte-order marks, and its parser no limit to recursion.

#include "Fuse/Support/Text.h"

#include "mlir/Bytecode/BytecodeReader.h"
#include "llvm/ADT/ArrayRef.h"
#include "llvm/Support/ConvertUTF.h"
#include "llvm/Support/FormatVariadic.h"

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

/// What follows the string whose opening quote precedes `text`.
static StringRef skipString(StringRef text) {
  while (!text.empty() && !text.consume_front("\""))
    text = text.substr(text.front() == '\\' ? 2 : 1);
  return text;
}

Error mlir::fuse::checkNesting(MemoryBufferRef text) {
  constexpr int kMaxDepth = 1000;
  if (isBytecode(text))
    return Error::success();
  int depth = 0;
  for (StringRef rest = text.getBuffer(); !rest.empty();) {
    if (rest.consume_front("\"")) {
      rest = skipString(rest);
    } else if (rest.starts_with("//")) {
      rest = rest.substr(rest.find('\n'));
    } else if (!rest.consume_front("->") && !rest.consume_front("<=")) {
      if (StringRef("([{<").contains(rest.front()))
        ++depth;
      else if (StringRef(")]}>").contains(rest.front()))
        depth = std::max(depth - 1, 0);
      rest = rest.drop_front();
    }
    if (depth > kMaxDepth)
      return createStringError(formatv(
          "{0}:{1}: brackets nest more than {2} deep",
          text.getBufferIdentifier(),
          text.getBuffer().drop_back(rest.size()).count('\n') + 1, kMaxDepth));
  }
  return Error::success();
}
