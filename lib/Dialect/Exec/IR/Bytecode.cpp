// Encodes the attributes that hold weights. As text, which is bytecode's
// default, they would be twice as large and would lose their resources.

#include "Fuse/Dialect/Exec/IR/ExecAttributes.h"
#include "mlir/Bytecode/BytecodeImplementation.h"

using namespace mlir;
using namespace mlir::fexec;

namespace {
/// These are stored, so they never change.
enum AttributeCode : uint8_t {
  kEntryCode = 0,
  kWeightsCode = 1,
  kWeightsWithLifetimesCode = 2
};

struct ExecBytecode : BytecodeDialectInterface {
  explicit ExecBytecode(Dialect *dialect) : BytecodeDialectInterface(dialect) {}

  LogicalResult writeAttribute(Attribute attribute,
                               DialectBytecodeWriter &writer) const override {
    if (auto entry = dyn_cast<EntryAttr>(attribute)) {
      writer.writeVarInt(kEntryCode);
      writer.writeAttribute(entry.getName());
      writer.writeOptionalAttribute(entry.getInputs());
      writer.writeOptionalAttribute(entry.getOutputs());
      writer.writeOptionalAttribute(entry.getKernels());
      writer.writeAttribute(entry.getWeights());
      return success();
    }
    auto weights = dyn_cast<WeightsAttr>(attribute);
    if (!weights)
      return failure();
    writer.writeVarInt(kWeightsWithLifetimesCode);
    writer.writeSignedVarInt(weights.getBytes());
    writer.writeOptionalAttribute(weights.getCopies());
    writer.writeOptionalAttribute(weights.getCopyOffsets());
    writer.writeOptionalAttribute(weights.getSources());
    writer.writeOptionalAttribute(weights.getPreparedOffsets());
    writer.writeOptionalAttribute(weights.getSourceLifetimes());
    return success();
  }

  Attribute readAttribute(DialectBytecodeReader &reader) const override {
    uint64_t code = 0;
    if (failed(reader.readVarInt(code)))
      return {};
    if (code == kEntryCode)
      return readEntry(reader);
    if (code == kWeightsCode || code == kWeightsWithLifetimesCode)
      return readWeights(reader, code == kWeightsWithLifetimesCode);
    reader.emitError("unknown code of an fexec attribute: ") << code;
    return {};
  }

  Attribute readEntry(DialectBytecodeReader &reader) const {
    StringAttr name;
    ArrayAttr inputs, outputs, kernels;
    WeightsAttr weights;
    if (failed(reader.readAttribute(name)) ||
        failed(reader.readOptionalAttribute(inputs)) ||
        failed(reader.readOptionalAttribute(outputs)) ||
        failed(reader.readOptionalAttribute(kernels)) ||
        failed(reader.readAttribute(weights)))
      return {};
    return EntryAttr::getChecked([&] { return reader.emitError(); },
                                 getContext(), name, inputs, outputs, kernels,
                                 weights);
  }

  Attribute readWeights(DialectBytecodeReader &reader,
                        bool hasLifetimes) const {
    int64_t bytes = 0;
    ArrayAttr copies, sources;
    DenseI64ArrayAttr copyOffsets, preparedOffsets, lifetimes;
    if (failed(reader.readSignedVarInt(bytes)) ||
        failed(reader.readOptionalAttribute(copies)) ||
        failed(reader.readOptionalAttribute(copyOffsets)) ||
        failed(reader.readOptionalAttribute(sources)) ||
        failed(reader.readOptionalAttribute(preparedOffsets)) ||
        (hasLifetimes && failed(reader.readOptionalAttribute(lifetimes))))
      return {};
    return WeightsAttr::getChecked([&] { return reader.emitError(); },
                                   getContext(), bytes, copies, copyOffsets,
                                   sources, preparedOffsets, lifetimes);
  }
};
} // namespace

void FExecDialect::registerBytecodeInterface() { addInterface<ExecBytecode>(); }
