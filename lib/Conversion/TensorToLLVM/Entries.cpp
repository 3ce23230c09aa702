// An entry reads all that it needs from a FuseCall. Its late ops, from the
// first that branches or needs memory on, are left out of `plan`.

#include "Entries.h"
#include "Fuse/Dialect/Exec/IR/ExecOps.h"
#include "Fuse/Dialect/Fuse/IR/Attributes.h"
#include "Fuse/Dialect/Graph/IR/GraphOps.h"
#include "Fuse/Runtime/Runtime.h"
#include "Fuse/Support/Limits.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "llvm/ADT/TypeSwitch.h"

#include <cstddef>
#include <map>

using namespace mlir;
using namespace mlir::fuse;

static bool startsLateOps(Operation *op) {
  return op->getNumSuccessors() > 0 ||
         isa<memref::LoadOp, memref::StoreOp, fexec::ReserveOp,
             fexec::HandOverOp, fgraph::EntropyOp>(op);
}

static SmallVector<Operation *> getOps(func::FuncOp function) {
  return llvm::to_vector(llvm::make_pointer_range(function.getOps()));
}

/// The position and the rank of the output that `op` provides, if it does.
static std::optional<std::pair<uint64_t, size_t>> getOutput(Operation *op) {
  if (auto output = dyn_cast<fexec::OutputOp>(op))
    return {{output.getPosition(), output.getSizes().size()}};
  if (auto output = dyn_cast<fexec::HandOverOp>(op))
    return {{output.getPosition(), output.getStaticSizes().size()}};
  return std::nullopt;
}

LogicalResult fuse::checkEntry(func::FuncOp entry) {
  if (!llvm::hasSingleElement(entry.getOps<fexec::WorkspaceOp>()) ||
      entry.getNumResults() != 0)
    return entry.emitError("has no memory plan: run fuse-plan-memory first");
  SmallVector<Operation *> ops = getOps(entry);
  size_t numOutputs = llvm::count_if(ops, getOutput);
  DenseSet<uint64_t> positions;
  bool hasWorkspace = false, isLate = false;
  for (Operation *op : ops) {
    hasWorkspace |= isa<fexec::WorkspaceOp>(op);
    isLate |= startsLateOps(op);
    if ((isLate || isa<fexec::LaunchOp, fexec::InvokeOp>(op)) && !hasWorkspace)
      return op->emitOpError("precedes the workspace");
    if (isLate && isa<fexec::LengthOp, fexec::OutputOp>(op))
      return op->emitOpError("follows a branch or a use of memory");
    if (auto output = getOutput(op);
        output && (output->first >= numOutputs ||
                   !positions.insert(output->first).second))
      return op->emitOpError("repeats an output, or leaves one out");
  }
  return success();
}

namespace {
/// Lowers a copy of an entry to its `plan` or its `run` function.
class EntryLowering {
public:
  EntryLowering(AbiBuilder &b, func::FuncOp function, bool runs,
                const Tasks &tasks, LLVM::LLVMFuncOp launcher)
      : b(b), function(function), runs(runs), tasks(tasks), launcher(launcher) {
  }

