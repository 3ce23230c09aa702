// Finds the runs of graph ops in a module, and replaces each with a call.

#include "Fuse/Dialect/Fuse/IR/Attributes.h"
#include "Fuse/Dialect/Graph/IR/GraphOps.h"
#include "Fuse/MemRefABI/Passes.h"
#include "GraphFunction.h"
#include "HostOps.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

namespace mlir::fuse {
#define GEN_PASS_DEF_OUTLINEGRAPHS
#define GEN_PASS_DEF_RUNONOUTLINED
#include "Fuse/MemRefABI/Passes.h.inc"
} // namespace mlir::fuse

using namespace mlir;
using namespace mlir::fuse;

static bool isReadByHost(Operation *op) {
  return !llvm::all_of(op->getUsers(), isGraphOp);
}

/// Whether `flag` is only asserted, alone or as one of several alternatives.
static bool isOnlyAsserted(Value flag) {
  return llvm::all_of(flag.getUsers(), [](Operation *user) {
    return isa<cf::AssertOp>(user) ||
           (isa<arith::OrIOp>(user) &&
            llvm::all_of(user->getUsers(), llvm::IsaPred<cf::AssertOp>));
  });
}

/// Gives the host the constants that it reads in a form that it can lower.
static void shareConstants(func::FuncOp function) {
  function.walk([](fgraph::ConstantOp constant) {
    TypedAttr value = constant.getValue();
    if (isReadByHost(constant) &&
        arith::ConstantOp::isBuildableWith(value, constant.getType()))
      IRRewriter(constant).replaceOpWithNewOp<arith::ConstantOp>(constant,
                                                                 value);
  });
}

namespace {
/// Ops of one block that one call will replace. That call stands where the run
/// ends, so the host's ops in between need none of them.
struct Run {
  bool defines(Value value) const {
    return ops.contains(value.getDefiningOp());
  }

  /// In order: graph ops, assertions, and scalar arithmetic that follows them.
  SetVector<Operation *> ops;
  bool hasAssertions = false;
};

class Outliner {
public:
  Outliner(func::FuncOp host, SymbolTable &symbols, ModuleOp graphs)
      : host(host), symbols(symbols), graphs(graphs) {}

  LogicalResult run() {
    shareConstants(host);
    if (failed(outlineRuns(host)))
      return failure();
    eraseDeadOps(host, [&](Operation *op) { facts.erase(op); });
    // Inner blocks come first, so their graphs still get copies of the rest.
    WalkResult shared = host.walk(
        [&](Block *block) -> WalkResult { return outlineShared(*block); });
    eraseDeadOps(host);
    return failure(shared.wasInterrupted());
  }

private:
  /// What a graph gets its own copy of, wherever the host has it.
  enum class Copied : uint8_t { No, FromConstants, FromSizes };
  struct Facts {
    size_t position = 0;
    Copied copied = Copied::No;
  };

  Copied getCopied(Value value) const {
    return facts.lookup(value.getDefiningOp()).copied;
  }

  Copied classify(Operation *op) const {
    auto allOperands = [&](auto test) {
      return llvm::all_of(op->getOperands(),
                          [&](Value value) { return test(getCopied(value)); });
    };
    bool isArithmetic = isScalarArithmetic(op);
    bool isTensorConstant =
        isa<arith::ConstantOp>(op) && isGraphTensor(op->getResult(0).getType());
    bool isGraphValue = isGraphOp(op) && op->getNumResults() > 0;
    if ((isArithmetic || isTensorConstant || isGraphValue) &&
        allOperands(
            [](Copied copied) { return copied == Copied::FromConstants; }))
      return Copied::FromConstants;
    // A product must see the zeros that it starts from, whatever their shape.
    auto fill = dyn_cast<fgraph::BroadcastOp>(op);
    bool isFill = fill && getCopied(fill.getInput()) == Copied::FromConstants;
    if (isDimension(op) ||
        ((isArithmetic || isFill) &&
         allOperands([](Copied copied) { return copied != Copied::No; })))
      return Copied::FromSizes;
    return Copied::No;
  }

