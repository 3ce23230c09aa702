// Chooses the converter of each op, and counts it as a pattern or as a check.

#include "Fuse/Frontend/Passes.h"
#include "Converters.h"
#include "Fuse/Support/LinalgLoops.h"
#include "Fuse/Support/Refusal.h"
#include "LoopNest.h"
#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/Remarks.h"
#include "mlir/Transforms/WalkPatternRewriteDriver.h"

namespace mlir::fuse {
#define GEN_PASS_DEF_EXPLAINUNCONVERTED
#define GEN_PASS_DEF_LINALGTOGRAPH
#define GEN_PASS_DEF_TOSATOGRAPH
#include "Fuse/Frontend/Passes.h.inc"
} // namespace mlir::fuse

using namespace mlir;
using namespace mlir::fuse;

static bool makesTensors(Operation *op) {
  return op->getNumResults() > 0 &&
         llvm::all_of(op->getResultTypes(), llvm::IsaPred<TensorType>);
}

static bool isTosaOp(Operation *op) {
  return op->getName().getDialectNamespace() == "tosa" && op->isRegistered() &&
         makesTensors(op);
}

static bool readsGraphValues(Operation *user) {
  return isa<func::ReturnOp>(user) ||
         isa_and_present<fgraph::GraphDialect>(user->getDialect());
}

/// Whether `op` is linalg on tensors, or one of the ops that come with it.
static bool isLinalgOp(Operation *op) {
  // Upstream's fusion leaves an op without results for what its body asserts.
  if (auto structured = dyn_cast<linalg::LinalgOp>(op);
      structured && op->getNumResults() == 0)
    return structured.hasPureTensorSemantics();
  if (isa<bufferization::AllocTensorOp>(op))
    return true;
  if (!makesTensors(op) ||
      !isa_and_present<linalg::LinalgDialect, tensor::TensorDialect,
                       arith::ArithDialect, math::MathDialect>(
          op->getDialect()))
    return false;
  // This is how a scalar enters the graph.
  if (auto wrapped = dyn_cast<tensor::FromElementsOp>(op);
      wrapped && wrapped.getType().getRank() == 0 &&
      isOpaqueScalar(wrapped.getElements().front()))
    return false;
  // A shape is read as a list of sizes.
  if (isa<tensor::FromElementsOp>(op))
    return llvm::any_of(op->getUses(), [](OpOperand &use) {
      auto reshape = dyn_cast<tensor::ReshapeOp>(use.getOwner());
      return !reshape || &use != &reshape.getShapeMutable();
    });
  // Other dialects use these too, and keep them.
  if (isa<tensor::EmptyOp>(op))
    return llvm::any_of(op->getUsers(), readsGraphValues);
  if (isa<arith::ConstantOp>(op))
    return llvm::any_of(op->getUsers(), [](Operation *user) {
      return readsGraphValues(user) || isLinalgOp(user) || isTosaOp(user) ||
             isa<tensor::ExtractOp>(user);
    });
  // The graph has only this cast to give an unranked tensor.
  return !isa<tensor::CastOp>(op) ||
         isa<RankedTensorType>(op->getResultTypes().front());
}

static SmallVector<Value> dispatch(Draft &graph, Operation *op) {
  if (isTosaOp(op))
    return {convertTosaOp(graph, op)};
  if (auto structured = dyn_cast<linalg::LinalgOp>(op))
    return convertStructuredOp(graph, structured);
  if (auto softmax = dyn_cast<linalg::SoftmaxOp>(op))
    return {graph.create<fgraph::SoftmaxOp>(graph.read(softmax.getInput()),
                                            softmax.getDimension())};
  if (auto pack = dyn_cast<linalg::PackOp>(op))
    return {convertPackOp(graph, pack)};
  if (auto unpack = dyn_cast<linalg::UnPackOp>(op))
    return {convertUnPackOp(graph, unpack)};
  if (isa<arith::ArithDialect, math::MathDialect>(op->getDialect())) {
    SmallVector<Value> operands;
    for (Value operand : op->getOperands())
      operands.push_back(readTensorOrScalar(graph, operand));
    return {convertScalarOp(graph, op, operands)};
  }
  return {convertTensorOp(graph, op)};
}

