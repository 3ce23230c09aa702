// Tensors in memory, described without MLIR so that they outlive the compiler.

#ifndef FUSE_EXECUTION_TENSOR_H
#define FUSE_EXECUTION_TENSOR_H

#include "Fuse/Runtime/Runtime.h"
#include "mlir/IR/BuiltinTypes.h"
#include "llvm/Support/Error.h"

#include <memory>
#include <string>

namespace mlir::fuse {

/// Aligned memory from the runtime.
class Buffer {
public:
  /// It is zeroed. `purpose` completes "cannot allocate N bytes for".
  static llvm::Expected<Buffer> allocate(int64_t bytes, const Twine &purpose);
  /// Takes over what generated code has handed to its caller.
  static Buffer adopt(void *data, int64_t bytes);

  char *data() const { return memory.get(); }
  int64_t size() const { return memory ? memory.get_deleter().bytes : 0; }
  operator StringRef() const { return StringRef(data(), size()); }

private:
  struct Release {
    void operator()(char *data) const;
    int64_t bytes;
    bool isAdopted;
  };
  std::unique_ptr<char, Release> memory;
};

struct ElementType {
  enum Kind : uint8_t { Bool, Signed, Unsigned, Float };

  /// NumPy's name for it, and its code in a .npy file.
  StringLiteral name, code;
  Kind kind;
  int64_t bytes;
  /// Null unless it is a float.
  const llvm::fltSemantics &(*getSemantics)() = nullptr;
  /// The low bits that hold the number.
  int64_t bits = 8 * bytes;

  static ArrayRef<ElementType> all();
  /// Null if tensors cannot hold `type`.
  static const ElementType *get(Type type);
};

/// The size of a tensor, unless a dimension is negative or it overflows.
std::optional<int64_t> countBytes(const ElementType &type,
                                  ArrayRef<int64_t> shape);

/// As in "[1, ?, 384]", or "[1, length, 384]" where there is a name.
std::string formatShape(ArrayRef<int64_t> shape,
                        ArrayRef<std::string> dimNames = {});

/// A caller's dense row-major tensor. Without a `type` it is missing.
struct TensorRef {
  StringRef type;
  ArrayRef<int64_t> shape;
  void *data = nullptr;
};

/// A dense row-major tensor that owns its memory.
struct Tensor {
  static llvm::Expected<Tensor> allocate(const ElementType &type,
                                         ArrayRef<int64_t> shape);
  static llvm::Expected<Tensor> readNpy(StringRef path);
  void writeNpy(raw_ostream &os) const;

  int64_t getNumElements() const { return buffer.size() / type->bytes; }
  /// The bits of an element, zero-extended.
  uint64_t getBits(int64_t index) const;
  double get(int64_t index) const;
  void set(int64_t index, double value) const;

  const ElementType *type = nullptr;
  SmallVector<int64_t> shape;
  Buffer buffer;
};

/// A tensor without a type becomes a missing one.
SmallVector<TensorRef> getRefs(ArrayRef<Tensor> tensors);

} // namespace mlir::fuse

#endif // FUSE_EXECUTION_TENSOR_H
