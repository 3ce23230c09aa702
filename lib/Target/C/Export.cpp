// The file around the kernels: constant arrays for the weights, static ones for
// the workspace, and an entry point that calls the kernels in order.

#include "Fuse/Target/C/Export.h"
#include "Fuse/Codegen/Passes.h"
#include "Fuse/Dialect/Exec/IR/ExecOps.h"
#include "Fuse/Dialect/Exec/Transforms/Passes.h"
#include "Fuse/Dialect/Tensor/IR/TensorOps.h"
#include "Statements.h"
#include "mlir/Conversion/AffineToStandard/AffineToStandard.h"
#include "mlir/Dialect/Arith/Transforms/Passes.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/EmitC/IR/EmitC.h"
#include "mlir/Dialect/EmitC/Transforms/Passes.h"
#include "mlir/Dialect/Linalg/Passes.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/MemRef/Transforms/Passes.h"
#include "mlir/Dialect/SCF/Transforms/Passes.h"
#include "mlir/Interfaces/ValueBoundsOpInterface.h"
#include "mlir/Pass/PassManager.h"
#include "mlir/Target/Cpp/CppEmitter.h"
#include "mlir/Transforms/Passes.h"
#include "llvm/ADT/MapVector.h"
#include "llvm/ADT/StringExtras.h"

using namespace mlir;
using namespace mlir::fuse;

/// Gives each part of a kernel's scratch a local array of its largest size.
static WalkResult makeLocal(memref::ViewOp view) {
  if (!fexec::isTask(view->getParentOfType<func::FuncOp>()))
    return WalkResult::advance();
  SmallVector<OpFoldResult> sizes = getMixedValues(
      view.getType().getShape(), view.getSizes(), view.getContext());
  SmallVector<int64_t> bounds;
  for (OpFoldResult size : sizes) {
    FailureOr<int64_t> bound = ValueBoundsConstraintSet::computeConstantBound(
        presburger::BoundType::UB, size, nullptr, /*closedUB=*/true);
    if (failed(bound))
      return view.emitError("a temporary has no fixed size");
    bounds.push_back(*bound);
  }
  IRRewriter rewriter(view);
  Value array = memref::AllocaOp::create(
      rewriter, view.getLoc(),
      MemRefType::get(bounds, view.getType().getElementType()));
  Value part = memref::SubViewOp::create(
      rewriter, view.getLoc(), array,
      SmallVector<OpFoldResult>(sizes.size(), rewriter.getIndexAttr(0)), sizes,
      SmallVector<OpFoldResult>(sizes.size(), rewriter.getIndexAttr(1)));
  rewriter.replaceOpWithNewOp<memref::CastOp>(view, view.getType(), part);
  return WalkResult::advance();
}

/// Plans memory as the pipeline does, but keeps each kernel one sequential
/// nest.
static LogicalResult lowerToLoops(ModuleOp module) {
  PassManager passes(module.getContext());
  passes.addPass(createBufferize());
  passes.addNestedPass<func::FuncOp>(createRedirectStores());
  passes.addPass(createForallToForLoopPass());
  passes.addPass(fexec::createOutlineTasks());
  passes.addNestedPass<func::FuncOp>(fexec::createPlanMemory());
  if (failed(passes.run(module)) || module.walk(makeLocal).wasInterrupted())
    return failure();

  passes.clear();
  passes.addPass(createCanonicalizerPass());
  passes.addPass(createConvertLinalgToLoopsPass());
  passes.addPass(memref::createFoldMemRefAliasOpsPass());
  passes.addPass(createCanonicalizerPass());
  passes.addPass(createLowerAffinePass());
  passes.addPass(createCanonicalizerPass());
  passes.addPass(arith::createArithExpandOpsPass());
  passes.addPass(createCSEPass());
  return passes.run(module);
}

static std::string makeIdentifier(StringRef name) {
  std::string result = name.str();
  std::replace_if(
      result.begin(), result.end(), [](char c) { return !llvm::isAlnum(c); },
      '_');
  return result;
}

