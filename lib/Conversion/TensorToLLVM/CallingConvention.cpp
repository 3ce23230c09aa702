// An entry reads all that it needs from a FuseCall. A task reads its arguments
// from an array of words: each index, and each buffer's address and dynamic
// sizes.

#include "CallingConvention.h"
#include "AbiBuilder.h"
#include "Fuse/Dialect/Exec/IR/ExecOps.h"
#include "Fuse/Dialect/Fuse/IR/Attributes.h"
#include "Fuse/Runtime/Runtime.h"
#include "Fuse/Support/Limits.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "llvm/ADT/TypeSwitch.h"

#include <cstddef>

using namespace mlir;
using namespace mlir::fuse;

constexpr int64_t kWordBytes = 8;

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
  kernel->removeAttr(fexec::kTaskAttr);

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
          .Case<cf::AssertOp, func::ReturnOp, fexec::InvokeOp, fexec::LaunchOp,
                fexec::WorkspaceOp>([&](auto typed) {
            lower(typed);
            op->erase();
          })
          .Case([&](fexec::OutputOp output) { declare(output); })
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
    if (auto weight = buffer.getDefiningOp<fexec::WeightOp>())
      return b.advance(getAddress(offsetof(FuseCall, weights)),
                       b.constant(weight.getOffset()));
    if (auto output = buffer.getDefiningOp<fexec::OutputOp>())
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
        if (isa<fexec::OutputOp>(op))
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
    for (auto launch : function.getOps<fexec::LaunchOp>())
      numWords = std::max<size_t>(numWords, countWords(launch));
    for (auto invoke : function.getOps<fexec::InvokeOp>())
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

  static size_t countWords(fexec::LaunchOp launch) {
    size_t count = launch.getArguments().size();
    for (Type type : launch.getArguments().getTypes())
      if (auto memref = dyn_cast<MemRefType>(type))
        count += memref.getNumDynamicDims();
    return count;
  }

  void lower(cf::AssertOp op) { require(op.getArg(), op.getMsg()); }

  void lower(func::ReturnOp) { func::ReturnOp::create(b, getStatus(FUSE_OK)); }

  void lower(fexec::WorkspaceOp op) {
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

  void declare(fexec::OutputOp op) {
    // Outputs are declared in order, so their dimensions follow each other.
    for (Value size : runs ? ValueRange() : op.getSizes())
      b.store(b.toWord(size),
              b.load(b.pointer, call, offsetof(FuseCall, outputDims)),
              numOutputDims++ * kWordBytes);
  }

  /// The address of the `FuseTask` to launch.
  Value chooseTask(fexec::LaunchOp op) {
    auto getTask = [&](size_t position) -> Value {
      auto name = cast<FlatSymbolRefAttr>(op.getCallees()[position]);
      return LLVM::AddressOfOp::create(b, tasks.at(name.getAttr()));
    };
    size_t last = op.getCallees().size() - 1;
    Value task = getTask(last);
    for (size_t position : llvm::seq(last)) {
      Value choice = b.toWord(op.getChoice());
      Value isChosen = LLVM::ICmpOp::create(b, LLVM::ICmpPredicate::eq, choice,
                                            b.constant(position));
      task = LLVM::SelectOp::create(b, isChosen, getTask(position), task);
    }
    return task;
  }

  void lower(fexec::LaunchOp op) {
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
    Value task = chooseTask(op);
    Value status =
        LLVM::CallOp::create(
            b, launcher,
            ValueRange{call, b.constant(numLaunches++), task, words,
                       b.toWord(op.getTasks()), b.toWord(op.getScratchBytes()),
                       b.toWord(op.getFlops()), b.toWord(op.getBytes())})
            .getResult();
    returnOnFailure(status);
  }

  void lower(fexec::InvokeOp op) {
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

static std::string getSymbolName(func::FuncOp entry, bool runs) {
  return ("fuse_" + entry.getName() + (runs ? "_run" : "_plan")).str();
}

/// Fails unless the ops of `entry` are in the order that the ABI relies on.
static LogicalResult checkEntry(func::FuncOp entry) {
  if (!entry.getBody().hasOneBlock())
    return entry.emitError("an entry must have one block");
  if (!llvm::hasSingleElement(entry.getOps<fexec::WorkspaceOp>()) ||
      entry.getNumResults() != 0)
    return entry.emitError("has no memory plan: run fuse-plan-memory first");
  bool hasWorkspace = false;
  uint64_t numOutputs = 0;
  for (Operation &op : entry.front()) {
    hasWorkspace |= isa<fexec::WorkspaceOp>(op);
    if (isa<fexec::LaunchOp, fexec::InvokeOp>(op) && !hasWorkspace)
      return op.emitOpError("precedes the workspace");
    if (auto output = dyn_cast<fexec::OutputOp>(op);
        output && output.getPosition() != numOutputs++)
      return op.emitOpError("must follow the outputs before it");
  }
  return success();
}

static LogicalResult checkLowerable(func::FuncOp function,
                                    const SymbolTable &symbols,
                                    const LLVMTypeConverter &converter) {
  if (fexec::isKernel(function))
    return function.emitError("is no task yet: run fuse-outline-tasks first");
  if (!fexec::isEntry(function) && !fexec::isTask(function))
    return success();
  auto isUnfit = [&](Type type) {
    auto buffer = dyn_cast<MemRefType>(type);
    return isa<TensorType>(type) ||
           (buffer &&
            (!buffer.getLayout().isIdentity() || buffer.getMemorySpace() ||
             !converter.convertType(type)));
  };
  if (llvm::any_of(function.getArgumentTypes(), isUnfit))
    return function.emitError(
        "the ABI passes only row-major memrefs: run fuse-bufferize first");
  if (fexec::isTask(function))
    return success();
  for (auto weight : function.getOps<fexec::WeightOp>())
    if (isUnfit(weight.getType()))
      return weight.emitOpError("is no row-major memref");
  for (const std::string &name :
       {getSymbolName(function, /*runs=*/false),
        getSymbolName(function, /*runs=*/true), std::string("fuseLaunch")})
    if (Operation *other = symbols.lookup(name);
        other && !fexec::isEntry(other))
      return other->emitError("the ABI needs the name @") << name;
  return checkEntry(function);
}

LogicalResult fuse::applyCallingConvention(ModuleOp module,
                                           const LLVMTypeConverter &converter) {
  AbiBuilder b(module, converter);
  auto functions = llvm::to_vector(module.getOps<func::FuncOp>());
  auto entries = llvm::filter_to_vector(functions, fexec::isEntry);
  for (func::FuncOp function : functions)
    if (failed(checkLowerable(function, b.symbols, converter)))
      return failure();

  EntryLowering::Tasks tasks;
  for (func::FuncOp kernel : llvm::filter_to_vector(functions, fexec::isTask))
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
      function.setName(getSymbolName(entry, runs));
      function->removeAttr(fexec::kEntryAttr);
      b.symbols.insert(function);
      EntryLowering(b, function, runs, tasks, launcher).lower();
    }
    entry.erase();
  }
  return success();
}
