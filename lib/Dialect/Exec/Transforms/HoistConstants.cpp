// Splits each entry into what runs once, on its constants, and what runs per
// call.

#include "Fuse/Dialect/Exec/IR/ExecOps.h"
#include "Fuse/Dialect/Exec/Transforms/Passes.h"
#include "Fuse/Dialect/Fuse/IR/FuseDialect.h"
#include "Fuse/Dialect/Fuse/IR/Manifest.h"
#include "Fuse/Dialect/Tensor/IR/Kernel.h"
#include "Fuse/Runtime/Runtime.h"
#include "Fuse/Support/ControlFlow.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/Transforms/GreedyPatternRewriteDriver.h"
#include "llvm/ADT/MapVector.h"

#include <map>

namespace mlir::fexec {
#define GEN_PASS_DEF_HOISTCONSTANTS
#include "Fuse/Dialect/Exec/Transforms/Passes.h.inc"
} // namespace mlir::fexec

using namespace mlir;
using namespace mlir::fexec;
using namespace mlir::fuse;
using ftensor::kConstantAttr;

static bool canBeWeight(Type type) {
  auto tensor = dyn_cast<RankedTensorType>(type);
  return tensor && tensor.hasStaticShape() &&
         tensor.getElementType().isIntOrFloat();
}

static RankedTensorType getStoredType(Value tensor) {
  auto type = cast<RankedTensorType>(tensor.getType());
  return type.clone(ftensor::getStorageType(type.getElementType()));
}

/// 0 for null, and for all that is no tensor of numbers with a static shape.
static int64_t countStoredBytes(Value value) {
  if (!value || !canBeWeight(value.getType()))
    return 0;
  RankedTensorType type = getStoredType(value);
  return type.getNumElements() *
         ftensor::getStorageBytes(type.getElementType());
}

namespace {
/// Builds the function that computes an entry's prepared weights.
class Preparation {
public:
  Preparation(func::FuncOp entry, WeightsInfo &weights)
      : function(func::FuncOp::create(
            entry.getLoc(), (entry.getName() + "_prepare").str(),
            FunctionType::get(entry.getContext(), {}, {}))),
        builder(OpBuilder::atBlockEnd(function->addEntryBlock())),
        weights(weights) {}

  void addResult(Value value, int64_t offset) {
    bySource[findLargestSource(value)].push_back({value, offset});
  }

  LogicalResult finish(func::FuncOp entry) {
    SmallVector<Value> results = cloneResults();
    if (results.empty())
      return success();
    func::ReturnOp::create(builder, entry.getLoc(), results);
    function->setType(builder.getFunctionType(
        function->front().getArgumentTypes(), ValueRange(results).getTypes()));
    if (SymbolTable::lookupSymbolIn(entry->getParentOp(), function->getName()))
      return entry.emitError("the name @")
             << function->getName() << " is needed for this function's weights";
    markAsEntry(*function);
    (void)applyPatternsGreedily(*function, {});
    builder.setInsertionPointAfter(entry);
    builder.insert(function.release());
    return success();
  }

private:
  /// The largest constant that `value` is computed from, or null.
  Value findLargestSource(Value value) {
    if (value.getDefiningOp<fgraph::ConstantOp>())
      return value;
    if (auto known = largestSources.find(value); known != largestSources.end())
      return known->second;
    Value largest;
    for (Value operand : value.getDefiningOp()->getOperands())
      if (Value source = findLargestSource(operand);
          countStoredBytes(source) > countStoredBytes(largest))
        largest = source;
    return largestSources[value] = largest;
  }

  /// A source takes memory from its first reader to its last, and the weights
  /// take more as they are written. So the results of one source go together,
  /// and those of the largest first.
  SmallVector<Value> cloneResults() {
    std::multimap<int64_t, Value, std::greater<>> bySize;
    for (Value source : bySource.keys())
      bySize.emplace(countStoredBytes(source), source);
    SmallVector<Value> results;
    for (Value source : llvm::make_second_range(bySize))
      for (auto [value, offset] : bySource[source]) {
        results.push_back(clone(value));
        weights.preparedOffsets.push_back(offset);
      }
    return results;
  }

  Value clone(Value value) {
    if (Value known = mapping.lookupOrNull(value))
      return known;
    Operation *op = value.getDefiningOp();
    if (auto constant = dyn_cast<fgraph::ConstantOp>(op);
        constant && isa<RankedTensorType>(value.getType())) {
      weights.sources.push_back(constant.getValue());
      mapping.map(value, function->front().addArgument(getStoredType(value),
                                                       op->getLoc()));
    } else {
      for (Value operand : op->getOperands())
        clone(operand);
      builder.clone(*op, mapping)->removeAttr(kConstantAttr);
    }
    return mapping.lookup(value);
  }

