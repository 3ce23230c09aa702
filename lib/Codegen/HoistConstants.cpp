// Splits each entry into what runs once, on its constants, and what runs per
// call.

#include "Fuse/Codegen/Kernels.h"
#include "Fuse/Codegen/Passes.h"
#include "Fuse/Dialect/Tensor/IR/Kernel.h"
#include "Fuse/Partition/Attributes.h"
#include "Fuse/Runtime/Runtime.h"
#include "Fuse/Support/Manifest.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/Transforms/GreedyPatternRewriteDriver.h"

namespace mlir::fuse {
#define GEN_PASS_DEF_HOISTCONSTANTS
#include "Fuse/Codegen/Passes.h.inc"
} // namespace mlir::fuse

using namespace mlir;
using namespace mlir::fuse;
using ftensor::kConstantAttr;

static RankedTensorType getStoredType(Value tensor) {
  auto type = cast<RankedTensorType>(tensor.getType());
  return type.clone(ftensor::getStorageType(type.getElementType()));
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
    results.push_back(clone(value));
    weights.preparedOffsets.push_back(offset);
  }

  LogicalResult finish(func::FuncOp entry) {
    if (results.empty())
      return success();
    func::ReturnOp::create(builder, entry.getLoc(), results);
    function->setType(builder.getFunctionType(
        function->front().getArgumentTypes(), ValueRange(results).getTypes()));
    if (SymbolTable::lookupSymbolIn(entry->getParentOp(), function->getName()))
      return entry.emitError("the name @")
             << function->getName() << " is needed for this function's weights";
    (void)applyPatternsGreedily(*function, {});
    builder.setInsertionPointAfter(entry);
    builder.insert(function.release());
    return success();
  }

private:
  Value clone(Value value) {
    if (Value known = mapping.lookupOrNull(value))
      return known;
    Operation *op = value.getDefiningOp();
    if (auto constant = dyn_cast<fgraph::ConstantOp>(op)) {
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
  SmallVector<Value> results;
};
} // namespace

static LogicalResult hoist(func::FuncOp entry, WeightsInfo &weights) {
  SetVector<Value> needed;
  SmallVector<func::CallOp> constantCalls;
  for (Operation &call : entry.front()) {
    if (!isa<func::CallOp>(call) && !isLibraryCall(&call))
      continue;
    if (call.hasAttr(kConstantAttr)) {
      constantCalls.push_back(cast<func::CallOp>(call));
      continue;
    }
    for (Value operand : call.getOperands())
      if (isa<ShapedType>(operand.getType()) && ftensor::isConstant(operand))
        needed.insert(ftensor::stripViews(operand));
  }

  Preparation preparation(entry, weights);
  SmallVector<int64_t> offsets;
  for (Value value : needed) {
    offsets.push_back(weights.bytes);
    if (auto constant = value.getDefiningOp<fgraph::ConstantOp>())
      weights.copies.push_back({weights.bytes, constant.getValue()});
    else
      preparation.addResult(value, weights.bytes);
    RankedTensorType type = getStoredType(value);
    weights.bytes += llvm::alignTo(
        type.getNumElements() * ftensor::getStorageBytes(type.getElementType()),
        FUSE_ALIGNMENT);
  }
  if (failed(preparation.finish(entry)))
    return failure();

  auto builder = OpBuilder::atBlockBegin(&entry.front());
  for (auto [value, offset] : llvm::zip(needed, offsets))
    Value(value).replaceAllUsesWith(ftensor::WeightOp::create(
        builder, builder.getUnknownLoc(), getStoredType(value), offset));
  for (func::CallOp call : llvm::reverse(constantCalls)) {
    IRRewriter rewriter(call);
    ftensor::eraseWithViews(rewriter, call);
  }
  (void)applyPatternsGreedily(entry, {});
  return success();
}

namespace {
struct HoistConstants : fuse::impl::HoistConstantsBase<HoistConstants> {
  void runOnOperation() override {
    ModuleOp module = getOperation();
    FailureOr<std::vector<EntryInfo>> entries = readEntries(module);
    if (failed(entries))
      return signalPassFailure();
    for (EntryInfo &info : *entries) {
      auto entry = module.lookupSymbol<func::FuncOp>(info.name);
      if (!entry) {
        module.emitError("the manifest names @")
            << info.name << ", which is missing";
        return signalPassFailure();
      }
      if (failed(hoist(entry, info.weights)))
        return signalPassFailure();
    }
    writeEntries(module, *entries);
  }
};
} // namespace
