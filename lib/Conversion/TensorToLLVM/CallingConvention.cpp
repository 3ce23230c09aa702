// An entry reads all that it needs from a FuseCall. A task reads its arguments
// from an array of words: each index, and each buffer's address and dynamic
// sizes.

#include "CallingConvention.h"
#include "Fuse/Codegen/Kernels.h"
#include "Fuse/Dialect/Tensor/IR/TensorOps.h"
#include "Fuse/Runtime/Runtime.h"
#include "Fuse/Support/Limits.h"
#include "Fuse/Support/Manifest.h"
#include "mlir/Conversion/LLVMCommon/MemRefBuilder.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/IR/ImplicitLocOpBuilder.h"
#include "llvm/ADT/TypeSwitch.h"

#include <cstddef>

using namespace mlir;
using namespace mlir::fuse;

constexpr int64_t kWordBytes = 8;

namespace {
/// Emits the loads, stores and descriptors that the ABI is made of.
class AbiBuilder : public ImplicitLocOpBuilder {
public:
  AbiBuilder(ModuleOp module, const LLVMTypeConverter &converter)
      : ImplicitLocOpBuilder(module.getLoc(), module.getContext()),
        pointer(LLVM::LLVMPointerType::get(module.getContext())),
        word(getI64Type()), symbols(module), converter(converter) {}

  Value constant(int64_t value) {
    return LLVM::ConstantOp::create(*this, word, value);
  }
  Value toWord(Value index) {
    return arith::IndexCastOp::create(*this, word, index);
  }
  Value toIndex(Value value) {
    return arith::IndexCastOp::create(*this, getIndexType(), value);
  }

  Value advance(Value address, Value bytes) {
    return LLVM::GEPOp::create(*this, pointer, getI8Type(), address, bytes);
  }
  Value load(Type type, Value address, int64_t offset) {
    return LLVM::LoadOp::create(*this, type,
                                advance(address, constant(offset)));
  }
  void store(Value value, Value address, int64_t offset) {
    LLVM::StoreOp::create(*this, value, advance(address, constant(offset)));
  }

  /// A row-major memref at `address`. Its dynamic sizes are words.
  Value toMemRef(Type type, Value address, ValueRange dynamicSizes) {
    auto memref = cast<MemRefType>(type);
    auto descriptor =
        MemRefDescriptor::poison(*this, getLoc(), converter.convertType(type));
    descriptor.setAllocatedPtr(*this, getLoc(), address);
    descriptor.setAlignedPtr(*this, getLoc(), address);
    descriptor.setConstantOffset(*this, getLoc(), 0);
    Value stride = constant(1);
    for (int64_t dim : llvm::reverse(llvm::seq(memref.getRank()))) {
      Value size = memref.isDynamicDim(dim)
                       ? dynamicSizes[memref.getDynamicDimIndex(dim)]
                       : constant(memref.getDimSize(dim));
      descriptor.setSize(*this, getLoc(), dim, size);
      descriptor.setStride(*this, getLoc(), dim, stride);
      stride = LLVM::MulOp::create(*this, stride, size);
    }
    return UnrealizedConversionCastOp::create(*this, type, Value(descriptor))
        .getResult(0);
  }

  Value getMessage(StringRef text) {
    LLVM::GlobalOp &global = messages[text];
    if (!global) {
      OpBuilder detached(getContext());
      global = LLVM::GlobalOp::create(
          detached, getLoc(),
          LLVM::LLVMArrayType::get(getI8Type(), text.size() + 1),
          /*isConstant=*/true, LLVM::Linkage::Private, "message",
          getStringAttr(text + Twine('\0')));
      symbols.insert(global);
    }
    return LLVM::AddressOfOp::create(*this, global);
  }

  /// Calls a C function that returns a `FuseStatus`.
  Value callLibrary(StringRef name, ValueRange arguments) {
    auto callee = symbols.lookup<LLVM::LLVMFuncOp>(name);
    if (!callee) {
      OpBuilder detached(getContext());
      callee = LLVM::LLVMFuncOp::create(
          detached, getLoc(), name,
          LLVM::LLVMFunctionType::get(getI32Type(),
                                      llvm::to_vector(arguments.getTypes())));
      symbols.insert(callee);
    }
    return LLVM::CallOp::create(*this, callee, arguments).getResult();
  }

