// Merges the kernels of each backend into regions, and makes each a function.

#include "Fuse/Dialect/Tensor/IR/Kernel.h"
#include "Fuse/Partition/Backend.h"
#include "Fuse/Partition/Passes.h"
#include "Fuse/Support/ControlFlow.h"
#include "mlir/Analysis/TopologicalSortUtils.h"
#include "mlir/IR/IRMapping.h"
#include "llvm/ADT/EquivalenceClasses.h"
#include "llvm/ADT/MapVector.h"

namespace mlir::fuse {
#define GEN_PASS_DEF_OUTLINEREGIONS
#include "Fuse/Partition/Passes.h.inc"
} // namespace mlir::fuse

using namespace mlir;
using namespace mlir::fuse;
using namespace mlir::ftensor;

/// Whether `op` only says how its operand is addressed.
static bool isAddressing(Operation *op) {
  return isa_and_present<ViewOp, WindowsOp>(op);
}

static Operation *getProducer(Value tensor) {
  Operation *op = tensor.getDefiningOp();
  return isAddressing(op) ? getProducer(op->getOperand(0)) : op;
}

namespace {
class Regions {
public:
  explicit Regions(Block &block) : block(block) {
    size_t stretch = 0;
    for (Operation &op : block) {
      stretch += isControlFlow(&op) || isa<tensor::ExtractOp>(op);
      if (auto kernel = dyn_cast<KernelOp>(op);
          kernel && kernel->hasAttr(kBackendAttr)) {
        kernels.push_back(kernel);
        classes.insert(kernel);
        stretches[kernel] = stretch;
      }
    }
    // A merge may take in the very kernel that kept two others apart.
    for (bool merged = true; merged;) {
      merged = false;
      for (KernelOp kernel : kernels)
        for (Value operand : kernel.getTensors())
          merged |= merge(getProducer(operand), kernel);
    }
  }

  /// Each in the order of the block.
  SmallVector<SmallVector<KernelOp>> list() const {
    llvm::MapVector<Operation *, SmallVector<KernelOp>> regions;
    for (KernelOp kernel : kernels)
      regions[classes.getLeaderValue(kernel)].push_back(kernel);
    return llvm::to_vector(llvm::make_second_range(regions));
  }

private:
  bool merge(Operation *producer, Operation *consumer) {
    if (!producer || !classes.contains(producer) ||
        producer->getAttr(kBackendAttr) != consumer->getAttr(kBackendAttr) ||
        stretches.lookup(producer) != stretches.lookup(consumer) ||
        classes.isEquivalent(producer, consumer) ||
        hasDetour(producer, consumer))
      return false;
    classes.unionSets(producer, consumer);
    return true;
  }

  /// The ops that read `op`, directly or through views and windows.
  void addReaders(Operation *op, SetVector<Operation *> &readers) const {
    for (Operation *user : op->getUsers())
      if (isAddressing(user))
        addReaders(user, readers);
      else if (Operation *reader = block.findAncestorOpInBlock(*user))
        readers.insert(reader);
  }

  /// Whether a path leads from one region to the other through a third party.
  /// A region runs as a whole, so a path may leave it by any of its kernels.
  bool hasDetour(Operation *from, Operation *to) const {
    SetVector<Operation *> reached;
    for (Operation *member : classes.members(from))
      addReaders(member, reached);
    reached.remove_if([&](Operation *op) {
      return classes.isEquivalent(op, from) || classes.isEquivalent(op, to);
    });
    for (size_t next = 0; next < reached.size(); ++next) {
      Operation *op = reached[next];
      if (classes.isEquivalent(op, to))
        return true;
      if (classes.contains(op))
        reached.insert_range(classes.members(op));
      addReaders(op, reached);
    }
    return false;
  }

  Block &block;
  SmallVector<KernelOp> kernels;
  llvm::EquivalenceClasses<Operation *> classes;
  /// How many reads of data and ops of control flow precede each kernel. Checks
  /// follow those, and no region may move a kernel past its checks.
  DenseMap<Operation *, size_t> stretches;
};

/// Moves one region's kernels to a function, and calls that in their place.
class Outliner {
public:
  Outliner(ArrayRef<KernelOp> kernels, SymbolTable &symbols)
      : kernels(kernels), builder(kernels.front()->getContext()) {
    auto backend = kernels.front()->getAttrOfType<StringAttr>(kBackendAttr);
    function =
        func::FuncOp::create(builder.getUnknownLoc(), backend.str() + "_region",
                             builder.getFunctionType({}, {}));
    function.setPrivate();
    function->setAttr(kBackendAttr, backend);
    symbols.insert(function);
    builder.setInsertionPointToEnd(function.addEntryBlock());
  }