  bool belongsTo(const Run &run, Operation *op) const {
    auto isFromRun = [&](Value value) { return run.defines(value); };
    bool readsRun = llvm::any_of(op->getOperands(), isFromRun);
    Copied copied = facts.at(op).copied;
    // A division may rely on an assertion of the run.
    if (copied == Copied::FromSizes)
      return readsRun || (run.hasAssertions && !isPure(op));
    if (copied == Copied::FromConstants)
      return false;
    if (auto assertion = dyn_cast<cf::AssertOp>(op))
      return readsRun || getCopied(assertion.getArg()) == Copied::FromSizes;
    // This is what raising makes of an assertion in a linalg body.
    if (auto flag = dyn_cast<tensor::ExtractOp>(op))
      return flag.getIndices().empty() && isOnlyAsserted(flag) &&
             (readsRun || getCopied(flag.getTensor()) != Copied::No);
    if (!isScalarArithmetic(op))
      return isGraphOp(op);
    return readsRun && llvm::all_of(op->getOperands(), [&](Value value) {
             return isFromRun(value) || value.getType().isIndex() ||
                    getCopied(value) != Copied::No;
           });
  }

  /// Whether the call for `run` may come after `op`.
  bool canOvertake(const Run &run, Operation *op) const {
    if (facts.at(op).copied != Copied::No)
      return true;
    if (isa<cf::AssertOp>(op))
      return true;
    if (op->hasTrait<OpTrait::IsTerminator>() || !isPure(op))
      return false;
    // An assertion may be what keeps a read within bounds.
    if (run.hasAssertions && !isScalarArithmetic(op) &&
        !isa<tensor::EmptyOp, tensor::FromElementsOp>(op))
      return false;
    WalkResult search = op->walk([&](Operation *nested) {
      return llvm::any_of(nested->getOperands(),
                          [&](Value value) { return run.defines(value); })
                 ? WalkResult::interrupt()
                 : WalkResult::advance();
    });
    return !search.wasInterrupted();
  }

  LogicalResult outlineRuns(Operation *parent) {
    for (Region &region : parent->getRegions())
      for (Block &block : region)
        if (failed(outlineRuns(block)))
          return failure();
    return success();
  }

  LogicalResult outlineRuns(Block &block) {
    Run run;
    for (Operation *op : llvm::to_vector(llvm::make_pointer_range(block))) {
      Copied copied = classify(op);
      facts[op] = {numVisited++, copied};
      if (belongsTo(run, op)) {
        run.ops.insert(op);
        run.hasAssertions |= isa<cf::AssertOp>(op);
        continue;
      }
      if (!canOvertake(run, op) &&
          failed(outline(std::exchange(run, {}), OpBuilder(op))))
        return failure();
      if (!op->hasTrait<OpTrait::IsIsolatedFromAbove>() &&
          failed(outlineRuns(op)))
        return failure();
    }
    return outline(run, OpBuilder::atBlockEnd(&block));
  }

  /// Outlines the copied graph ops whose results the host reads too.
  LogicalResult outlineShared(Block &block) {
    // Those on constants alone can all run where the first does.
    SmallVector<Run, 1> runs(1);
    for (Operation &op : block) {
      Copied copied = facts.lookup(&op).copied;
      if (copied != Copied::No && isGraphOp(&op) && isReadByHost(&op))
        (copied == Copied::FromConstants ? runs.front() : runs.emplace_back())
            .ops.insert(&op);
    }
    for (const Run &run : llvm::reverse(runs))
      if (!run.ops.empty() && failed(outline(run, OpBuilder(run.ops.front()))))
        return failure();
    return success();
  }

  /// The ops of the graph for `run`, in order.
  SmallVector<Operation *> gather(const Run &run) const {
    SetVector<Operation *> ops;
    ops.insert_range(llvm::make_filter_range(run.ops, movesToGraph));
    for (size_t next = 0; next < ops.size(); ++next)
      for (Value operand : ops[next]->getOperands())
        if (run.defines(operand) || getCopied(operand) != Copied::No)
          ops.insert(operand.getDefiningOp());
    SmallVector<Operation *> sorted = ops.takeVector();
    llvm::sort(sorted, [&](Operation *a, Operation *b) {
      return facts.at(a).position < facts.at(b).position;
    });
    return sorted;
  }

  static bool movesToGraph(Operation *op) {
    return isGraphOp(op) || isa<cf::AssertOp>(op);
  }