  /// Continues only if `condition` holds; else returns what `result` makes.
  /// The function is valid again after `splitAtExits`.
  void returnUnless(Value condition, function_ref<Value()> result) {
    InsertPoint place = saveInsertionPoint();
    Block *exit = createBlock(getInsertionBlock()->getParent(),
                              getInsertionBlock()->getParent()->end());
    func::ReturnOp::create(*this, result());
    restoreInsertionPoint(place);
    exits.push_back(cf::CondBranchOp::create(*this, condition, exit, exit));
  }

  /// A split moves all later ops, so going backwards moves each just once.
  void splitAtExits() {
    for (cf::CondBranchOp branch : llvm::reverse(exits))
      branch->setSuccessor(
          branch->getBlock()->splitBlock(branch->getNextNode()), 0);
    exits.clear();
  }

  /// Gives `function` a new signature, in a block that precedes its old entry.
  /// `unpack` makes the old arguments from the new.
  void changeSignature(func::FuncOp function, TypeRange inputs, Type result,
                       function_ref<SmallVector<Value>(ValueRange)> unpack) {
    Block *old = &function.front();
    function.removeArgAttrsAttr();
    function.setType(getFunctionType(inputs, result));
    Block *entry = createBlock(old, inputs,
                               SmallVector<Location>(inputs.size(), getLoc()));
    Operation *end = cf::BranchOp::create(*this, old);
    setInsertionPoint(end);
    SmallVector<Value> arguments = unpack(entry->getArguments());
    for (auto [from, to] : llvm::zip_equal(old->getArguments(), arguments))
      from.replaceAllUsesWith(to);
    old->eraseArguments(0, old->getNumArguments());
  }

  Type pointer, word;
  SymbolTable symbols;

private:
  const LLVMTypeConverter &converter;
  llvm::StringMap<LLVM::GlobalOp> messages;
  SmallVector<cf::CondBranchOp> exits;
};
} // namespace

/// Makes the kernel take plain pointers, and returns the FuseTask that calls
/// it. The pointers must be arguments for LLVM to know that they do not
/// overlap.
static LLVM::LLVMFuncOp lowerTask(AbiBuilder &b, func::FuncOp kernel) {
  SmallVector<Type> original(kernel.getArgumentTypes()), flat;
  for (Type type : original) {
    auto memref = dyn_cast<MemRefType>(type);
    flat.push_back(memref ? b.pointer : b.word);
    flat.append(memref ? memref.getNumDynamicDims() : 0, b.word);
  }
  b.changeSignature(kernel, flat, b.pointer, [&](ValueRange rest) {
    SmallVector<Value> arguments;
    for (Type type : original) {
      auto memref = dyn_cast<MemRefType>(type);
      size_t numSizes = memref ? memref.getNumDynamicDims() : 0;
      arguments.push_back(
          memref ? b.toMemRef(type, rest[0], rest.slice(1, numSizes))
                 : b.toIndex(rest[0]));
      rest = rest.drop_front(1 + numSizes);
    }
    return arguments;
  });
  for (auto [position, type] : llvm::enumerate(flat))
    if (type == b.pointer)
      kernel.setArgAttr(position, LLVM::LLVMDialect::getNoAliasAttrName(),
                        b.getUnitAttr());
  kernel->setAttr("llvm.linkage", LLVM::LinkageAttr::get(
                                      b.getContext(), LLVM::Linkage::Internal));
  kernel->removeAttr(kWorkAttr);

  for (auto exit : llvm::to_vector(kernel.getOps<func::ReturnOp>())) {
    b.setInsertionPoint(exit);
    exit->setOperands(Value(LLVM::ZeroOp::create(b, b.pointer)));
  }
  for (auto check : llvm::to_vector(kernel.getOps<cf::AssertOp>())) {
    b.setInsertionPoint(check);
    b.returnUnless(check.getArg(),
                   [&] { return b.getMessage(check.getMsg()); });
    check.erase();
  }
  b.splitAtExits();

  b.clearInsertionPoint();
  auto task = LLVM::LLVMFuncOp::create(
      b, (kernel.getName() + "_task").str(),
      LLVM::LLVMFunctionType::get(b.pointer, {b.pointer, b.word, b.pointer}),
      LLVM::Linkage::Internal);
  b.symbols.insert(task, std::next(kernel->getIterator()));
  b.setInsertionPointToStart(task.addEntryBlock(b));
  SmallVector<Value> operands;
  // The last three are the task's number, and its scratch with an unused size.
  for (auto [position, type] : llvm::enumerate(ArrayRef(flat).drop_back(3)))
    operands.push_back(
        b.load(type, task.getArgument(0), position * kWordBytes));
  operands.append({task.getArgument(1), task.getArgument(2), b.constant(0)});
  LLVM::ReturnOp::create(
      b, func::CallOp::create(b, kernel, operands).getResults());
  return task;
}

