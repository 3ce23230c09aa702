// Verifies the attributes of the fexec dialect.

#include "Fuse/Dialect/Exec/IR/ExecAttributes.h"
#include "mlir/IR/Builders.h"
#include "mlir/IR/DialectImplementation.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::fexec;

#define GET_ATTRDEF_CLASSES
#include "Fuse/Dialect/Exec/IR/ExecAttributes.cpp.inc"

void FExecDialect::registerAttributes() {
  addAttributes<
#define GET_ATTRDEF_LIST
#include "Fuse/Dialect/Exec/IR/ExecAttributes.cpp.inc"
      >();
}

using EmitError = function_ref<InFlightDiagnostic()>;

template <typename Item>
static bool listsOnly(ArrayAttr list) {
  return llvm::all_of(getItems(list), llvm::IsaPred<Item>);
}

/// Whether each of `numbers` is from 0 to `last`.
static bool areWithin(DenseI64ArrayAttr numbers, int64_t last = INT64_MAX) {
  return llvm::all_of(getItems(numbers), [&](int64_t number) {
    return number >= 0 && number <= last;
  });
}

static int64_t countItems(ArrayAttr list) {
  return static_cast<int64_t>(getItems(list).size());
}

LogicalResult TargetAttr::verify(EmitError emitError, StringAttr, StringAttr,
                                 StringAttr, std::optional<int64_t> vectorBytes,
                                 std::optional<int64_t> vectorRegisters,
                                 std::optional<int64_t> l1Bytes,
                                 std::optional<int64_t> l2Bytes) {
  for (auto [name, size] :
       {std::pair("vector_bytes", vectorBytes),
        std::pair("vector_registers", vectorRegisters),
        std::pair("l1_bytes", l1Bytes), std::pair("l2_bytes", l2Bytes)})
    if (size && *size <= 0)
      return emitError() << "(1) '" << name << "' must be positive";
  if (vectorBytes && (*vectorBytes < 8 || !llvm::isPowerOf2_64(*vectorBytes)))
    return emitError()
           << "(2) 'vector_bytes' must be a power of two, at least 8";
  return success();
}

LogicalResult WorkAttr::verify(EmitError emitError, AffineMap map) {
  if (map.getNumDims() != 0 || map.getNumResults() != 2)
    return emitError() << "(1) work is a map from symbols to flops and bytes";
  return success();
}

LogicalResult PortAttr::verify(EmitError emitError, StringAttr name,
                               RankedTensorType type, ArrayAttr dims) {
  if (!type.getElementType().isIntOrFloat())
    return emitError() << "(1) the port " << name << " holds no numbers";
  if (dims &&
      (!listsOnly<StringAttr>(dims) || countItems(dims) != type.getRank()))
    return emitError() << "(2) 'dims' of the port " << name
                       << " must have a string for each axis";
  return success();
}

LogicalResult CarriedAttr::verify(EmitError emitError, StringAttr kind,
                                  int64_t input, std::optional<int64_t> output,
                                  std::optional<int64_t> axis, PortAttr port,
                                  DenseI64ArrayAttr sizes,
                                  DenseI64ArrayAttr like, StringAttr) {
  if (!llvm::is_contained(kCarryKinds, kind.getValue()) ||
      output.has_value() == (kind == "flag"))
    return emitError() << "(1) a carried tensor needs a known kind, and an "
                          "output unless it is a flag";
  auto rank = static_cast<int64_t>(getItems(sizes).size());
  if (getItems(like).size() != getItems(sizes).size() || !areWithin(sizes) ||
      input < 0 || output.value_or(0) < 0 ||
      llvm::any_of(getItems(like), [](int64_t dim) { return dim < -1; }))
    return emitError() << "(2) a carried tensor has a negative number, or "
                          "'sizes' and 'like' of different lengths";
  bool isCache = kind != "replaced" && kind != "flag";
  if ((axis && (*axis < 0 || *axis >= rank)) ||
      (isCache && (!axis || !port || port.getType().getRank() != rank)))
    return emitError() << "(3) a cache needs an axis, and a port of its rank";
  return success();
}

LogicalResult
KernelAttr::verify(EmitError emitError, StringAttr, StringAttr, ArrayAttr nodes,
                   ArrayAttr rules, DenseI64ArrayAttr producers,
                   DenseI64ArrayAttr inputs, DenseI64ArrayAttr outputs,
                   std::optional<int64_t> savedBytes, StringAttr) {
  if (!listsOnly<StringAttr>(nodes) || !listsOnly<StringAttr>(rules))
    return emitError() << "(1) a kernel's 'nodes' and 'rules' must be strings";
  if (!areWithin(producers) || !areWithin(inputs) || !areWithin(outputs) ||
      savedBytes.value_or(0) < 0)
    return emitError() << "(2) a kernel has a negative position or size";
  return success();
}

LogicalResult WeightsAttr::verify(EmitError emitError, int64_t bytes,
                                  ArrayAttr copies,
                                  DenseI64ArrayAttr copyOffsets,
                                  ArrayAttr sources,
                                  DenseI64ArrayAttr preparedOffsets,
                                  DenseI64ArrayAttr lifetimes) {
  if (!listsOnly<TypedAttr>(copies) || !listsOnly<TypedAttr>(sources))
    return emitError() << "(1) 'copies' and 'sources' must be typed constants";
  if (getItems(copies).size() != getItems(copyOffsets).size())
    return emitError() << "(2) 'copy_offsets' must have one for each copy";
  if (bytes < 0 || !areWithin(copyOffsets, bytes) ||
      !areWithin(preparedOffsets, bytes))
    return emitError() << "(3) an offset is outside the " << bytes
                       << " bytes of the weights";
  if (size_t count = getItems(lifetimes).size();
      !areWithin(lifetimes) || (count && count != 2 * getItems(sources).size()))
    return emitError()
           << "(4) 'source_lifetimes' must have two counts for each source";
  return success();
}

LogicalResult EntryAttr::verify(EmitError emitError, StringAttr name,
                                ArrayAttr inputs, ArrayAttr outputs,
                                ArrayAttr kernels, WeightsAttr) {
  if (!listsOnly<PortAttr>(inputs) || !listsOnly<PortAttr>(outputs) ||
      !listsOnly<KernelAttr>(kernels))
    return emitError() << "(1) the entry " << name
                       << " must list ports and kernels";
  for (int64_t position : llvm::seq(countItems(kernels))) {
    auto kernel = cast<KernelAttr>(kernels[position]);
    if (!areWithin(kernel.getProducers(), position - 1) ||
        !areWithin(kernel.getInputs(), countItems(inputs) - 1) ||
        !areWithin(kernel.getOutputs(), countItems(outputs) - 1))
      return emitError() << "(2) kernel " << position << " of the entry "
                         << name << " names a later kernel or a missing port";
  }
  return success();
}
