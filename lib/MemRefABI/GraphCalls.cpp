// The host allocates a graph's results itself, so upstream's passes can hoist,
// reuse and free them. The functions here only describe buffers to the runtime,
// and work with whichever lowering of memrefs the host chooses.

#include "GraphCalls.h"
#include "Fuse/Runtime/Graph.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Bufferization/IR/BufferizableOpInterface.h"
#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"

#include <cstddef>

using namespace mlir;
using namespace mlir::fuse;

static Type getInputType(Type type) {
  auto tensor = dyn_cast<TensorType>(type);
  return tensor ? bufferization::getMemRefTypeWithFullyDynamicLayout(tensor)
                : type;
}

static MemRefType getOutputType(Type type) {
  auto tensor = cast<RankedTensorType>(type);
  return MemRefType::get(tensor.getShape(), tensor.getElementType());
}

namespace {
/// Builds a function that calls the runtime.
class Wrapper : public ImplicitLocOpBuilder {
public:
  Wrapper(Location loc, const Twine &name, TypeRange inputs, TypeRange results)
      : ImplicitLocOpBuilder(loc, loc.getContext()),
        function(func::FuncOp::create(loc, name.str(),
                                      getFunctionType(inputs, results))),
        pointer(getType<LLVM::LLVMPointerType>()), word(getI64Type()) {
    // Inlined, it would hide from the host's analyses how long it uses a
    // buffer.
    function.setNoInline(true);
    function->setAttr("llvm.linkage",
                      getAttr<LLVM::LinkageAttr>(LLVM::Linkage::Internal));
    setInsertionPointToStart(function.addEntryBlock());
  }

  Value allocate(int64_t words) {
    return LLVM::AllocaOp::create(*this, pointer, word, constant(words));
  }

  Value locate(Value array, int64_t position) {
    return LLVM::GEPOp::create(*this, pointer, word, array, constant(position));
  }

  /// An array on the stack, with a word for each value.
  Value spill(ValueRange values) {
    Value array = allocate(static_cast<int64_t>(values.size()));
    for (auto [position, value] : llvm::enumerate(values)) {
      Value stored = value;
      if (value.getType().isIndex())
        stored = arith::IndexCastOp::create(*this, word, value);
      else if (value.getType().isInteger(1))
        stored = arith::ExtUIOp::create(*this, getI8Type(), value);
      LLVM::StoreOp::create(*this, stored,
                            locate(array, static_cast<int64_t>(position)));
    }
    return array;
  }

  Value getAddress(Value buffer) {
    return memref::ExtractAlignedPointerAsIndexOp::create(*this, buffer);
  }

  /// Calls `callee` with the graph, its inputs and `last`.
  void callRuntime(LLVM::LLVMFuncOp callee, FlatSymbolRefAttr record,
                   ValueRange inputs, Value last) {
    SmallVector<Value> fields;
    for (Value input : inputs)
      llvm::append_range(fields, describe(input));
    Value graph = LLVM::AddressOfOp::create(*this, pointer, record);
    LLVM::CallOp::create(*this, callee, ValueRange{graph, spill(fields), last});
  }

  func::FuncOp function;
  Type pointer, word;

private:
  Value constant(int64_t value) {
    return LLVM::ConstantOp::create(*this, word, value);
  }

  /// The fields of a `FuseOperand`.
  SmallVector<Value> describe(Value input) {
    Value zero = constant(0);
    SmallVector<Value> fields(sizeof(FuseOperand) / kWordBytes, zero);
    auto set = [&](size_t offset, Value value) {
      fields[offset / kWordBytes] = value;
    };
    auto setShape = [&](Type element, ValueRange sizes, ValueRange strides) {
      set(offsetof(FuseOperand, elementBytes),
          constant(llvm::divideCeil(element.getIntOrFloatBitWidth(), 8)));
      set(offsetof(FuseOperand, rank),
          constant(static_cast<int64_t>(sizes.size())));
      set(offsetof(FuseOperand, sizes), spill(sizes));
      set(offsetof(FuseOperand, strides), spill(strides));
    };
    if (auto buffer = dyn_cast<MemRefType>(input.getType())) {
      auto layout = memref::ExtractStridedMetadataOp::create(*this, input);
      set(offsetof(FuseOperand, data), getAddress(input));
      set(offsetof(FuseOperand, offset), layout.getOffset());
      setShape(buffer.getElementType(), layout.getSizes(), layout.getStrides());
    } else if (input.getType().isIndex()) {
      setShape(getI8Type(), {input, zero}, {zero, zero});
    } else {
      set(offsetof(FuseOperand, data), spill(toSignless(input)));
      setShape(input.getType(), {}, {});
    }
    return fields;
  }

