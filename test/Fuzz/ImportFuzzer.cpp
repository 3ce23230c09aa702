// libFuzzer's entry points for the ONNX importer. Whatever the bytes, it must
// give either a valid module or a diagnostic.

#include "Mutator.h"

#include "Fuse/Target/ONNX/Import.h"
#include "mlir/IR/Diagnostics.h"
#include "mlir/IR/Verifier.h"
#include "llvm/Support/ErrorHandling.h"

using namespace mlir;
using namespace mlir::fuse;

/// A context is dear to make, but never frees a type or an attribute.
static MLIRContext &getContext() {
  constexpr unsigned kImportsPerContext = 500;
  static std::optional<MLIRContext> context;
  static unsigned imports = 0;
  if (imports++ % kImportsPerContext == 0)
    context.emplace(MLIRContext::Threading::DISABLED);
  return *context;
}

/// The size of `model` as written to `out`, or 0 if it does not fit.
static size_t write(const onnx::ModelProto &model, uint8_t *out,
                    size_t maxSize) {
  return model.SerializeToArray(out, static_cast<int>(maxSize))
             ? model.GetCachedSize()
             : 0;
}

static bool read(onnx::ModelProto &model, const uint8_t *data, size_t size) {
  return model.ParseFromArray(data, static_cast<int>(size));
}

// NOLINTBEGIN(readability-identifier-naming)
extern "C" {

size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t maxSize);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  MLIRContext &context = getContext();
  std::string errors;
  ScopedDiagnosticHandler handler(
      &context, [&](Diagnostic &error) { errors += error.str(); });
  OwningOpRef<ModuleOp> module = importONNXBuffer(
      StringRef(reinterpret_cast<const char *>(data), size), "fuzz", &context);
  if (!module && errors.empty())
    llvm::report_fatal_error("the import failed without a diagnostic");
  if (module && (failed(verify(*module)) || !errors.empty()))
    llvm::report_fatal_error("the import succeeded, but: " + Twine(errors));
  return 0;
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t maxSize,
                               unsigned seed) {
  // The importer has a reader of the wire format too, which only bytes test.
  constexpr unsigned kMutationsPerByteMutation = 16;
  onnx::ModelProto model;
  if (seed % kMutationsPerByteMutation == 0 || !read(model, data, size))
    return LLVMFuzzerMutate(data, size, maxSize);
  Mutator(seed).mutate(model);
  return write(model, data, maxSize);
}

size_t LLVMFuzzerCustomCrossOver(const uint8_t *data, size_t size,
                                 const uint8_t *otherData, size_t otherSize,
                                 uint8_t *out, size_t maxSize, unsigned seed) {
  onnx::ModelProto model, other;
  if (!read(model, data, size) || !read(other, otherData, otherSize))
    return 0;
  Mutator(seed).cross(model, other);
  return write(model, out, maxSize);
}
}
// NOLINTEND(readability-identifier-naming)