static Type getPointerType(Type element, bool isConst) {
  return emitc::OpaqueType::get(element.getContext(),
                                (isConst ? "const " : "") +
                                    getCTypeName(element) + " *");
}

static Type getPointerType(Value buffer, bool isConst) {
  return getPointerType(cast<ShapedType>(buffer.getType()).getElementType(),
                        isConst);
}

static bool isWritten(Value buffer) {
  return llvm::any_of(buffer.getUsers(), llvm::IsaPred<memref::StoreOp>);
}

static bool canFail(func::FuncOp kernel) {
  return kernel.walk([](cf::AssertOp) { return WalkResult::interrupt(); })
      .wasInterrupted();
}

/// The arguments that a kernel's C function keeps. Its scratch is a local
/// array.
static SmallVector<BlockArgument> getParameters(func::FuncOp kernel) {
  return llvm::filter_to_vector(
      kernel.getArguments().drop_back(2),
      [](BlockArgument argument) { return !argument.use_empty(); });
}

namespace {
class FileEmitter {
public:
  FileEmitter(ModuleOp module, const EntryInfo &entry, ArrayRef<char> weights)
      : symbols(module), entry(entry), weights(weights),
        file(ModuleOp::create(module.getLoc())),
        b(module.getLoc(), OpBuilder::atBlockEnd(file->getBody())),
        message(b.getType<emitc::OpaqueType>("const char *")) {}

  FailureOr<OwningOpRef<ModuleOp>> emit() {
    auto function = symbols.lookup<func::FuncOp>(entry.name);
    for (Operation &op : function.getOps())
      if (op.getNumRegions() > 0 || isa<memref::LoadOp, memref::StoreOp>(op))
        return emitError(op.getLoc(),
                         "C source has no control flow or run-time scalars "
                         "between its kernels: use --emit-object");
    for (auto launch : function.getOps<fexec::LaunchOp>())
      if (launch.getChoice())
        return launch.emitError("C has no variants of a kernel");
    emitHeader();
    for (auto launch : function.getOps<fexec::LaunchOp>())
      for (Value argument : getArguments(launch))
        noteBuffer(argument);
    for (auto &[place, array] : arrays)
      emitArray(array);
    SetVector<func::FuncOp> kernels;
    for (auto launch : function.getOps<fexec::LaunchOp>())
      if (kernels.insert(getKernel(launch)) &&
          failed(emitKernel(getKernel(launch))))
        return failure();
    if (failed(emitEntry(function)))
      return failure();
    return std::move(file);
  }

private:
  /// A part of the weights or of the workspace. Each type that the plan puts at
  /// one place gets its own, since C lets no two types share an array.
  struct Array {
    std::string name;
    Type element;
    int64_t size = 1;
    std::optional<int64_t> weightsOffset;
  };
  enum class Memory : uint8_t { Weights, Workspace };
  using Place = std::tuple<Memory, int64_t, Type>;

  func::FuncOp getKernel(fexec::LaunchOp launch) {
    return symbols.lookup<func::FuncOp>(
        cast<FlatSymbolRefAttr>(launch.getCallees()[0]).getAttr());
  }

  SmallVector<Value> getArguments(fexec::LaunchOp launch) {
    return llvm::map_to_vector<6>(
        getParameters(getKernel(launch)), [&](BlockArgument parameter) {
          Value argument = launch.getArguments()[parameter.getArgNumber()];
          while (isa_and_present<memref::CastOp, memref::ReinterpretCastOp>(
              argument.getDefiningOp()))
            argument = argument.getDefiningOp()->getOperand(0);
          return argument;
        });
  }

  static std::optional<Place> getPlace(Value buffer) {
    if (auto weight = buffer.getDefiningOp<fexec::WeightOp>())
      return Place{Memory::Weights, weight.getOffset(),
                   cast<ShapedType>(weight.getType()).getElementType()};
    auto view = buffer.getDefiningOp<memref::ViewOp>();
    if (!view || !view.getSource().getDefiningOp<fexec::WorkspaceOp>())
      return std::nullopt;
    return Place{Memory::Workspace, *getConstantIntValue(view.getByteShift()),
                 view.getType().getElementType()};
  }

