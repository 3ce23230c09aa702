// Element types, tensors that own their memory, and NumPy's file format.

#include "Fuse/Execution/Tensor.h"

#include "llvm/ADT/APFloat.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/Endian.h"
#include "llvm/Support/EndianStream.h"
#include "llvm/Support/MemoryBuffer.h"

#include <cstring>

using namespace mlir;
using namespace mlir::fuse;
using llvm::createStringError;
using llvm::Expected;

static_assert(llvm::endianness::native == llvm::endianness::little);

Expected<Buffer> Buffer::allocate(int64_t bytes, const Twine &purpose) {
  Buffer buffer;
  buffer.memory = {static_cast<char *>(fuseAllocate(bytes)),
                   Release{bytes, /*isAdopted=*/false}};
  if (!buffer.memory)
    return createStringError("cannot allocate " + Twine(bytes) + " bytes for " +
                             purpose);
  return buffer;
}

Buffer Buffer::adopt(void *data, int64_t bytes) {
  Buffer buffer;
  buffer.memory = {static_cast<char *>(data),
                   Release{bytes, /*isAdopted=*/true}};
  return buffer;
}

void Buffer::Release::operator()(char *data) const {
  if (isAdopted)
    std::free(data);
  else
    fuseRelease(data, bytes);
}

ArrayRef<ElementType> ElementType::all() {
  static constexpr ElementType kTypes[] = {
      {"bool", "b1", Bool, 1},
      // NumPy saves both of ml_dtypes' 4-bit integers as one opaque byte.
      {"int4", "V1", Signed, 1, nullptr, 4},
      {"uint4", "V1", Unsigned, 1, nullptr, 4},
      {"int8", "i1", Signed, 1},
      {"int16", "i2", Signed, 2},
      {"int32", "i4", Signed, 4},
      {"int64", "i8", Signed, 8},
      {"uint8", "u1", Unsigned, 1},
      {"uint16", "u2", Unsigned, 2},
      {"uint32", "u4", Unsigned, 4},
      {"uint64", "u8", Unsigned, 8},
      {"float16", "f2", Float, 2, APFloat::IEEEhalf},
      // NumPy saves ml_dtypes' bfloat16 as two opaque bytes.
      {"bfloat16", "V2", Float, 2, APFloat::BFloat},
      {"float32", "f4", Float, 4, APFloat::IEEEsingle},
      {"float64", "f8", Float, 8, APFloat::IEEEdouble}};
  return kTypes;
}

const ElementType *ElementType::get(Type type) {
  const ElementType *found = llvm::find_if(all(), [&](const ElementType &ours) {
    if (ours.kind == Float)
      return isa<FloatType>(type) &&
             &cast<FloatType>(type).getFloatSemantics() == &ours.getSemantics();
    if (ours.kind == Bool)
      return type.isInteger(1);
    return type.isInteger(ours.bits) &&
           type.isUnsignedInteger() == (ours.kind == Unsigned);
  });
  return found == all().end() ? nullptr : found;
}

std::optional<int64_t> fuse::countBytes(const ElementType &type,
                                        ArrayRef<int64_t> shape) {
  // A zero does not excuse the others, since strides multiply them.
  int64_t bytes = type.bytes;
  for (int64_t size : shape)
    if (size < 0 || llvm::MulOverflow(bytes, std::max<int64_t>(size, 1), bytes))
      return std::nullopt;
  return llvm::is_contained(shape, 0) ? 0 : bytes;
}

std::string fuse::formatShape(ArrayRef<int64_t> shape,
                              ArrayRef<std::string> dimNames) {
  SmallVector<std::string> sizes;
  for (auto [axis, size] : llvm::enumerate(shape)) {
    bool named = axis < dimNames.size() && !dimNames[axis].empty();
    if (ShapedType::isStatic(size))
      sizes.push_back(std::to_string(size));
    else
      sizes.push_back(named ? dimNames[axis] : "?");
  }
  return "[" + llvm::join(sizes, ", ") + "]";
}

Expected<Tensor> Tensor::allocate(const ElementType &type,
                                  ArrayRef<int64_t> shape) {
  std::string what = "a tensor of shape " + formatShape(shape);
  std::optional<int64_t> bytes = countBytes(type, shape);
  if (!bytes)
    return createStringError(what + " is too large");
  Expected<Buffer> buffer = Buffer::allocate(*bytes, what);
  if (!buffer)
    return buffer.takeError();
  return Tensor{&type, llvm::to_vector(shape), std::move(*buffer)};
}

SmallVector<TensorRef> fuse::getRefs(ArrayRef<Tensor> tensors) {
  return llvm::map_to_vector(tensors, [](const Tensor &tensor) {
    StringRef type = tensor.type ? tensor.type->name : StringLiteral("");
    return TensorRef{type, tensor.shape, tensor.buffer.data()};
  });
}

uint64_t Tensor::getBits(int64_t index) const {
  uint64_t bits = 0;
  std::memcpy(&bits, buffer.data() + index * type->bytes, type->bytes);
  return bits & llvm::maskTrailingOnes<uint64_t>(type->bits);
}

