// A thread of its own redraws the line, since one step can take long.

#include "Fuse/Execution/Progress.h"

#include "Fuse/Execution/Interrupt.h"
#include "mlir/IR/Operation.h"
#include "mlir/Pass/Pass.h"
#include "mlir/Pass/PassInstrumentation.h"
#include "mlir/Pass/PassManager.h"
#include "llvm/Support/Process.h"

#include <chrono>
#include <condition_variable>
#include <mutex>
#include <thread>

#include <unistd.h>

using namespace mlir;
using namespace mlir::fuse;
using namespace std::chrono_literals;

class Progress::Display {
public:
  Display() : ticker([this] { tick(); }) {}
  ~Display() {
    {
      std::scoped_lock lock(mutex);
      finished = true;
    }
    wake.notify_one();
    ticker.join();
  }

  void show(StringRef next) {
    std::scoped_lock lock(mutex);
    step = next;
    draw();
  }

private:
  using Clock = std::chrono::steady_clock;

  void tick() {
    std::unique_lock lock(mutex);
    while (!wake.wait_for(lock, 200ms, [&] { return finished; }))
      draw();
  }

  void draw() {
    int64_t seconds = (Clock::now() - start) / 1s;
    std::string line;
    if (!step.empty() && seconds > 0)
      line =
          ("Fuse is compiling: " + step + ", " + Twine(seconds) + " s").str();
    // After an interrupt, the terminal is the caller's again.
    if (line == drawn || interrupt.isSet())
      return;
    drawn = line;
    // Not llvm::errs(), which ends the process if the terminal has gone.
    std::string text = "\r\033[K" + line;
    std::ignore = write(STDERR_FILENO, text.data(), text.size());
  }

  Clock::time_point start = Clock::now();
  Interrupt interrupt = Interrupt::get();
  std::mutex mutex;
  std::condition_variable wake;
  std::string step, drawn;
  bool finished = false;
  std::thread ticker;
};

class Progress::Follower : public PassInstrumentation {
public:
  explicit Follower(Progress &progress) : progress(progress) {}

  void runBeforePass(Pass *pass, Operation *) override {
    if (depth++ == 0)
      progress.show(pass->getName());
  }
  void runAfterPass(Pass *, Operation *) override {
    if (--depth == 0)
      progress.show("");
  }
  void runAfterPassFailed(Pass *pass, Operation *op) override {
    runAfterPass(pass, op);
  }

private:
  Progress &progress;
  /// MLIR calls an instrumentation from one thread at a time.
  int depth = 0;
};

Progress::Progress() = default;
Progress::~Progress() = default;

void Progress::enable() {
  if (!display && llvm::sys::Process::StandardErrIsDisplayed() &&
      llvm::sys::Process::GetEnv("TERM") != "dumb")
    display = std::make_unique<Display>();
}

void Progress::follow(PassManager &manager) {
  if (display)
    manager.addInstrumentation(std::make_unique<Follower>(*this));
}

void Progress::show(StringRef step) {
  if (display)
    display->show(step);
}
