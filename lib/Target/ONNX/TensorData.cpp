// Converts ONNX's element types and tensors, after checking data against shape.

#include "Limits.h"
#include "ModelFile.h"
#include "Refusals.h"

#include "Fuse/Dialect/Graph/IR/ConstantData.h"
#include "Fuse/Dialect/Graph/IR/GraphOps.h"
#include "Fuse/Target/ONNX/ExternalData.h"
#include "mlir/IR/AsmState.h"
#include "mlir/IR/DialectResourceBlobManager.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/MemoryBuffer.h"
#include "llvm/Support/xxhash.h"

namespace mlir::fuse::onnx_import {

static_assert(llvm::endianness::native == llvm::endianness::little,
              "ONNX data is little-endian, and is used as it is");

using onnx::TensorProto;

/// These are newer than the oldest supported ONNX library.
constexpr int64_t kUInt4 = 21, kInt4 = 22;

llvm::Expected<Type> convertElementType(int64_t dataType,
                                        MLIRContext *context) {
  Builder builder(context);
  const std::pair<int64_t, Type> types[] = {
      {TensorProto::FLOAT, builder.getF32Type()},
      {TensorProto::INT64, builder.getI64Type()},
      {TensorProto::FLOAT16, builder.getF16Type()},
      {TensorProto::BFLOAT16, builder.getBF16Type()},
      {TensorProto::DOUBLE, builder.getF64Type()},
      {TensorProto::BOOL, builder.getI1Type()},
      {kInt4, builder.getI4Type()},
      {kUInt4, builder.getIntegerType(4, /*isSigned=*/false)},
      {TensorProto::INT8, builder.getI8Type()},
      {TensorProto::INT16, builder.getI16Type()},
      {TensorProto::INT32, builder.getI32Type()},
      {TensorProto::UINT8, builder.getIntegerType(8, /*isSigned=*/false)},
      {TensorProto::UINT16, builder.getIntegerType(16, /*isSigned=*/false)},
      {TensorProto::UINT32, builder.getIntegerType(32, /*isSigned=*/false)},
      {TensorProto::UINT64, builder.getIntegerType(64, /*isSigned=*/false)}};
  for (auto [known, type] : types)
    if (known == dataType)
      return type;
  return refuseElementType(dataType);
}

llvm::Error checkShape(ArrayRef<int64_t> shape) {
  if (static_cast<int64_t>(shape.size()) > kMaxRank)
    return makeError("rank {0} is above the limit of {1}", shape.size(),
                     kMaxRank);
  for (int64_t size : llvm::make_filter_range(shape, ShapedType::isStatic))
    if (size < 0)
      return makeError("the size {0} is negative", size);
  if (hasTooManyElements(shape))
    return makeError("the tensor would have more than {0} elements",
                     kMaxElements);
  return llvm::Error::success();
}

static size_t getElementBytes(RankedTensorType type) {
  return llvm::divideCeil(type.getElementTypeBitWidth(), 8);
}

static llvm::Error checkLength(RankedTensorType type, uint64_t length) {
  uint64_t needed = type.getNumElements() * getElementBytes(type);
  if (length == needed)
    return llvm::Error::success();
  return makeError("it has {0} bytes of data, but {1} needs {2}", length, type,
                   needed);
}

/// An attribute for `bytes`, which are at `offset` in `path` if there is one.
static llvm::Expected<TypedAttr> convertBytes(RankedTensorType type,
                                              StringRef bytes,
                                              StringRef path = {},
                                              uint64_t offset = 0) {
  if (llvm::Error error = checkLength(type, bytes.size()))
    return error;
  bool isBool = type.getElementType().isInteger(1);
  if (isBool && llvm::any_of(bytes.bytes(), [](uint8_t b) { return b > 1; }))
    return makeError("it has a boolean that is neither 0 nor 1");

  ArrayRef<char> data(bytes.data(), bytes.size());
  if (bytes.size() <= kMaxInlineBytes && isBool)
    return DenseElementsAttr::get(type, SmallVector<bool>(data));
  if (bytes.size() <= kMaxInlineBytes)
    return DenseElementsAttr::getFromRawBuffer(type, data);
  if (!path.empty())
    return fgraph::FileAttr::get(type, path, offset, llvm::xxh3_64bits(bytes));
  return DenseResourceElementsAttr::get(
      type, "weights",
      HeapAsmResourceBlob::allocateAndCopyWithAlign(data, alignof(int64_t),
                                                    /*dataIsMutable=*/false));
}

/// The bytes of a tensor that lists its elements in a typed field.
static std::string packElements(const TensorProto &tensor, size_t width) {
  std::string bytes;
  auto pack = [&](const auto &values) {
    for (const auto &value : values)
      bytes.append(reinterpret_cast<const char *>(&value), width);
  };
  switch (tensor.data_type()) {
  case TensorProto::FLOAT:
    pack(tensor.float_data());
    break;
  case TensorProto::DOUBLE:
    pack(tensor.double_data());
    break;
  case TensorProto::INT64:
    pack(tensor.int64_data());
    break;
  case TensorProto::UINT32:
  case TensorProto::UINT64:
    pack(tensor.uint64_data());
    break;
  default:
    pack(tensor.int32_data());
  }
  return bytes;
}

static std::string getRealPath(const Twine &path) {
  SmallString<256> real;
  return llvm::sys::fs::real_path(path, real) ? "" : std::string(real);
}

static llvm::Expected<TypedAttr> convertExternal(RankedTensorType type,
                                                 const TensorProto &tensor,
                                                 const ModelFile &model) {
  StringRef location;
  uint64_t offset = 0, length = type.getNumElements() * getElementBytes(type);
  for (const onnx::StringStringEntryProto &entry : tensor.external_data()) {
    StringRef key = entry.key(), value = entry.value();
    if (key == "location")
      location = value;
    else if ((key == "offset" && value.getAsInteger(10, offset)) ||
             (key == "length" && value.getAsInteger(10, length)))
      return makeError("the {0} '{1}' of its data is not a number", key, value);
  }
  if (llvm::Error error = checkLength(type, length))
    return error;
  if (location.empty() && model.path.empty())
    return convertBytes(type, model.bytes.substr(offset, length));
  if (model.path.empty())
    return makeError("its data is in the file '{0}', which cannot be found "
                     "without the model's path",
                     location);

  llvm::Expected<std::string> path =
      location.empty() ? getRealPath(model.path)
                       : findExternalData(location, model.path);
  if (!path)
    return path.takeError();
  uint64_t size = 0;
  if (std::error_code error = llvm::sys::fs::file_size(*path, size))
    return makeError("cannot read '{0}': {1}", *path, error.message());
  if (offset > size || length > size - offset)
    return makeError("its {0} bytes at offset {1} pass the end of '{2}', which "
                     "has {3}; the file is truncated or is a Git LFS pointer",
                     length, offset, *path, size);
  // Reading one tensor at a time keeps no more than that in memory.
  auto slice = fgraph::readFileSlice(*path, offset, length);
  if (!slice)
    return makeError("cannot read '{0}': {1}", *path,
                     slice.getError().message());
  return convertBytes(type, (*slice)->getBuffer(), *path, offset);
}

llvm::Expected<TypedAttr> convertTensor(const TensorProto &tensor,
                                        const ModelFile &model,
                                        MLIRContext *context) {
  llvm::Expected<Type> element =
      convertElementType(tensor.data_type(), context);
  if (!element)
    return element.takeError();
  SmallVector<int64_t> shape(tensor.dims().begin(), tensor.dims().end());
  if (ShapedType::isDynamicShape(shape))
    return makeError("a size is negative");
  if (llvm::Error error = checkShape(shape))
    return error;
  auto type = RankedTensorType::get(shape, *element);
  if (element->isInteger(4))
    type = RankedTensorType::get(
        llvm::divideCeilSigned(type.getNumElements(), 2),
        IntegerType::get(context, 8, IntegerType::Unsigned));
  if (tensor.data_location() == TensorProto::EXTERNAL)
    return convertExternal(type, tensor, model);
  if (tensor.has_raw_data())
    return convertBytes(type, tensor.raw_data());
  return convertBytes(type, packElements(tensor, getElementBytes(type)));
}

} // namespace mlir::fuse::onnx_import
