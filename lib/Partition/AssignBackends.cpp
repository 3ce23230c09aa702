// Decides, kernel by kernel, between generated code and a backend.

#include "Fuse/Dialect/Fuse/IR/Attributes.h"
#include "Fuse/Dialect/Tensor/IR/Anchor.h"
#include "Fuse/Dialect/Tensor/IR/Ragged.h"
#include "Fuse/Dialect/Tensor/IR/Strategy.h"
#include "Fuse/Partition/Passes.h"
#include "Fuse/Runtime/Runtime.h"
#include "Fuse/Support/ControlFlow.h"
#include "Split.h"
#include "Tuning.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/Threading.h"

namespace mlir::fuse {
#define GEN_PASS_DEF_ASSIGNBACKENDS
#include "Fuse/Partition/Passes.h.inc"
} // namespace mlir::fuse

using namespace mlir;
using namespace mlir::fuse;
using ftensor::KernelOp;

/// The share of the generated kernel's time that a library must stay under. An
/// estimate errs by more than a measurement, and a tie is not worth a library.
constexpr double kEstimatedShare = 0.9, kMeasuredShare = 0.97;

static bool hasBFloat16Source(KernelOp kernel) {
  return llvm::any_of(kernel.getSources(), [](Value source) {
    return cast<ShapedType>(source.getType()).getElementType().isBF16();
  });
}

static int64_t countThreads(ModuleOp module, const Backends &backends) {
  auto asked = module->getAttrOfType<IntegerAttr>(kThreadsAttr);
  if (asked && !asked.getValue().isZero())
    return asked.getValue().getLimitedValue(FUSE_MAX_THREADS);
  return backends.getDefaultThreads
             ? backends.getDefaultThreads()
             : llvm::hardware_concurrency().compute_thread_count();
}

namespace {
struct Verdict {
  bool offloads;
  std::string reason;
};

class Chooser {
public:
  Chooser(const Target &target, bool takesAll, int64_t threads)
      : target(target), takesAll(takesAll), threads(threads) {}

  llvm::Error assign(KernelOp kernel, const Backends &backends) {
    Builder builder(kernel);
    SmallVector<std::string> refusals;
    for (const std::unique_ptr<Backend> &backend : backends.list) {
      if (!backend->handles(kernel.getAnchor()))
        continue;
      if (ftensor::isRagged(kernel)) {
        refusals = {"no library takes sequences of different lengths"};
        break;
      }
      // No rates were fitted to convolutions, and tuning cannot isolate one.
      if (!takesAll && ftensor::isWindowed(kernel.getAnchor()) &&
          ftensor::AnchorInterface::get(kernel.getAnchor()).hasFactors()) {
        refusals = {"only offload=all offers a convolution"};
        break;
      }
      // Nor to integers, for which a mere offer runs the library.
      if (!takesAll && !tuning && ftensor::isContraction(kernel.getAnchor()) &&
          isa<IntegerType>(kernel.getAnchorValues().front().getType())) {
        refusals = {"only offload=all or tuning offers integers"};
        break;
      }
      // The instructions for bf16 take subnormal factors as 0.
      if (!takesAll && !tuning && hasBFloat16Source(kernel)) {
        refusals = {"only offload=all or tuning offers bf16"};
        break;
      }
      llvm::Expected<Split> split = Split::create(kernel, *backend);
      if (!split) {
        refusals.push_back(llvm::toString(split.takeError()));
        continue;
      }
      llvm::Expected<Verdict> verdict = judge(kernel, *split, *backend);
      if (!verdict)
        return verdict.takeError();
      if (!verdict->offloads) {
        split->discard();
        refusals.push_back(verdict->reason);
        continue;
      }
      for (KernelOp part : split->offloaded) {
        part->setAttr(kBackendAttr, builder.getStringAttr(backend->getName()));
        part->setAttr(kReasonAttr, builder.getStringAttr(verdict->reason));
      }
      split->commit();
      return llvm::Error::success();
    }
    if (!refusals.empty())
      kernel->setAttr(kReasonAttr,
                      builder.getStringAttr(llvm::join(refusals, "; ")));
    return llvm::Error::success();
  }