  void lower() {
    SmallVector<Operation *> ops = getOps(function);
    ArrayRef<Operation *> early = ArrayRef(ops).take_until(startsLateOps),
                          late = ArrayRef(ops).drop_front(early.size());
    locateOutputDims(ops);
    readInputs();
    for (Operation *op : early)
      lowerAny(op);
    isLate = true;
    if (runs)
      llvm::for_each(late, [&](Operation *op) { lowerAny(op); });
    else if (!late.empty())
      planLateOps(late);
    returnHeap();
    describeBuffers();
    b.splitAtExits();
    // An entry is a list of calls as long as the model. LLVM's optimizer takes
    // quadratic time on that, and has nothing to gain.
    function->setAttr("passthrough",
                      b.getStrArrayAttr({"noinline", "optnone"}));
  }

private:
  void lowerAny(Operation *op) {
    b.setInsertionPoint(op);
    TypeSwitch<Operation *>(op)
        .Case<cf::AssertOp, func::ReturnOp, fexec::HandOverOp, fexec::InvokeOp,
              fexec::LaunchOp, fexec::LengthOp, fexec::ReserveOp, fexec::SaveOp,
              fexec::WorkspaceOp, fgraph::EntropyOp>([&](auto typed) {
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

  /// Ends `plan` with what can be known of `ops` beforehand, and erases them. A
  /// library allocates its own scratch for a call that was not planned.
  void planLateOps(ArrayRef<Operation *> ops) {
    DenseSet<Operation *> late(llvm::from_range, ops);
    auto isKnown = [&](Value value) {
      return isa<MemRefType>(value.getType()) ||
             (isa<OpResult>(value) && !late.contains(value.getDefiningOp()));
    };
    Block *last = ops.front()->getBlock();
    b.setInsertionPoint(ops.front());
    for (Operation *op : ops) {
      if (auto output = dyn_cast<fexec::HandOverOp>(op))
        lower(output);
      else if (auto invoke = dyn_cast<fexec::InvokeOp>(op);
               invoke && llvm::all_of(invoke.getArguments(), isKnown))
        lower(invoke);
    }
    func::ReturnOp::create(b, getStatus(FUSE_OK));
    SetVector<Block *> emptied;
    for (Operation *op : ops) {
      op->dropAllReferences();
      if (op->getBlock() != last)
        emptied.insert(op->getBlock());
    }
    for (Operation *op : ops)
      op->erase();
    for (Block *block : emptied)
      block->erase();
  }

  /// The address of the call's `FuseHeap *`.
  Value getHeap() {
    if (!heap) {
      OpBuilder::InsertionGuard guard(b);
      b.setInsertionPointToStart(&function.front());
      heap = LLVM::AllocaOp::create(b, b.pointer, b.pointer, b.constant(1));
      b.store(LLVM::ZeroOp::create(b, b.pointer), heap, 0);
    }
    return heap;
  }

  void returnHeap() {
    if (!heap)
      return;
    for (auto exit : function.getOps<func::ReturnOp>()) {
      b.setInsertionPoint(exit);
      b.callLibrary("fuseReturnHeap", {call, heap});
    }
  }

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
      return getStatus(isLate ? FUSE_BAD_VALUE : FUSE_BAD_SHAPE);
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

  /// A size that wrapped would give a kernel less memory than it writes. `run`
  /// checks only what `plan` has not.
  template <typename Checked>
  void checkSize(Operation *op) {
    if ((!runs || isLate) && op->getResult(0).getType().isIndex())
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
    for (auto reserve : function.getOps<fexec::ReserveOp>())
      numWords = std::max<size_t>(numWords, reserve.getHeld().size());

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

  void locateOutputDims(ArrayRef<Operation *> ops) {
    std::map<uint64_t, size_t> ranks;
    for (Operation *op : ops)
      if (auto output = getOutput(op))
        ranks.insert(*output);
    firstDims = {0};
    for (size_t rank : llvm::make_second_range(ranks))
      firstDims.push_back(firstDims.back() + static_cast<int64_t>(rank));
  }

  void storeOutputDim(Value word, uint64_t output, size_t axis) {
    b.store(word, b.load(b.pointer, call, offsetof(FuseCall, outputDims)),
            (firstDims[output] + static_cast<int64_t>(axis)) * kWordBytes);
  }

  void declare(fexec::OutputOp op) {
    if (!runs)
      for (auto [axis, size] : llvm::enumerate(op.getSizes()))
        storeOutputDim(b.toWord(size), op.getPosition(), axis);
  }

  void lower(fexec::HandOverOp op) {
    auto dynamic = op.getSizes().begin();
    for (auto [axis, size] : llvm::enumerate(op.getStaticSizes()))
      storeOutputDim(ShapedType::isStatic(size) ? b.constant(size)
                     : runs                     ? b.toWord(*dynamic++)
                                                : b.constant(-1),
                     op.getPosition(), axis);
    if (runs)
      b.callLibrary("fuseHandOver", {call, getHeap(), b.constant(op.getBlock()),
                                     b.constant(op.getPosition())});
  }

  void lower(fexec::LengthOp op) {
    if (!runs)
      b.store(b.toWord(op.getLength()),
              b.load(b.pointer, call, offsetof(FuseCall, cacheLengths)),
              op.getCache() * kWordBytes);
  }

  void lower(fexec::SaveOp op) {
    if (!runs)
      return;
    Value positions = op.getPositions();
    auto getSize = [&](int64_t axis) {
      return b.toWord(b.createOrFold<memref::DimOp>(positions, axis));
    };
    returnOnFailure(b.callLibrary(
        "fuseSavePositions",
        {call, b.constant(op.getCache()),
         LLVM::IntToPtrOp::create(b, b.pointer, getWord(positions)), getSize(0),
         getSize(1)}));
  }

  void lower(fexec::ReserveOp op) {
    for (auto [position, buffer] : llvm::enumerate(op.getHeld()))
      b.store(getWord(buffer), words, position * kWordBytes);
    Value bytes = b.toWord(op.getBytes());
    returnOnFailure(b.callLibrary(
        "fuseReserve", {call, getHeap(), b.constant(op.getBlock()), bytes,
                        words, b.constant(op.getHeld().size()), words}));
    op.replaceAllUsesWith(
        b.toMemRef(op.getType(), b.load(b.pointer, words, 0), bytes));
  }

  void lower(fgraph::EntropyOp op) {
    returnOnFailure(b.callLibrary("fuseDrawEntropy", {call, words}));
    op.replaceAllUsesWith(b.load(b.word, words, 0));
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
    SmallVector<Value> operands{call,
                                getRecord(op),
                                task,
                                words,
                                b.toWord(op.getTasks()),
                                b.toWord(op.getScratchBytes()),
                                b.toWord(op.getFlops()),
                                b.toWord(op.getBytes())};
    if (!op.getOwnScratch())
      return returnOnFailure(
          LLVM::CallOp::create(b, launcher, operands).getResult());
    operands.insert(operands.begin() + 1, getHeap());
    returnOnFailure(b.callLibrary("fuseLaunchWithHeap", operands));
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
      operands.push_back(getRecord(op));
    returnOnFailure(b.callLibrary(runs ? op.getRun() : op.getPlan(), operands));
  }

  /// The position of the kernel that `op` runs, in a profile.
  Value getRecord(Operation *op) {
    if (auto given = op->getAttrOfType<IntegerAttr>(fexec::kRecordAttr))
      nextRecord = given.getInt();
    return b.constant(nextRecord++);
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
  Value call, words, heap;
  bool isLate = false;
  DenseMap<Value, int64_t> inputPositions;
  /// Where the scratch of libraries starts.
  Value workspaceEnd;
  /// Where the dimensions of each output start among those of all.
  SmallVector<int64_t> firstDims;
  int64_t nextRecord = 0;
};
} // namespace

void fuse::lowerEntry(AbiBuilder &b, func::FuncOp function, bool runs,
                      const Tasks &tasks, LLVM::LLVMFuncOp launcher) {
  EntryLowering(b, function, runs, tasks, launcher).lower();
}