namespace {
/// Lowers a copy of an entry to its `plan` or its `run` function.
class EntryLowering {
public:
  using Tasks = DenseMap<StringAttr, LLVM::LLVMFuncOp>;

  EntryLowering(AbiBuilder &b, func::FuncOp function, bool runs,
                const Tasks &tasks, LLVM::LLVMFuncOp launcher)
      : b(b), function(function), runs(runs), tasks(tasks), launcher(launcher) {
  }

  void lower() {
    SmallVector<Operation *> ops(llvm::make_pointer_range(function.front()));
    readInputs();
    for (Operation *op : ops) {
      b.setInsertionPoint(op);
      TypeSwitch<Operation *>(op)
          .Case<cf::AssertOp, func::ReturnOp, ftensor::InvokeOp,
                ftensor::LaunchOp, ftensor::WorkspaceOp>([&](auto typed) {
            lower(typed);
            op->erase();
          })
          .Case([&](ftensor::OutputOp output) { declare(output); })
          .Case([&](arith::AddIOp sum) {
            // Dividing 0 upwards computes (0 - 1) / n + 1, and drops it.
            if (!sum.getLhs().getDefiningOp<arith::DivUIOp>())
              checkSize<LLVM::SAddWithOverflowOp>(op);
          })
          .Case([&](arith::MulIOp) { checkSize<LLVM::SMulWithOverflowOp>(op); })
          .Default([](Operation *) {});
    }
    describeBuffers();
    b.splitAtExits();
    // An entry is a list of calls as long as the model. LLVM's optimizer takes
    // quadratic time on that, and has nothing to gain.
    function->setAttr("passthrough",
                      b.getStrArrayAttr({"noinline", "optnone"}));
  }

private:
  Value getStatus(FuseStatus status) {
    return LLVM::ConstantOp::create(b, b.getI32Type(), status);
  }

  /// Null in `plan`, which may be called before the caller has any memory.
  Value getAddress(size_t field,
                   std::optional<int64_t> element = std::nullopt) {
    if (!runs)
      return LLVM::ZeroOp::create(b, b.pointer);
    Value address = b.load(b.pointer, call, field);
    return element ? b.load(b.pointer, address, *element * kWordBytes)
                   : address;
  }

  /// Where a buffer of the caller's starts, or null for any other.
  Value findStart(Value buffer) {
    if (auto weight = buffer.getDefiningOp<ftensor::WeightOp>())
      return b.advance(getAddress(offsetof(FuseCall, weights)),
                       b.constant(weight.getOffset()));
    if (auto output = buffer.getDefiningOp<ftensor::OutputOp>())
      return getAddress(offsetof(FuseCall, outputs), output.getPosition());
    auto input = inputPositions.find(buffer);
    return input == inputPositions.end()
               ? nullptr
               : getAddress(offsetof(FuseCall, inputs), input->second);
  }

  /// The address of `buffer`, computed here. Thousands of weights that were
  /// addressed at the top would all be spilled.
  Value getWord(Value buffer) {
    Operation *op = buffer.getDefiningOp();
    if (isa_and_present<memref::CastOp, memref::ReinterpretCastOp>(op))
      return getWord(op->getOperand(0));
    if (auto view = dyn_cast_if_present<memref::ViewOp>(op))
      return LLVM::AddOp::create(b, getWord(view.getSource()),
                                 b.toWord(view.getByteShift()));
    if (Value start = findStart(buffer))
      return LLVM::PtrToIntOp::create(b, b.word, start);
    return b.toWord(memref::ExtractAlignedPointerAsIndexOp::create(b, buffer));
  }

  /// Makes descriptors for the few buffers whose sizes are still asked for.
  void describeBuffers() {
    SmallVector<Operation *> definitions;
    function.walk([&](Operation *op) {
      if (op->getNumResults() == 1 &&
          isa<MemRefType>(op->getResult(0).getType()))
        definitions.push_back(op);
    });
    for (Operation *op : llvm::reverse(definitions)) {
      Value buffer = op->getResult(0);
      b.setInsertionPoint(op);
      if (Value start = buffer.use_empty() ? nullptr : findStart(buffer)) {
        SmallVector<Value> sizes(op->getOperands());
        if (isa<ftensor::OutputOp>(op))
          sizes = {b.constant(0)};
        buffer.replaceAllUsesWith(b.toMemRef(buffer.getType(), start, sizes));
      }
      if (buffer.use_empty())
        op->erase();
    }
  }