  std::optional<Tuning> tuning;

private:
  /// The split's time includes its copies and the rest of its epilogue.
  Timing estimate(KernelOp kernel, const Split &split, const Backend &backend) {
    auto generate = [&](KernelOp op) {
      return estimateSeconds(op, getGeneratedRates(op), target, threads);
    };
    Timing timing{generate(kernel), 0};
    for (KernelOp part : split.offloaded)
      timing.offloadedSeconds +=
          estimateSeconds(part, backend.getRates(part), target, threads);
    for (KernelOp part : split.generated)
      if (!part->hasAttr(ftensor::kConstantAttr))
        timing.offloadedSeconds += generate(part);
    return timing;
  }

  llvm::Expected<Verdict> judge(KernelOp kernel, const Split &split,
                                const Backend &backend) {
    if (takesAll)
      return Verdict{true, "offload=all"};
    llvm::Expected<Timing> timing =
        tuning ? tuning->measure(kernel, backend, target, threads)
               : estimate(kernel, split, backend);
    if (!timing)
      return timing.takeError();
    double share = tuning ? kMeasuredShare : kEstimatedShare;
    return Verdict{timing->offloadedSeconds < share * timing->generatedSeconds,
                   llvm::formatv("{0} at {1:F1} us generated, {2:F1} us in {3}",
                                 tuning ? "measured" : "estimated",
                                 1e6 * timing->generatedSeconds,
                                 1e6 * timing->offloadedSeconds,
                                 backend.getName())};
  }

  const Target &target;
  bool takesAll;
  int64_t threads;
};

struct AssignBackends : fuse::impl::AssignBackendsBase<AssignBackends> {
  using Base::Base;

  llvm::Error assignAll(const Backends &backends, const Target &target) {
    Chooser chooser(target, all, countThreads(getOperation(), backends));
    if (tune && !all)
      if (llvm::Error error =
              Tuning::open(tuneFile, backends.timer).moveInto(chooser.tuning))
        return error;
    for (auto function : getOperation().getOps<func::FuncOp>()) {
      if (!function.isPublic())
        continue;
      for (Operation *op : llvm::filter_to_vector(
               getProgramOps(function.getBody()), llvm::IsaPred<KernelOp>))
        if (auto kernel = cast<KernelOp>(op);
            !kernel->hasAttr(ftensor::kConstantAttr) &&
            !kernel->hasAttr(kBackendAttr) && !ftensor::getStrategy(kernel))
          if (llvm::Error error = chooser.assign(kernel, backends))
            return error;
    }
    return chooser.tuning ? chooser.tuning->save() : llvm::Error::success();
  }

  void runOnOperation() override {
    const Backends *backends = Backends::get(&getContext());
    if (!backends && all) {
      emitError(getOperation().getLoc())
          << "offload=all needs a backend, and this tool has none: link "
             "Fuse::DNNLTransforms and call dnnl::registerBackend";
      return signalPassFailure();
    }
    if (!backends)
      return;
    FailureOr<Target> target = Target::lookup(getOperation());
    if (failed(target))
      return signalPassFailure();
    // What a backend says of its library holds only for this machine's.
    if (target->isForeign()) {
      if (!all && !tune)
        return;
      emitError(getOperation().getLoc(), all ? "offload=all" : "tuning")
          << " needs this machine's libraries, which code for "
          << target->triple << " cannot call: leave that option out";
      return signalPassFailure();
    }
    if (llvm::Error error = assignAll(*backends, *target)) {
      emitError(getOperation().getLoc()) << llvm::toString(std::move(error));
      signalPassFailure();
    }
  }
};
} // namespace
