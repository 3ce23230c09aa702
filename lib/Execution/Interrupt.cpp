// Stops a pipeline between passes, where no IR is half rewritten.

#include "Fuse/Execution/Interrupt.h"

#include "mlir/Pass/PassInstrumentation.h"
#include "mlir/Pass/PassManager.h"

using namespace mlir;
using namespace mlir::fuse;

static thread_local Interrupt watched;

namespace {
class StopPasses : public PassInstrumentation {
public:
  explicit StopPasses(Interrupt interrupt) : interrupt(interrupt) {}

  void runBeforePass(Pass *pass, Operation *) override {
    if (interrupt.isSet())
      signalPassFailure(pass);
  }

private:
  Interrupt interrupt;
};
} // namespace

void Interrupt::watch(const volatile std::sig_atomic_t *flag) {
  watched.flag = flag;
}

Interrupt Interrupt::get() { return watched; }

llvm::Error Interrupt::check() const {
  return isSet() ? llvm::createStringError("the compilation was interrupted")
                 : llvm::Error::success();
}

void Interrupt::follow(PassManager &manager) const {
  if (flag)
    manager.addInstrumentation(std::make_unique<StopPasses>(*this));
}