  /// The LLVM dialect has no other integers, and converts these to them.
  Value toSignless(Value scalar) {
    Type type = scalar.getType();
    if (!type.isUnsignedInteger())
      return scalar;
    return UnrealizedConversionCastOp::create(
               *this, getIntegerType(type.getIntOrFloatBitWidth()), scalar)
        .getResult(0);
  }
};
} // namespace

/// A function of the inputs that returns the dynamic sizes of all results.
static func::FuncOp buildSizes(func::FuncOp declaration, TypeRange inputs,
                               LLVM::LLVMFuncOp plan,
                               FlatSymbolRefAttr record) {
  SmallVector<int64_t> dims;
  for (Type type : declaration.getResultTypes())
    llvm::append_range(dims, cast<ShapedType>(type).getShape());
  SmallVector<Type> types(llvm::count(dims, ShapedType::kDynamic),
                          IndexType::get(declaration.getContext()));
  if (types.empty())
    return nullptr;
  Wrapper b(declaration.getLoc(), declaration.getName() + "_sizes", inputs,
            types);
  Value planned = b.allocate(static_cast<int64_t>(dims.size()));
  b.callRuntime(plan, record, b.function.getArguments(), planned);
  SmallVector<Value> sizes;
  for (auto [position, size] : llvm::enumerate(dims))
    if (ShapedType::isDynamic(size))
      sizes.push_back(arith::IndexCastOp::create(
          b, b.getIndexType(),
          LLVM::LoadOp::create(
              b, b.word, b.locate(planned, static_cast<int64_t>(position)))));
  func::ReturnOp::create(b, sizes);
  return b.function;
}

/// A function of the inputs and then the outputs.
static func::FuncOp buildRun(func::FuncOp declaration, TypeRange inputs,
                             LLVM::LLVMFuncOp run, FlatSymbolRefAttr record) {
  SmallVector<Type> types(inputs);
  for (Type type : declaration.getResultTypes())
    types.push_back(getOutputType(type));
  Wrapper b(declaration.getLoc(), declaration.getName(), types, {});
  ValueRange arguments = b.function.getArguments();
  SmallVector<Value> outputs;
  for (Value output : arguments.drop_front(inputs.size()))
    outputs.push_back(b.getAddress(output));
  b.callRuntime(run, record, arguments.take_front(inputs.size()),
                b.spill(outputs));
  func::ReturnOp::create(b);
  return b.function;
}

static void lowerCall(func::CallOp call, func::FuncOp sizes, func::FuncOp run) {
  ImplicitLocOpBuilder b(call.getLoc(), call);
  SmallVector<Value> operands;
  for (Value operand : call.getOperands()) {
    if (isa<TensorType>(operand.getType()))
      operand = bufferization::ToBufferOp::create(
          b, getInputType(operand.getType()), operand, /*read_only=*/true);
    operands.push_back(operand);
  }
  ValueRange dynamicSizes;
  if (sizes)
    dynamicSizes = func::CallOp::create(b, sizes, operands).getResults();
  for (Type type : call.getResultTypes()) {
    MemRefType buffer = getOutputType(type);
    size_t count = buffer.getNumDynamicDims();
    operands.push_back(
        memref::AllocOp::create(b, buffer, dynamicSizes.take_front(count),
                                b.getI64IntegerAttr(FUSE_ALIGNMENT)));
    dynamicSizes = dynamicSizes.drop_front(count);
  }
  func::CallOp::create(b, run, operands);
  for (auto [result, buffer] :
       llvm::zip_equal(call.getResults(),
                       ArrayRef(operands).take_back(call.getNumResults())))
    result.replaceAllUsesWith(bufferization::ToTensorOp::create(
        b, result.getType(), buffer, /*restrict=*/true, /*writable=*/true));
  call.erase();
}

LogicalResult fuse::lowerGraphCalls(Linker &linker, func::FuncOp declaration,
                                    FlatSymbolRefAttr record,
                                    ArrayRef<func::CallOp> calls) {
  MLIRContext *context = declaration.getContext();
  Type pointer = LLVM::LLVMPointerType::get(context);
  auto type = LLVM::LLVMFunctionType::get(LLVM::LLVMVoidType::get(context),
                                          {pointer, pointer, pointer});
  LLVM::LLVMFuncOp planGraph = linker.declare("fusePlanGraph", type);
  LLVM::LLVMFuncOp runGraph = linker.declare("fuseRunGraph", type);
  if (!planGraph || !runGraph)
    return failure();

  auto inputs =
      llvm::map_to_vector(declaration.getArgumentTypes(), getInputType);
  func::FuncOp sizes = buildSizes(declaration, inputs, planGraph, record);
  func::FuncOp run = buildRun(declaration, inputs, runGraph, record);
  linker.symbols.erase(declaration);
  linker.add(run);
  if (sizes)
    linker.add(sizes);
  for (func::CallOp call : calls)
    lowerCall(call, sizes, run);
  return success();
}