  void run() {
    SmallVector<Value> outputs, returned;
    for (KernelOp kernel : kernels) {
      for (Value operand : kernel->getOperands())
        import(operand);
      builder.clone(*kernel, mapping)->removeAttr(kBackendAttr);
      for (Value result : kernel.getResults()) {
        if (isReadOutside(result)) {
          outputs.push_back(result);
          returned.push_back(mapping.lookup(result));
        }
      }
    }
    func::ReturnOp::create(builder, function.getLoc(), returned);
    function.setType(builder.getFunctionType(function.getArgumentTypes(),
                                             ValueRange(returned).getTypes()));

    IRRewriter rewriter(kernels.back());
    auto call =
        func::CallOp::create(rewriter, function.getLoc(), function, inputs);
    for (auto [output, result] : llvm::zip(outputs, call.getResults()))
      replaceWithView(rewriter, output, result);
    for (KernelOp kernel : llvm::reverse(kernels))
      eraseWithViews(rewriter, kernel);
  }

private:
  bool isReadOutside(Value value) {
    return llvm::any_of(value.getUsers(), [&](Operation *user) {
      return isAddressing(user) ? isReadOutside(user->getResult(0))
                                : !llvm::is_contained(kernels, user);
    });
  }

  /// Makes `value` available in the function. What only spells out shapes is
  /// repeated there, so that equal sizes still look equal.
  Value import(Value value) {
    if (Value known = mapping.lookupOrNull(value))
      return known;
    Operation *op = value.getDefiningOp();
    if (isa_and_present<arith::ConstantIndexOp, arith::MulIOp, tensor::EmptyOp,
                        ViewOp, WindowsOp>(op)) {
      for (Value operand : op->getOperands())
        import(operand);
      return builder.clone(*op, mapping)->getResult(0);
    }

    unsigned position = inputs.size();
    inputs.push_back(value);
    (void)function.insertArgument(position, value.getType(), {},
                                  function.getLoc());
    Value argument = function.getArgument(position);
    if (isConstant(value))
      function.setArgAttr(position, kConstantAttr, builder.getUnitAttr());
    // An outside kernel spelled out the sizes of its result.
    if (auto kernel = dyn_cast_if_present<KernelOp>(op);
        kernel && !cast<ShapedType>(value.getType()).hasStaticShape()) {
      auto map = kernel.getMaps().getValue().take_back(
          kernel.getNumResults())[cast<OpResult>(value).getResultNumber()];
      auto sizes = applyPermutationMap<OpFoldResult>(
          cast<AffineMapAttr>(map).getValue(), kernel.getMixedSizes());
      for (OpFoldResult &size : sizes)
        if (auto dynamic = dyn_cast<Value>(size))
          size = import(dynamic);
      argument = ViewOp::create(builder, function.getLoc(), argument, sizes);
    }
    mapping.map(value, argument);
    return argument;
  }

  ArrayRef<KernelOp> kernels;
  OpBuilder builder;
  func::FuncOp function;
  IRMapping mapping;
  SmallVector<Value> inputs;
};

struct OutlineRegions : fuse::impl::OutlineRegionsBase<OutlineRegions> {
  void runOnOperation() override {
    SymbolTable symbols(getOperation());
    for (auto entry : llvm::to_vector(getOperation().getOps<func::FuncOp>())) {
      SetVector<Block *> blocks;
      for (Operation *op : getProgramOps(entry.getBody()))
        blocks.insert(op->getBlock());
      // Inner blocks come first, since dead control flow is erased.
      for (Block &block : llvm::make_pointee_range(llvm::reverse(blocks))) {
        SmallVector<SmallVector<KernelOp>> regions = Regions(block).list();
        if (regions.empty())
          continue;
        for (ArrayRef<KernelOp> kernels : regions)
          Outliner(kernels, symbols).run();
        // A call stands where its last kernel did, maybe after a reader.
        sortTopologically(&block, block.without_terminator());
        for (Operation &op : llvm::make_early_inc_range(llvm::reverse(block)))
          if (isOpTriviallyDead(&op))
            op.erase();
      }
    }
  }
};
} // namespace