double Tensor::get(int64_t index) const {
  uint64_t bits = getBits(index);
  unsigned width = type->bits;
  if (type->kind == ElementType::Signed)
    return static_cast<double>(llvm::SignExtend64(bits, width));
  if (type->kind != ElementType::Float)
    return static_cast<double>(bits);
  if (width == 32)
    return llvm::bit_cast<float>(static_cast<uint32_t>(bits));
  return APFloat(type->getSemantics(), APInt(width, bits)).convertToDouble();
}

void Tensor::set(int64_t index, double value) const {
  uint64_t bits = 0;
  if (type->kind != ElementType::Float) {
    bits = static_cast<int64_t>(value);
  } else if (type->bytes == 4) {
    bits = llvm::bit_cast<uint32_t>(static_cast<float>(value));
  } else {
    APFloat number(value);
    bool inexact = false;
    number.convert(type->getSemantics(), APFloat::rmNearestTiesToEven,
                   &inexact);
    bits = number.bitcastToAPInt().getZExtValue();
  }
  std::memcpy(buffer.data() + index * type->bytes, &bits, type->bytes);
}

static constexpr StringLiteral kNpyMagic = "\x93NUMPY";

/// What follows `key` in the header, which is a Python dictionary.
static StringRef findNpyField(StringRef header, StringRef key) {
  return header.split(("'" + key + "':").str()).second.ltrim();
}

/// Reorders a tensor that was stored with its first axis innermost.
static void copyColumnMajor(StringRef data, const Tensor &tensor) {
  int64_t count = tensor.getNumElements(), width = tensor.type->bytes;
  for (int64_t from = 0; from < count; ++from) {
    int64_t to = 0, rest = from;
    for (int64_t size : tensor.shape) {
      to = to * size + rest % size;
      rest /= size;
    }
    std::memcpy(tensor.buffer.data() + to * width, data.data() + from * width,
                width);
  }
}

static Expected<Tensor> parseNpy(StringRef data) {
  if (!data.consume_front(kNpyMagic) || data.size() < 6)
    return createStringError("it is not a .npy file");
  if (data[0] < 1 || data[0] > 3)
    return createStringError("its format has an unknown version");
  size_t start = data[0] == 1 ? 4 : 6;
  size_t length = data[0] == 1
                      ? llvm::support::endian::read16le(data.data() + 2)
                      : llvm::support::endian::read32le(data.data() + 2);
  StringRef header = data.substr(start, length);
  data = data.substr(start + length);

  StringRef sizes = findNpyField(header, "shape");
  SmallVector<int64_t> shape;
  bool opened = sizes.consume_front("(");
  for (int64_t size = 0; !sizes.consumeInteger(10, size);
       sizes = sizes.ltrim(", "))
    shape.push_back(size);
  if (header.size() != length || !opened || !sizes.starts_with(")"))
    return createStringError("its header is malformed");

  StringRef descr = findNpyField(header, "descr").substr(1).split('\'').first;
  const ElementType *type =
      llvm::find_if(ElementType::all(), [&](const ElementType &known) {
        return known.code == descr.ltrim("<|");
      });
  if (type == ElementType::all().end())
    return createStringError("its element type '" + descr +
                             "' is not supported");
  if (countBytes(*type, shape) != static_cast<int64_t>(data.size()))
    return createStringError("its " + Twine(data.size()) +
                             " bytes of data do not match its shape " +
                             formatShape(shape));

  Expected<Tensor> tensor = Tensor::allocate(*type, shape);
  if (!tensor)
    return tensor;
  if (findNpyField(header, "fortran_order").starts_with("True"))
    copyColumnMajor(data, *tensor);
  else
    llvm::copy(data, tensor->buffer.data());
  return tensor;
}

Expected<Tensor> Tensor::readNpy(StringRef path) {
  auto file = llvm::MemoryBuffer::getFile(path);
  Expected<Tensor> tensor = file ? parseNpy((*file)->getBuffer())
                                 : llvm::errorCodeToError(file.getError());
  if (!tensor)
    return createStringError("cannot read '" + path +
                             "': " + llvm::toString(tensor.takeError()));
  return tensor;
}

void Tensor::writeNpy(raw_ostream &os) const {
  std::string header;
  llvm::raw_string_ostream text(header);
  text << "{'descr': '" << (type->bytes == 1 ? '|' : '<') << type->code
       << "', 'fortran_order': False, 'shape': (";
  for (int64_t size : shape)
    text << size << ", ";
  text << ")}";
  // The data starts at a multiple of 64, after a newline.
  size_t used = kNpyMagic.size() + 4 + header.size() + 1;
  text.indent(llvm::alignTo(used, 64) - used) << '\n';

  os << kNpyMagic << '\1' << '\0';
  llvm::support::endian::write<uint16_t>(os, header.size(),
                                         llvm::endianness::little);
  os << header << StringRef(buffer.data(), buffer.size());
}