  OwningOpRef<func::FuncOp> function;
  OpBuilder builder;
  WeightsInfo &weights;
  IRMapping mapping;
  DenseMap<Value, Value> largestSources;
  /// The values to prepare, with their offsets in the weights.
  llvm::MapVector<Value, SmallVector<std::pair<Value, int64_t>>> bySource;
};
} // namespace

static bool isCall(Operation *op) {
  return isa<func::CallOp>(op) || isLibraryCall(op);
}

/// Whether `op` can run before any call, given the ops before it that can.
static bool isKnownEarly(Operation *op, const DenseSet<Operation *> &known) {
  return op->getNumRegions() == 0 &&
         (isa<func::CallOp>(op) ? op->hasAttr(kConstantAttr)
                                : isMemoryEffectFree(op)) &&
         !isa<WeightOp>(op) &&
         llvm::all_of(op->getOperands(), [&](Value value) {
           return known.contains(value.getDefiningOp());
         });
}

/// Whether `op` can take its tensors from the weights.
static bool readsWeights(Operation *op) {
  return isCall(op) || passesValuesOn(op) || isa<tensor::ExtractOp, SaveOp>(op);
}

/// Whether only those read the results of `op`, directly or through views.
static bool isOnlyReadAsWeight(Operation *op) {
  return llvm::all_of(op->getUsers(), [&](Operation *user) {
    return readsWeights(user) ||
           (isa<ftensor::ViewOp>(user) && isOnlyReadAsWeight(user));
  });
}

/// Fails unless each op that is marked as constant can be hoisted.
static LogicalResult checkMarks(func::FuncOp entry) {
  if (!entry.getBody().hasOneBlock())
    return entry.emitError("an entry must have one block");
  DenseSet<Operation *> known;
  SmallVector<Operation *> ops = getProgramOps(entry.getBody());
  for (Operation &op : llvm::make_pointee_range(ops)) {
    if (isKnownEarly(&op, known))
      known.insert(&op);
    if (!op.hasAttr(kConstantAttr))
      continue;
    if (!isa<func::CallOp>(op) || !known.contains(&op))
      return op.emitError("is marked '")
             << kConstantAttr << "', but is no call on constants alone";
    if (!isOnlyReadAsWeight(&op))
      return op.emitError(
          "only calls, control flow and tensor.extract may read "
          "a prepared weight");
  }
  return success();
}

static LogicalResult hoist(func::FuncOp entry, WeightsInfo &weights) {
  if (failed(checkMarks(entry)))
    return failure();
  SetVector<Value> needed;
  SmallVector<func::CallOp> constantCalls;
  for (Operation *op : getProgramOps(entry.getBody())) {
    if (!readsWeights(op))
      continue;
    if (op->hasAttr(kConstantAttr)) {
      constantCalls.push_back(cast<func::CallOp>(op));
      continue;
    }
    for (Value operand : op->getOperands())
      if (isa<ShapedType>(operand.getType()) && ftensor::isConstant(operand))
        needed.insert(ftensor::stripViews(operand));
  }

  Preparation preparation(entry, weights);
  SmallVector<int64_t> offsets;
  for (Value value : needed) {
    if (!canBeWeight(value.getType()))
      return emitError(value.getLoc(), "a weight must be a tensor of numbers "
                                       "with a static shape, not ")
             << value.getType();
    offsets.push_back(weights.bytes);
    if (auto constant = value.getDefiningOp<fgraph::ConstantOp>())
      weights.copies.push_back({weights.bytes, constant.getValue()});
    else
      preparation.addResult(value, weights.bytes);
    weights.bytes += llvm::alignTo(countStoredBytes(value), FUSE_ALIGNMENT);
  }
  if (failed(preparation.finish(entry)))
    return failure();

  auto builder = OpBuilder::atBlockBegin(&entry.front());
  for (auto [value, offset] : llvm::zip(needed, offsets))
    Value(value).replaceAllUsesWith(WeightOp::create(
        builder, builder.getUnknownLoc(), getStoredType(value), offset));
  for (func::CallOp call : llvm::reverse(constantCalls)) {
    IRRewriter rewriter(call);
    ftensor::eraseWithViews(rewriter, call);
  }
  (void)applyPatternsGreedily(entry, {});
  return success();
}

namespace {
struct HoistConstants : fexec::impl::HoistConstantsBase<HoistConstants> {
  void runOnOperation() override {
    ModuleOp module = getOperation();
    FailureOr<std::vector<EntryInfo>> entries = readEntries(module);
    if (failed(entries))
      return signalPassFailure();
    for (EntryInfo &info : *entries) {
      auto entry = module.lookupSymbol<func::FuncOp>(info.name);
      if (!entry || !isEntry(entry)) {
        module.emitError("the manifest names @")
            << info.name << ", which is no entry";
        return signalPassFailure();
      }
      if (failed(hoist(entry, info.weights)))
        return signalPassFailure();
    }
    if (failed(writeEntries(module, *entries)))
      signalPassFailure();
  }
};
} // namespace
