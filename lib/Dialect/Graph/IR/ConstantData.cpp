// Reads constants from attributes, resources and files.

#include "Fuse/Dialect/Graph/IR/ConstantData.h"
#include "Fuse/Dialect/Graph/IR/GraphOps.h"
#include "mlir/IR/AsmState.h"
#include "mlir/IR/DialectResourceBlobManager.h"
#include "llvm/Support/CheckedArithmetic.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/xxhash.h"

#include <fstream>

using namespace mlir;
using namespace mlir::fgraph;

using Buffer = std::unique_ptr<llvm::MemoryBuffer>;

static int64_t getElementBytes(ShapedType type) {
  return llvm::divideCeil(type.getElementTypeBitWidth(), 8);
}

static std::optional<int64_t> getTotalBytes(ShapedType type) {
  std::optional<int64_t> bytes = getElementBytes(type);
  for (int64_t size : type.getShape())
    if (bytes)
      bytes = llvm::checkedMul(*bytes, size);
  return bytes;
}

llvm::ErrorOr<Buffer> fgraph::readFileSlice(StringRef path, uint64_t offset,
                                            uint64_t bytes) {
  auto buffer = llvm::WritableMemoryBuffer::getNewUninitMemBuffer(bytes);
  if (!buffer)
    return std::make_error_code(std::errc::not_enough_memory);
  std::ifstream file(path.str(), std::ios::binary);
  if (!file)
    return llvm::errnoAsErrorCode();
  if (!file.seekg(offset).read(buffer->getBufferStart(), bytes))
    return std::make_error_code(std::errc::io_error);
  return Buffer(std::move(buffer));
}

static FailureOr<Buffer> readFile(FileAttr file, uint64_t bytes, Location loc) {
  auto fail = [&] {
    return emitError(loc) << "cannot read weights from '" << file.getPath()
                          << "': ";
  };
  llvm::sys::fs::file_status status;
  if (std::error_code error = llvm::sys::fs::status(file.getPath(), status))
    return fail() << error.message();
  if (!llvm::sys::fs::is_regular_file(status))
    return fail() << "it is not a regular file";
  if (bytes > status.getSize() || file.getOffset() > status.getSize() - bytes)
    return fail() << "it has " << status.getSize() << " bytes, too few for "
                  << bytes << " at offset " << file.getOffset();

  llvm::ErrorOr<Buffer> buffer =
      readFileSlice(file.getPath(), file.getOffset(), bytes);
  if (!buffer)
    return fail() << buffer.getError().message();
  if (llvm::xxh3_64bits((*buffer)->getBuffer()) != file.getHash())
    return fail() << "it has changed since the model was imported";
  return std::move(*buffer);
}

/// Writes out what the attribute keeps compact: splats and booleans.
static FailureOr<Buffer> expand(DenseElementsAttr values, int64_t bytes,
                                Location loc) {
  auto buffer = llvm::WritableMemoryBuffer::getNewUninitMemBuffer(bytes);
  if (!buffer)
    return emitError(loc) << "cannot allocate " << bytes
                          << " bytes for a constant";
  char *next = buffer->getBufferStart();
  if (values.getElementType().isInteger(1))
    llvm::copy(values.getValues<bool>(), next);
  else
    while (next != buffer->getBufferEnd())
      next = llvm::copy(values.getRawData(), next);
  return Buffer(std::move(buffer));
}

FailureOr<ConstantData> ConstantData::load(TypedAttr value, Location loc) {
  if (isa<FloatAttr, IntegerAttr>(value))
    value = DenseElementsAttr::get(RankedTensorType::get({}, value.getType()),
                                   ArrayRef<Attribute>(value));
  auto type = dyn_cast<RankedTensorType>(value.getType());
  if (!type || !type.hasStaticShape() || !type.getElementType().isIntOrFloat())
    return emitError(loc) << "a constant cannot have type " << value.getType();
  std::optional<int64_t> bytes = getTotalBytes(type);
  if (!bytes)
    return emitError(loc) << "the size of " << type << " overflows";

  auto own = [](FailureOr<Buffer> buffer) -> FailureOr<ConstantData> {
    if (failed(buffer))
      return failure();
    return ConstantData(std::move(*buffer));
  };
  if (auto file = dyn_cast<FileAttr>(value))
    return own(readFile(file, *bytes, loc));

  if (auto values = dyn_cast<DenseElementsAttr>(value)) {
    if (values.isSplat() || type.getElementType().isInteger(1))
      return own(expand(values, *bytes, loc));
    return ConstantData(values.getRawData());
  }

  auto resource = dyn_cast<DenseResourceElementsAttr>(value);
  if (!resource)
    return emitError(loc) << "cannot read the elements of " << value;
  ArrayRef<char> data = resource.getData();
  if (int64_t(data.size()) != *bytes)
    return emitError(loc) << "the resource '"
                          << resource.getRawHandle().getKey() << "' has "
                          << data.size() << " bytes, but " << type << " needs "
                          << *bytes;
  return ConstantData(data);
}
