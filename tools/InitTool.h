// What every tool does before anything else.

#ifndef FUSE_TOOLS_INITTOOL_H
#define FUSE_TOOLS_INITTOOL_H

#include "Fuse/Execution/CrashReport.h"
#include "llvm/Support/InitLLVM.h"
#include "llvm/Support/PrettyStackTrace.h"

#include <csignal>

namespace mlir::fuse {

class InitTool {
public:
  InitTool(int &argc, char **&argv)
      : crashText(describeCrash(std::vector<std::string>(argv, argv + argc))),
        llvm(argc, argv) {
    llvm::setBugReportMsg(crashText.c_str());
    // A limit on the size of files is then an error, and not a crash.
    std::signal(SIGXFSZ, SIG_IGN);
  }

private:
  std::string crashText;
  llvm::InitLLVM llvm;
};

} // namespace mlir::fuse

#endif // FUSE_TOOLS_INITTOOL_H
