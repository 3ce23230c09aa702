// A second backend, from the public headers alone: it has libm compute `sin`.
// `fuse-test-backend FILE STAGE` prints the IR, or at "llvm" runs on ones.

#include "Fuse/Dialect/Exec/IR/ExecOps.h"
#include "Fuse/Dialect/Tensor/IR/Kernel.h"
#include "Fuse/Execution/Model.h"
#include "Fuse/Execution/Report.h"
#include "Fuse/Partition/Backend.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "llvm/Support/Format.h"

#include <cmath>

using namespace mlir;
using ftensor::KernelOp;

extern "C" int32_t sinePlan(FuseCall *, const int64_t *, int64_t) {
  return FUSE_OK;
}

extern "C" int32_t sineRun(FuseCall *, const int64_t *words, int64_t, int64_t) {
  const auto *x = llvm::bit_cast<const float *>(words[1]);
  std::transform(x, x + words[0], llvm::bit_cast<float *>(words[2]), sinf);
  return FUSE_OK;
}

namespace {
class Sine : public fuse::Backend {
  StringRef getName() const override { return "sine"; }

  bool handles(ftensor::Anchor anchor) const override {
    return anchor == ftensor::Anchor::Map;
  }

  llvm::Error check(KernelOp op) const override {
    ftensor::Kernel kernel(op);
    Block &body = op.getEpilogue().front();
    if (llvm::hasSingleElement(body.without_terminator()) &&
        isa<fgraph::SinOp>(body.front()) && op.getSizes().empty() &&
        kernel.extras.size() == 1 && kernel.outputs.size() == 1 &&
        kernel.extras[0].elementType.isF32() &&
        kernel.extras[0].dims == kernel.outputs[0].dims)
      return llvm::Error::success();
    return llvm::createStringError("it is no plain sine");
  }

  fuse::Rates getRates(KernelOp) const override { return {}; }

  /// `linalg.map` stands in for an op of the backend's own dialect.
  LogicalResult lowerRegion(func::FuncOp region) const override {
    for (KernelOp op : llvm::to_vector(region.getOps<KernelOp>())) {
      IRRewriter rewriter(op);
      auto call = linalg::MapOp::create(
          rewriter, op.getLoc(), op.getExtras(), op.getOutputs().front(),
          [](OpBuilder &builder, Location loc, ValueRange x) {
            Value sine = math::SinOp::create(builder, loc, x.front());
            linalg::YieldOp::create(builder, loc, sine);
          });
      fuse::replaceWithLibraryCall(rewriter, op, call, "elementwise");
    }
    return success();
  }

  LogicalResult lowerCall(RewriterBase &rewriter,
                          Operation *call) const override {
    Value x = call->getOperand(0), y = call->getOperand(1);
    Value count = arith::ConstantIndexOp::create(
        rewriter, call->getLoc(),
        cast<ShapedType>(x.getType()).getNumElements());
    rewriter.replaceOpWithNewOp<fexec::InvokeOp>(call, "sinePlan", "sineRun",
                                                 ValueRange{count, x, y});
    return success();
  }
};
} // namespace

int main(int argc, char **argv) {
  llvm::ExitOnError require;
  if (argc != 3)
    require(llvm::createStringError("usage: fuse-test-backend FILE STAGE"));
  DialectRegistry registry;
  fuse::registerBackend<Sine, linalg::LinalgDialect, math::MathDialect>(
      registry);
  fuse::Compiler compiler(registry);
  fuse::CompileOptions options;
  options.pipeline = {
      {"offload", "all"}, {"fusion", "false"}, {"stop-after", argv[2]}};
  auto module =
      require(compiler.load(require(fuse::Source::open(argv[1])), options));
  auto model = require(fuse::Model::compile(compiler, *module, options));
  if (!model->getStoppedIR().empty()) {
    llvm::outs() << *module << '\n';
    return 0;
  }

  const fuse::Port &port = model->getInputs().front();
  fuse::Tensor x = require(fuse::Tensor::allocate(*port.type, port.shape));
  for (int64_t index : llvm::seq(x.getNumElements()))
    x.set(index, 1);
  std::vector<fuse::Tensor> results = require(model->run(fuse::getRefs(x)));
  fuse::printReport(llvm::outs(), *model);
  llvm::outs() << llvm::format("%.5f\n", results.front().get(0));
  return 0;
}
