// Lowers each of a kernel's strategies to a function of its own, and joins
// those in one that branches on a size.

#include "Lowering.h"
#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/IRMapping.h"

using namespace mlir;
using namespace mlir::fuse;
using namespace mlir::ftensor;

/// Each call has views and constants of its own.
static bool isSameInput(Value a, Value b) {
  if (a.getType() != b.getType())
    return false;
  if (isa<IndexType>(a.getType()))
    return isEqualConstantIntOrValue(a, b);
  return stripViews(a) == stripViews(b) &&
         getKnownExtents(a) == getKnownExtents(b);
}

static bool isDestination(func::FuncOp function, unsigned position) {
  return isa<TensorType>(function.getArgument(position).getType()) &&
         !function.getArgAttr(
             position, bufferization::BufferizationDialect::kWritableAttrName);
}

namespace {
/// A function that takes what any of the variants takes.
class JoinedFunction {
public:
  /// It has the name, the arguments and the estimate of work of `call`.
  JoinedFunction(func::CallOp call, KernelLibrary &library)
      : library(library), operands(call.getOperands()),
        function(library.lookup(call).cloneWithoutRegions()),
        builder(call.getLoc(), call.getContext()) {
    builder.setInsertionPointToEnd(function.addEntryBlock());
  }

  /// Runs the first of `calls` whose bound is at least `size`, or the last.
  func::CallOp finish(ArrayRef<func::CallOp> calls, const Extent &size,
                      ArrayRef<int64_t> bounds, StringRef name,
                      OpBuilder &caller) {
    // A launch can choose by an argument, but not by arithmetic on several.
    Value extent =
        cast<Value>(size.materialize(caller, caller.getUnknownLoc()));
    func::ReturnOp::create(builder,
                           emitChoice(calls, getInput(extent), bounds));
    function.setName(name);
    return func::CallOp::create(caller, builder.getLoc(),
                                library.intern(function), operands);
  }

private:
  Value getInput(Value operand, DictionaryAttr attributes = {}) {
    for (auto [position, known] : llvm::enumerate(operands))
      if (!isDestination(function, position) && isSameInput(known, operand))
        return function.getArgument(position);
    (void)function.insertArgument(operands.size(), operand.getType(),
                                  attributes, builder.getLoc());
    operands.push_back(operand);
    return function.getArguments().back();
  }

  SmallVector<Value> inlineBody(func::CallOp call) {
    func::FuncOp callee = library.lookup(call);
    IRMapping mapping;
    unsigned destination = 0;
    for (auto [position, operand] : llvm::enumerate(call.getOperands())) {
      Value argument = callee.getArgument(position);
      if (!isDestination(callee, position)) {
        mapping.map(argument,
                    getInput(operand, callee.getArgAttrDict(position)));
        continue;
      }
      while (!isDestination(function, destination))
        ++destination;
      mapping.map(argument, function.getArgument(destination++));
    }
    for (Operation &op : callee.front().without_terminator())
      builder.clone(op, mapping);
    return llvm::map_to_vector(
        callee.front().back().getOperands(),
        [&](Value result) { return mapping.lookup(result); });
  }

  SmallVector<Value> emitChoice(ArrayRef<func::CallOp> calls, Value size,
                                ArrayRef<int64_t> bounds) {
    if (bounds.empty())
      return inlineBody(calls.front());
    Value fits = arith::CmpIOp::create(
        builder, arith::CmpIPredicate::sle, size,
        arith::ConstantIndexOp::create(builder, bounds.front()));
    auto choice = scf::IfOp::create(builder, function.getResultTypes(), fits,
                                    /*withElseRegion=*/true);
    OpBuilder::InsertionGuard guard(builder);
    builder.setInsertionPointToEnd(choice.thenBlock());
    scf::YieldOp::create(builder, inlineBody(calls.front()));
    builder.setInsertionPointToEnd(choice.elseBlock());
    scf::YieldOp::create(
        builder, emitChoice(calls.drop_front(), size, bounds.drop_front()));
    return choice.getResults();
  }

  KernelLibrary &library;
  SmallVector<Value> operands;
  func::FuncOp function;
  ImplicitLocOpBuilder builder;
};
} // namespace

func::CallOp fuse::lowerWithStrategy(Operation *op, Lowering &lowering) {
  auto kernel = dyn_cast<KernelOp>(op);
  auto calls = llvm::map_to_vector(
      getVariants(getStrategy(op)), [&](StrategyAttrInterface strategy) {
        return kernel ? lowerKernel(kernel, strategy, lowering)
                      : lowerStandaloneOp(op, strategy, lowering);
      });
  auto variants = dyn_cast<VariantsAttr>(getStrategy(op));
  if (llvm::is_contained(calls, func::CallOp()))
    return nullptr;
  if (!variants)
    return calls.front();
  func::CallOp joined =
      JoinedFunction(calls.back(), lowering.library)
          .finish(calls, Kernel(kernel).loops[variants.getLoop()].extent,
                  variants.getUpTo(), getKernelKind(op), lowering.caller);
  for (func::CallOp call : calls)
    call.erase();
  return joined;
}