  void noteBuffer(Value buffer) {
    std::optional<Place> place = getPlace(buffer);
    if (!place)
      return;
    auto [memory, offset, element] = *place;
    bool isWeight = memory == Memory::Weights;
    Array fresh{(isWeight ? "weights_" : "buffer_") +
                    std::to_string(arrays.size()),
                element, 1, isWeight ? std::optional(offset) : std::nullopt};
    Array &array = arrays.insert({*place, fresh}).first->second;
    array.size = std::max(array.size,
                          cast<ShapedType>(buffer.getType()).getNumElements());
  }

  void emitText(const Twine &text) { emitc::VerbatimOp::create(b, text.str()); }

  void emitHeader() {
    emitText("/* Generated by fuse-translate --emit-c. Link with libm.\n *\n * "
             "fuse_" +
             makeIdentifier(entry.name) +
             " takes these dense row-major arrays, in this order:");
    for (const auto *ports : {&entry.inputs, &entry.outputs}) {
      for (const PortInfo &port : *ports) {
        std::string shape;
        for (int64_t size : port.type.getShape())
          shape += "[" + std::to_string(size) + "]";
        emitText(Twine(" *   ") +
                 (ports == &entry.inputs ? "input  " : "output ") +
                 getCTypeName(port.type.getElementType()) + shape + " " +
                 makeHarmless(port.name));
      }
    }
    emitText(" * It returns NULL, or why it failed. It keeps intermediates in "
             "static arrays,\n"
             " * so only one call may run at a time.\n */");
    for (StringRef header : {"math.h", "stdbool.h", "stddef.h", "stdint.h"})
      emitc::IncludeOp::create(b, header, /*is_standard_include=*/true);
  }

  void emitArray(const Array &array) {
    Attribute contents;
    int64_t bytes = array.size * ftensor::getStorageBytes(array.element);
    if (array.weightsOffset &&
        *array.weightsOffset + bytes <= std::ptrdiff_t(weights.size()))
      contents = DenseElementsAttr::getFromRawBuffer(
          RankedTensorType::get(array.size, array.element),
          weights.slice(*array.weightsOffset, bytes));
    emitc::GlobalOp::create(
        b, array.name, emitc::ArrayType::get(array.size, array.element),
        contents,
        /*extern_specifier=*/false, /*static_specifier=*/true,
        /*const_specifier=*/contents != nullptr);
  }

  /// Starts a function, and points the builder into it.
  emitc::FuncOp startFunction(const Twine &name, TypeRange parameters,
                              bool returnsMessage) {
    auto function = emitc::FuncOp::create(
        b, name.str(),
        b.getFunctionType(parameters, returnsMessage ? ArrayRef(message)
                                                     : ArrayRef<Type>()));
    b.setInsertionPointToEnd(function.addEntryBlock());
    return function;
  }

  void endFunction(emitc::FuncOp function) {
    emitc::ReturnOp::create(b, function.getNumResults()
                                   ? emitLiteral(b, message, "NULL")
                                   : Value());
    b.setInsertionPointAfter(function);
  }

  static std::string getName(func::FuncOp kernel) {
    return "kernel_" + makeIdentifier(kernel.getName());
  }

  LogicalResult emitKernel(func::FuncOp kernel) {
    SmallVector<BlockArgument> parameters = getParameters(kernel);
    auto types =
        llvm::map_to_vector(parameters, [&](BlockArgument parameter) -> Type {
          if (isa<MemRefType>(parameter.getType()))
            return getPointerType(parameter, !isWritten(parameter));
          return b.getType<emitc::PtrDiffTType>();
        });
    emitText("");
    emitc::FuncOp function =
        startFunction(getName(kernel), types, canFail(kernel));
    function.setSpecifiersAttr(b.getStrArrayAttr({"static"}));
    IRMapping values;
    values.map(parameters, function.getArguments());
    if (failed(emitStatements(b, kernel.front(), values)))
      return failure();
    endFunction(function);
    return success();
  }