  void require(Value condition, const Twine &message) {
    b.returnUnless(condition, [&] {
      b.store(b.getMessage(message.str()), call, offsetof(FuseCall, message));
      return getStatus(FUSE_BAD_SHAPE);
    });
  }

  /// The result of `Checked`, unless it overflows.
  template <typename Checked>
  Value computeSize(Value lhs, Value rhs) {
    Value pair = Checked::create(b,
                                 LLVM::LLVMStructType::getLiteral(
                                     b.getContext(), {b.word, b.getI1Type()}),
                                 lhs, rhs);
    Value fits =
        LLVM::XOrOp::create(b, LLVM::ExtractValueOp::create(b, pair, 1),
                            LLVM::ConstantOp::create(b, b.getI1Type(), 1));
    require(fits, "the tensors of this call are too large: a size overflows");
    return LLVM::ExtractValueOp::create(b, pair, 0);
  }

  /// A size that wrapped would give a kernel less memory than it writes.
  template <typename Checked>
  void checkSize(Operation *op) {
    if (!runs && op->getResult(0).getType().isIndex())
      computeSize<Checked>(b.toWord(op->getOperand(0)),
                           b.toWord(op->getOperand(1)));
  }

  /// Checks one dimension, and returns it if it is dynamic.
  Value readDimension(int64_t position, int64_t expected, const Twine &what) {
    Value dims = b.load(b.pointer, call, offsetof(FuseCall, inputDims));
    Value size = b.load(b.word, dims, position * kWordBytes);
    if (ShapedType::isDynamic(expected)) {
      // Proofs about sizes rely on both bounds.
      require(LLVM::ICmpOp::create(b, LLVM::ICmpPredicate::ule, size,
                                   b.constant(kMaxElements)),
              what + " is negative or too large");
      return size;
    }
    require(LLVM::ICmpOp::create(b, LLVM::ICmpPredicate::eq, size,
                                 b.constant(expected)),
            what + " must be " + Twine(expected));
    return nullptr;
  }

  void readInputs() {
    SmallVector<Type> types(function.getArgumentTypes());
    SmallVector<std::string> names;
    for (unsigned i : llvm::seq(function.getNumArguments())) {
      auto name = function.getArgAttrOfType<StringAttr>(i, kNameAttr);
      names.push_back(name ? name.str() : "arg" + std::to_string(i));
    }
    size_t numWords = 1;
    for (auto launch : function.getOps<ftensor::LaunchOp>())
      numWords = std::max<size_t>(numWords, countWords(launch));
    for (auto invoke : function.getOps<ftensor::InvokeOp>())
      numWords = std::max<size_t>(numWords, invoke.getArguments().size());

    b.changeSignature(
        function, b.pointer, b.getI32Type(), [&](ValueRange arguments) {
          call = arguments.front();
          words = LLVM::AllocaOp::create(b, b.pointer, b.word,
                                         b.constant(numWords));
          SmallVector<Value> inputs;
          int64_t position = 0;
          for (auto [i, type] : llvm::enumerate(types)) {
            SmallVector<Value> sizes;
            for (auto [dim, expected] :
                 llvm::enumerate(cast<MemRefType>(type).getShape()))
              if (Value size = readDimension(position++, expected,
                                             "dimension " + Twine(dim) +
                                                 " of '" + names[i] + "'"))
                sizes.push_back(size);
            // It stands for the input until `describeBuffers`.
            inputs.push_back(UnrealizedConversionCastOp::create(b, type, sizes)
                                 .getResult(0));
            inputPositions[inputs.back()] = static_cast<int64_t>(i);
          }
          return inputs;
        });
  }

  static size_t countWords(ftensor::LaunchOp launch) {
    size_t count = launch.getArguments().size();
    for (Type type : launch.getArguments().getTypes())
      if (auto memref = dyn_cast<MemRefType>(type))
        count += memref.getNumDynamicDims();
    return count;
  }

  void lower(cf::AssertOp op) { require(op.getArg(), op.getMsg()); }

  void lower(func::ReturnOp) { func::ReturnOp::create(b, getStatus(FUSE_OK)); }

  void lower(ftensor::WorkspaceOp op) {
    Value scratch = computeSize<LLVM::SMulWithOverflowOp>(
        b.toWord(op.getScratchBytes()),
        b.load(b.word, call, offsetof(FuseCall, threads)));
    Value bytes = b.toWord(op.getBytes());
    workspaceEnd = computeSize<LLVM::SAddWithOverflowOp>(scratch, bytes);
    if (!runs)
      b.store(workspaceEnd, call, offsetof(FuseCall, workspaceBytes));
    op.replaceAllUsesWith(b.toMemRef(
        op.getType(),
        b.advance(getAddress(offsetof(FuseCall, workspace)), scratch), bytes));
  }