  func::FuncOp declare(const Twine &name, Location loc) {
    auto declaration = func::FuncOp::create(
        loc, name.str(), FunctionType::get(loc.getContext(), {}, {}));
    declaration.setPrivate();
    symbols.insert(declaration, host->getIterator());
    return declaration;
  }

  LogicalResult outline(const Run &run, OpBuilder caller) {
    const auto *first = llvm::find_if(run.ops, isGraphOp);
    if (first == run.ops.end())
      return success();
    Location loc = (*first)->getLoc();

    // The host computes again, after the call, the scalars that it needs.
    SetVector<Operation *> replaced;
    SmallVector<Operation *> kept;
    SmallVector<Value> results;
    for (Operation *op : llvm::reverse(run.ops)) {
      auto isNeeded = [&](Value value) {
        return !llvm::all_of(value.getUsers(), [&](Operation *user) {
          return replaced.contains(user);
        });
      };
      auto needed = llvm::filter_to_vector(op->getResults(), isNeeded);
      if (!needed.empty() && !movesToGraph(op)) {
        kept.push_back(op);
        continue;
      }
      if (!llvm::all_of(needed, [](Value value) {
            return isGraphTensor(value.getType());
          }))
        return op->emitOpError("has a result that no graph can return to its "
                               "host: make that a tensor of numbers");
      llvm::append_range(results, llvm::reverse(needed));
      replaced.insert(op);
    }
    std::reverse(results.begin(), results.end());

    func::FuncOp declaration =
        declare(host.getName() + "_graph_" + Twine(numGraphs++), loc);
    auto function = func::FuncOp::create(loc, declaration.getName(),
                                         declaration.getFunctionType());
    function.addEntryBlock();
    graphs.push_back(function);
    SmallVector<Value> operands =
        buildGraphFunction(function, gather(run), results, caller);
    declaration.setType(caller.getFunctionType(ValueRange(operands).getTypes(),
                                               function.getResultTypes()));

    auto call = func::CallOp::create(caller, loc, declaration, operands);
    for (Operation *op : kept)
      op->moveAfter(call);
    for (auto [old, result] : llvm::zip_equal(results, call.getResults()))
      old.replaceAllUsesWith(result);
    for (Operation *op : replaced) {
      facts.erase(op);
      op->erase();
    }
    return success();
  }

  func::FuncOp host;
  SymbolTable &symbols;
  ModuleOp graphs;
  DenseMap<Operation *, Facts> facts;
  size_t numVisited = 0, numGraphs = 0;
};

struct OutlineGraphs : fuse::impl::OutlineGraphsBase<OutlineGraphs> {
  void runOnOperation() override {
    ModuleOp module = getOperation();
    SymbolTable symbols(module);
    if (Operation *other = symbols.lookup(kGraphsModuleName)) {
      emitError(other->getLoc(), "abi=memref needs the name @")
          << kGraphsModuleName;
      return signalPassFailure();
    }
    auto graphs = ModuleOp::create(module.getLoc(), kGraphsModuleName);
    symbols.insert(graphs);
    // The program's later tools may not know this attribute's dialect.
    if (Attribute target = module->removeAttr(kTargetAttr))
      graphs->setAttr(kTargetAttr, target);

    for (func::FuncOp host : llvm::to_vector(module.getOps<func::FuncOp>()))
      if (holdsGraphOps(host) && failed(Outliner(host, symbols, graphs).run()))
        return signalPassFailure();
  }

  static bool holdsGraphOps(func::FuncOp function) {
    WalkResult search = function.walk([](Operation *op) {
      return isGraphOp(op) ? WalkResult::interrupt() : WalkResult::advance();
    });
    return search.wasInterrupted();
  }
};

struct RunOnOutlined : fuse::impl::RunOnOutlinedBase<RunOnOutlined> {
  using Base::Base;

  void getDependentDialects(DialectRegistry &registry) const override {
    for (const OpPassManager &pipeline : passes)
      pipeline.getDependentDialects(registry);
  }

  void runOnOperation() override {
    auto graphs = getOperation().lookupSymbol<ModuleOp>(kGraphsModuleName);
    if (!graphs)
      return markAllAnalysesPreserved();
    for (OpPassManager &pipeline : passes)
      if (failed(runPipeline(pipeline, graphs)))
        return signalPassFailure();
  }
};
} // namespace