/// The replacement of each result of `op`, unless `graph` fails.
static SmallVector<Value> convert(Draft &graph, Operation *op) {
  for (Type type : op->getResultTypes()) {
    auto unranked = dyn_cast<UnrankedTensorType>(type);
    if (!graph.accepts(unranked ? unranked.getElementType() : type))
      return {};
  }
  SmallVector<Value> results = dispatch(graph, op);
  for (auto [result, type] : llvm::zip(results, op->getResultTypes()))
    if (result)
      result = graph.fit(result, cast<TensorType>(type));
  return results;
}

namespace {
class ConvertToGraph : public RewritePattern {
public:
  ConvertToGraph(MLIRContext *context, bool (*isSource)(Operation *))
      : RewritePattern(MatchAnyOpTypeTag(), /*benefit=*/1, context),
        isSource(isSource) {}

  LogicalResult matchAndRewrite(Operation *op,
                                PatternRewriter &rewriter) const override {
    if (!isSource(op))
      return failure();
    std::string reason;
    {
      Draft graph(op);
      SmallVector<Value> results = convert(graph, op);
      if (!graph.hasFailed()) {
        graph.commit(rewriter, results);
        return success();
      }
      reason = *graph.getError();
    }
    remark::missed(op->getLoc(),
                   remark::RemarkOpts::name("to_graph").category("fuse"))
        << remark::reason("{0}", reason);
    return rewriter.notifyMatchFailure(op, reason);
  }

private:
  bool (*isSource)(Operation *);
};

struct TosaToGraph : fuse::impl::TosaToGraphBase<TosaToGraph> {
  void runOnOperation() override {
    RewritePatternSet patterns(&getContext());
    populateTosaToGraphPatterns(patterns);
    walkAndApplyPatterns(getOperation(), std::move(patterns));
  }
};

struct LinalgToGraph : fuse::impl::LinalgToGraphBase<LinalgToGraph> {
  void runOnOperation() override {
    RewritePatternSet patterns(&getContext());
    populateLinalgToGraphPatterns(patterns);
    walkAndApplyPatterns(getOperation(), std::move(patterns));
  }
};

struct ExplainUnconverted
    : fuse::impl::ExplainUnconvertedBase<ExplainUnconverted> {
  void runOnOperation() override {
    markAllAnalysesPreserved();
    WalkResult search = getOperation()->walk<WalkOrder::PreOrder>(
        [](Operation *op) { return WalkResult(checkOp(op)); });
    if (!search.wasInterrupted())
      search = getOperation()->walk([](func::FuncOp function) {
        return WalkResult(checkSignature(function));
      });
    if (search.wasInterrupted())
      signalPassFailure();
  }

  static LogicalResult checkOp(Operation *op) {
    if ((!isTosaOp(op) && !isLinalgOp(op)) || canRunAsLoops(op))
      return success();
    Draft graph(op);
    convert(graph, op);
    return graph.hasFailed()
               ? refuse(op, *graph.getError(), graph.getNextStep())
               : success();
  }

  /// No op need read an argument, and an unranked result is raised.
  static LogicalResult checkSignature(func::FuncOp function) {
    if (function.isExternal())
      return success();
    // Graph ops take integers of 4 bits too, each in a byte.
    auto checkPort = [](Type type) -> std::optional<Refusal> {
      auto shaped = dyn_cast<ShapedType>(type);
      if (!shaped)
        return std::nullopt;
      Type element = shaped.getElementType();
      if (element.isInteger(4) && !element.isSignedInteger())
        type = shaped.clone(IntegerType::get(type.getContext(), 8));
      return checkType(type);
    };
    auto check = [&](StringRef role, TypeRange types) -> LogicalResult {
      for (auto [position, type] : llvm::enumerate(types))
        if (std::optional<Refusal> refusal = checkPort(type))
          return function.emitError("Fuse cannot compile ")
                 << role << " " << position << " of @" << function.getName()
                 << ": " << refusal->reason << ". " << refusal->nextStep;
      return success();
    };
    return failure(failed(check("argument", function.getArgumentTypes())) ||
                   failed(check("result", function.getResultTypes())));
  }
};
} // namespace

void fuse::populateTosaToGraphPatterns(RewritePatternSet &patterns) {
  patterns.add<ConvertToGraph>(patterns.getContext(), isTosaOp);
}

void fuse::populateLinalgToGraphPatterns(RewritePatternSet &patterns) {
  patterns.add<ConvertToGraph>(patterns.getContext(), isLinalgOp);
  populateAffineSizePatterns(patterns);
}
