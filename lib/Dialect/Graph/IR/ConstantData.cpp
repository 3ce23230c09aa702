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

static std::error_code readSlice(StringRef path, uint64_t offset,
                                 MutableArrayRef<char> destination) {
  std::ifstream file(path.str(), std::ios::binary);
  if (!file)
    return llvm::errnoAsErrorCode();
  if (!file.seekg(offset).read(destination.data(), destination.size()))
    return std::make_error_code(std::errc::io_error);
  return {};
}

llvm::ErrorOr<Buffer> fgraph::readFileSlice(StringRef path, uint64_t offset,
                                            uint64_t bytes) {
  auto buffer = llvm::WritableMemoryBuffer::getNewUninitMemBuffer(bytes);
  if (!buffer)
    return std::make_error_code(std::errc::not_enough_memory);
  if (std::error_code error = readSlice(path, offset, buffer->getBuffer()))
    return error;
  return Buffer(std::move(buffer));
}

static InFlightDiagnostic refuseFile(FileAttr file, Location loc) {
  return emitError(loc) << "cannot read weights from '" << file.getPath()
                        << "': ";
}

static LogicalResult checkFile(FileAttr file, uint64_t bytes, Location loc) {
  llvm::sys::fs::file_status status;
  if (std::error_code error = llvm::sys::fs::status(file.getPath(), status))
    return refuseFile(file, loc) << error.message();
  if (!llvm::sys::fs::is_regular_file(status))
    return refuseFile(file, loc) << "it is not a regular file";
  if (bytes > status.getSize() || file.getOffset() > status.getSize() - bytes)
    return refuseFile(file, loc)
           << "it has " << status.getSize() << " bytes, too few for " << bytes
           << " at offset " << file.getOffset();
  return success();
}

static LogicalResult readFile(FileAttr file, MutableArrayRef<char> destination,
                              Location loc) {
  if (std::error_code error =
          readSlice(file.getPath(), file.getOffset(), destination))
    return refuseFile(file, loc) << error.message();
  if (llvm::xxh3_64bits(StringRef(destination.data(), destination.size())) !=
      file.getHash())
    return refuseFile(file, loc)
           << "it has changed since the model was imported";
  return success();
}

/// Writes out what the attribute keeps compact: splats and booleans.
static void expand(DenseElementsAttr values,
                   MutableArrayRef<char> destination) {
  char *next = destination.begin();
  if (values.getElementType().isInteger(1))
    llvm::copy(values.getValues<bool>(), next);
  else
    while (next != destination.end())
      next = llvm::copy(values.getRawData(), next);
}

/// Whether `value` does not have its bytes in memory as they are.
static bool needsBuffer(TypedAttr value) {
  auto values = dyn_cast<DenseElementsAttr>(value);
  return isa<FileAttr>(value) ||
         (values && (values.isSplat() || values.getElementType().isInteger(1)));
}

static TypedAttr wrapScalar(TypedAttr value) {
  if (!isa<FloatAttr, IntegerAttr>(value))
    return value;
  return DenseElementsAttr::get(RankedTensorType::get({}, value.getType()),
                                ArrayRef<Attribute>(value));
}

FailureOr<int64_t> ConstantData::countBytes(TypedAttr value, Location loc) {
  value = wrapScalar(value);
  auto type = dyn_cast<RankedTensorType>(value.getType());
  if (!type || !type.hasStaticShape() || !type.getElementType().isIntOrFloat())
    return emitError(loc) << "a constant cannot have type " << value.getType();
  std::optional<int64_t> bytes = getTotalBytes(type);
  if (!bytes)
    return emitError(loc) << "the size of " << type << " overflows";
  if (auto file = dyn_cast<FileAttr>(value);
      file && failed(checkFile(file, *bytes, loc)))
    return failure();
  return *bytes;
}

LogicalResult ConstantData::read(TypedAttr value, char *destination,
                                 Location loc) {
  value = wrapScalar(value);
  if (!needsBuffer(value)) {
    FailureOr<ConstantData> data = load(value, loc);
    if (succeeded(data))
      llvm::copy(data->bytes(), destination);
    return data;
  }
  FailureOr<int64_t> bytes = countBytes(value, loc);
  if (failed(bytes))
    return failure();
  MutableArrayRef<char> place(destination, *bytes);
  if (auto file = dyn_cast<FileAttr>(value))
    return readFile(file, place, loc);
  expand(cast<DenseElementsAttr>(value), place);
  return success();
}

FailureOr<ConstantData> ConstantData::load(TypedAttr value, Location loc) {
  value = wrapScalar(value);
  FailureOr<int64_t> bytes = countBytes(value, loc);
  if (failed(bytes))
    return failure();
  if (needsBuffer(value)) {
    auto buffer = llvm::WritableMemoryBuffer::getNewUninitMemBuffer(*bytes);
    if (!buffer)
      return emitError(loc)
             << "cannot allocate " << *bytes << " bytes for a constant";
    if (failed(read(value, buffer->getBufferStart(), loc)))
      return failure();
    return ConstantData(std::move(buffer));
  }
  if (auto values = dyn_cast<DenseElementsAttr>(value))
    return ConstantData(values.getRawData());

  auto resource = dyn_cast<DenseResourceElementsAttr>(value);
  if (!resource)
    return emitError(loc) << "cannot read the elements of " << value;
  ArrayRef<char> data = resource.getData();
  if (int64_t(data.size()) != *bytes)
    return emitError(loc) << "the resource '"
                          << resource.getRawHandle().getKey() << "' has "
                          << data.size() << " bytes, but " << value.getType()
                          << " needs " << *bytes;
  return ConstantData(data);
}