  /// The C expression for an argument of a launch.
  Value getArgument(Value value, emitc::FuncOp function) {
    if (std::optional<int64_t> size = getConstantIntValue(value))
      return emitLiteral(b, b.getIndexType(), Twine(*size));
    if (std::optional<Place> place = getPlace(value))
      return emitLiteral(b, getPointerType(value, false), arrays[*place].name);
    auto input = dyn_cast<BlockArgument>(value);
    size_t position =
        input ? input.getArgNumber()
              : entry.inputs.size() + value.getDefiningOp<memref::ViewOp>()
                                          .getSource()
                                          .getDefiningOp<fexec::OutputOp>()
                                          .getPosition();
    Value port = function.getArgument(position);
    // Kernels take every integer as a signed one.
    Type stored = getPointerType(value, input != nullptr);
    return port.getType() == stored ? port
                                    : emitc::CastOp::create(b, stored, port);
  }

  LogicalResult emitEntry(func::FuncOp source) {
    for (auto check : source.getOps<cf::AssertOp>())
      return check.emitError(check.getMsg());
    SmallVector<Type> types;
    for (const auto *ports : {&entry.inputs, &entry.outputs})
      for (const PortInfo &port : *ports)
        types.push_back(
            getPointerType(port.type.getElementType(), ports == &entry.inputs));
    emitText("");
    emitc::FuncOp function =
        startFunction("fuse_" + makeIdentifier(entry.name), types, true);
    for (auto [launch, info] :
         llvm::zip(source.getOps<fexec::LaunchOp>(), entry.kernels)) {
      emitText("/* " + makeHarmless(llvm::join(info.nodes, ", ")) + " */");
      auto arguments =
          llvm::map_to_vector(getArguments(launch), [&](Value value) {
            return getArgument(value, function);
          });
      bool fails = canFail(getKernel(launch));
      auto call = emitc::CallOpaqueOp::create(
          b, fails ? ArrayRef(message) : ArrayRef<Type>(),
          getName(getKernel(launch)), arguments);
      if (fails)
        emitc::VerbatimOp::create(
            b, "if ({}) return {};",
            ValueRange{call.getResult(0), call.getResult(0)});
    }
    for (Value port : function.getArguments())
      if (port.use_empty())
        emitc::VerbatimOp::create(b, "(void){};", port);
    endFunction(function);
    return success();
  }

  SymbolTable symbols;
  const EntryInfo &entry;
  ArrayRef<char> weights;
  OwningOpRef<ModuleOp> file;
  ImplicitLocOpBuilder b;
  Type message;
  llvm::MapVector<Place, Array> arrays;
};
} // namespace

LogicalResult fuse::exportC(ModuleOp module, const EntryInfo &entry,
                            ArrayRef<char> weights, raw_ostream &os) {
  for (const PortInfo &port :
       llvm::concat<const PortInfo>(entry.inputs, entry.outputs)) {
    if (!port.type.hasStaticShape())
      return module.emitError("C has no room for the dynamic shape of '")
             << port.name
             << "': fix it with --shape, or in the function's type";
    if (getCTypeName(port.type.getElementType()).empty())
      return module.emitError("C99 has no type for '")
             << port.name << "', which is " << port.type;
  }
  if (failed(lowerToLoops(module)))
    return failure();
  module.getContext()->loadDialect<emitc::EmitCDialect>();
  FailureOr<OwningOpRef<ModuleOp>> file =
      FileEmitter(module, entry, weights).emit();
  if (failed(file))
    return failure();
  PassManager passes(module.getContext());
  passes.addPass(emitc::createFormExpressionsPass());
  if (failed(passes.run(**file)))
    return failure();
  return emitc::translateToCpp(**file, os);
}
