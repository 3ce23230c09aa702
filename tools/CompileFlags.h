// The flags and the error handling that the compiling tools share.

#ifndef FUSE_TOOLS_COMPILEFLAGS_H
#define FUSE_TOOLS_COMPILEFLAGS_H

#include "Fuse/Execution/Compiler.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/CommandLine.h"
#include "llvm/Support/WithColor.h"

#include <list>

namespace mlir::fuse {

/// One flag for each option that `CompileOptions::set` knows.
class CompileFlags {
public:
  explicit CompileFlags(llvm::cl::OptionCategory &category)
      : category(category) {
    add("overridable", "NAME",
        "Feed this input although it has an initializer; may be repeated");
    add("shape", "NAME:1x128", "Fix the shape of an input; may be repeated");
    add("outputs", "a,b", "Keep only these outputs of an ONNX model");
    add("carry", "auto|OUTPUT=INPUT",
        "What a state carries from call to call; may be repeated");
    add("entry", "name", "The public function, if there are several");
    add("slice", "NAME[:,-1:]",
        "Compute only this part of an output; may be repeated");
    add("padding", "keep|zero",
        "zero skips masked positions, which are then 0 in the outputs");
    add("stop-after", "stage", "Print the IR after this stage, and stop");
    add("abi", "fuse|memref", "memref lowers in place, and needs --stop-after");
    add("target", "triple", "The system to compile for; by default this one");
    add("cpu", "name", "native (default), or an LLVM CPU name");
    add("threads", "count",
        "How many threads run it; 0 (default) is OMP_NUM_THREADS, or all "
        "cores");
    add("offload", "auto|none|all", "Which kernels go to a library");
    add("tune", "true|false", "Choose that by timing, not by estimates");
    add("tune-file", "file", "Where those times are kept");
    add("precision", "model|bf16|int8", "The precision of arithmetic");
    add("fusion", "true|false", "Without it, each op is a kernel");
    add("vectorize", "true|false", "Without it, kernels are scalar loops");
    add("rules", "file", "A PDLL or PDL file of further rules");
    add("disable", "a,b", "Families of rules to switch off");
    add("progress", "true|false", "Show a long compilation on a terminal");
  }

  void add(StringRef name, StringRef value, StringRef help) {
    // The shared LLVM brings llc's flags, among them a --stop-after.
    if (llvm::cl::Option *theirs =
            llvm::cl::getRegisteredOptions().lookup(name))
      theirs->removeArgument();
    flags.emplace_back(name, llvm::cl::value_desc(value), llvm::cl::desc(help),
                       llvm::cl::cat(category));
  }

  llvm::Expected<CompileOptions> get() const {
    CompileOptions options;
    options.progress = true;
    for (const llvm::cl::list<std::string> &flag : flags) {
      SmallVector<std::string> values(flag.begin(), flag.end());
      if (flag.ArgStr == "disable" && !values.empty())
        values = {llvm::join(values, ",")};
      for (const std::string &value : values)
        if (llvm::Error error = options.set(flag.ArgStr, value))
          return error;
    }
    return options;
  }

  /// The names of the flags on the command line.
  SmallVector<StringRef> getGiven() const {
    SmallVector<StringRef> names;
    for (const llvm::cl::list<std::string> &flag : flags)
      if (!flag.empty())
        names.push_back(flag.ArgStr);
    return names;
  }

private:
  llvm::cl::OptionCategory &category;
  std::list<llvm::cl::list<std::string>> flags;
};

/// Prints `error`, if it is one, and returns the process's exit status.
inline int finishTool(StringRef tool, llvm::Error error) {
  if (!error)
    return EXIT_SUCCESS;
  llvm::outs().flush();
  llvm::WithColor::error(llvm::errs(), tool)
      << llvm::toString(std::move(error)) << '\n';
  return EXIT_FAILURE;
}

} // namespace mlir::fuse

#endif // FUSE_TOOLS_COMPILEFLAGS_H
