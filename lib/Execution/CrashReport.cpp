// LLVM's own handlers would stay for the life of the process and take SIGINT
// too. A library may only borrow the signals, and must pass them on: a Java or
// Go host handles SIGSEGV in its normal work.

#include "Fuse/Execution/CrashReport.h"

#include "mlir/Pass/PassInstrumentation.h"
#include "mlir/Pass/PassManager.h"
#include "llvm/ADT/StringExtras.h"

#include <csignal>
#include <mutex>

#include <unistd.h>

using namespace mlir;
using namespace mlir::fuse;

static std::string quoteForShell(StringRef word) {
  auto isPlain = [](char c) {
    return llvm::isAlnum(c) || StringRef("%+,-./:=@_").contains(c);
  };
  if (!word.empty() && llvm::all_of(word, isPlain))
    return word.str();
  return "'" + llvm::join(llvm::split(word, '\''), "'\\''") + "'";
}

std::string fuse::describeCrash(ArrayRef<std::string> command) {
  return "Fuse has crashed. This is a bug in Fuse: please report it there, "
         "with the model and this output.\nto reproduce: " +
         llvm::join(llvm::map_range(command, quoteForShell), " ") + "\n";
}

static constexpr int kSignals[] = {SIGABRT, SIGBUS,  SIGFPE,
                                   SIGILL,  SIGSEGV, SIGTRAP};
static constexpr size_t kSignalStackBytes = 256 << 10;

/// What a crash of this thread prints.
static thread_local const std::string *threadText;

static std::mutex handlersMutex;
static int liveReports;
static struct sigaction hostActions[NSIG];
/// Whether a signal reaches `handle`, if only through a later handler.
static bool isHandled[NSIG];

static void handle(int signal, siginfo_t *info, void *context) {
  if (const std::string *text = std::exchange(threadText, nullptr))
    std::ignore = write(STDERR_FILENO, text->data(), text->size());
  const struct sigaction &host = hostActions[signal];
  if (host.sa_handler == SIG_DFL || host.sa_handler == SIG_IGN) {
    sigaction(signal, &host, nullptr);
    raise(signal);
  } else if (host.sa_flags & SA_SIGINFO) {
    host.sa_sigaction(signal, info, context);
  } else {
    host.sa_handler(signal);
  }
}

static void borrowSignals() {
  struct sigaction action = {};
  action.sa_sigaction = handle;
  action.sa_flags = SA_SIGINFO | SA_ONSTACK | SA_RESTART;
  for (int signal : kSignals)
    if (!std::exchange(isHandled[signal], true))
      sigaction(signal, &action, &hostActions[signal]);
}

static void returnSignals() {
  for (int signal : kSignals) {
    struct sigaction action = {};
    sigaction(signal, nullptr, &action);
    if (action.sa_sigaction != handle)
      continue;
    sigaction(signal, &hostActions[signal], nullptr);
    isHandled[signal] = false;
  }
}

CrashReport::CrashReport(std::string text)
    : text(std::move(text)), outerText(std::exchange(threadText, &this->text)) {
  stack_t stack = {};
  if (sigaltstack(nullptr, &stack) == 0 && stack.ss_flags & SS_DISABLE) {
    signalStack.resize(kSignalStackBytes);
    stack = {signalStack.data(), 0, signalStack.size()};
    sigaltstack(&stack, nullptr);
  }
  std::scoped_lock lock(handlersMutex);
  if (liveReports++ == 0)
    borrowSignals();
}

CrashReport::~CrashReport() {
  threadText = outerText;
  if (!signalStack.empty()) {
    stack_t none = {nullptr, SS_DISABLE, 0};
    sigaltstack(&none, nullptr);
  }
  std::scoped_lock lock(handlersMutex);
  if (--liveReports == 0)
    returnSignals();
}

namespace {
class ShareText : public PassInstrumentation {
public:
  explicit ShareText(const std::string *text) : text(text) {}

  void runBeforePass(Pass *, Operation *) override {
    outerTexts.push_back(std::exchange(threadText, text));
  }
  void runAfterPass(Pass *, Operation *) override {
    threadText = outerTexts.pop_back_val();
  }
  void runAfterPassFailed(Pass *pass, Operation *op) override {
    runAfterPass(pass, op);
  }

private:
  const std::string *text;
  static inline thread_local SmallVector<const std::string *> outerTexts;
};
} // namespace

void CrashReport::follow(PassManager &manager) {
  if (threadText)
    manager.addInstrumentation(std::make_unique<ShareText>(threadText));
}