  void declare(ftensor::OutputOp op) {
    // Outputs are declared in order, so their dimensions follow each other.
    for (Value size : runs ? ValueRange() : op.getSizes())
      b.store(b.toWord(size),
              b.load(b.pointer, call, offsetof(FuseCall, outputDims)),
              numOutputDims++ * kWordBytes);
  }

  void lower(ftensor::LaunchOp op) {
    if (!runs)
      return;
    int64_t position = 0;
    auto push = [&](Value word) {
      b.store(word, words, position++ * kWordBytes);
    };
    for (Value argument : op.getArguments()) {
      auto memref = dyn_cast<MemRefType>(argument.getType());
      push(memref ? getWord(argument) : b.toWord(argument));
      for (int64_t dim = 0; memref && dim < memref.getRank(); ++dim)
        if (memref.isDynamicDim(dim))
          push(b.toWord(b.createOrFold<memref::DimOp>(argument, dim)));
    }
    Value task =
        LLVM::AddressOfOp::create(b, tasks.at(op.getCalleeAttr().getAttr()));
    Value status =
        LLVM::CallOp::create(
            b, launcher,
            ValueRange{call, b.constant(numLaunches++), task, words,
                       b.toWord(op.getTasks()), b.toWord(op.getScratchBytes()),
                       b.toWord(op.getFlops()), b.toWord(op.getBytes())})
            .getResult();
    returnOnFailure(status);
  }

  void lower(ftensor::InvokeOp op) {
    for (auto [position, argument] : llvm::enumerate(op.getArguments())) {
      bool isBuffer = isa<MemRefType>(argument.getType());
      if (runs || !isBuffer)
        b.store(isBuffer ? getWord(argument) : b.toWord(argument), words,
                position * kWordBytes);
    }
    SmallVector<Value> operands{call, words, workspaceEnd};
    if (runs)
      operands.push_back(b.constant(numLaunches++));
    returnOnFailure(b.callLibrary(runs ? op.getRun() : op.getPlan(), operands));
  }

  void returnOnFailure(Value status) {
    b.returnUnless(LLVM::ICmpOp::create(b, LLVM::ICmpPredicate::eq, status,
                                        getStatus(FUSE_OK)),
                   [&] { return status; });
  }

  AbiBuilder &b;
  func::FuncOp function;
  bool runs;
  const Tasks &tasks;
  LLVM::LLVMFuncOp launcher;
  Value call, words;
  DenseMap<Value, int64_t> inputPositions;
  /// Where the scratch of libraries starts.
  Value workspaceEnd;
  int64_t numOutputDims = 0, numLaunches = 0;
};
} // namespace

LogicalResult fuse::applyCallingConvention(ModuleOp module,
                                           const LLVMTypeConverter &converter) {
  AbiBuilder b(module, converter);
  auto entries = llvm::filter_to_vector(module.getOps<func::FuncOp>(), isEntry);
  for (func::FuncOp entry : entries)
    if (entry.getOps<ftensor::WorkspaceOp>().empty() ||
        !llvm::all_of(entry.getArgumentTypes(), llvm::IsaPred<MemRefType>))
      return entry.emitError("has no memory plan: run fuse-plan-memory first");

  EntryLowering::Tasks tasks;
  for (func::FuncOp kernel :
       llvm::filter_to_vector(module.getOps<func::FuncOp>(), isKernel))
    tasks[kernel.getNameAttr()] = lowerTask(b, kernel);

  b.clearInsertionPoint();
  auto launcher = LLVM::LLVMFuncOp::create(
      b, "fuseLaunch",
      LLVM::LLVMFunctionType::get(b.getI32Type(),
                                  {b.pointer, b.word, b.pointer, b.pointer,
                                   b.word, b.word, b.word, b.word}));
  for (func::FuncOp entry : entries)
    b.symbols.remove(entry);
  b.symbols.insert(launcher);
  for (func::FuncOp entry : entries) {
    for (bool runs : {false, true}) {
      func::FuncOp function = entry.clone();
      function.setName(
          ("fuse_" + entry.getName() + (runs ? "_run" : "_plan")).str());
      b.symbols.insert(function);
      EntryLowering(b, function, runs, tasks, launcher).lower();
    }
    entry.erase();
  }
  return success();
}
