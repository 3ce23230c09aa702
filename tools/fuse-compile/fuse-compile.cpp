// Compiles a model to a shared library, a C header and a weights file.

#include "../CompileFlags.h"
#include "../InitTool.h"
#include "Fuse/Deploy/Folder.h"
#include "Fuse/Execution/InputFiles.h"

using namespace mlir;
using namespace mlir::fuse;
using llvm::Error;
using llvm::Expected;
namespace cl = llvm::cl;

namespace {
struct Flags {
  cl::OptionCategory category{"fuse-compile options"};
  cl::cat ours{category};
  cl::opt<std::string> model{cl::Positional, cl::desc("<model.onnx | in.mlir>"),
                             cl::init("-"), ours};
  cl::opt<std::string> folder{
      "o", cl::desc("Where to write libNAME.so, NAME.h and NAME.weights"),
      cl::value_desc("folder"), cl::Required, ours};
  cl::opt<std::string> name{
      "name",
      cl::desc("Names the files and the C functions; 'model' by default"),
      cl::value_desc("NAME"), cl::init(kDefaultModelName.str()), ours};
  CompileFlags compile{category};
};
} // namespace

static Error compile(const Flags &flags) {
  Expected<CompileOptions> options = flags.compile.get();
  if (!options)
    return options.takeError();
  if (Error error = checkCanSave(flags.folder, flags.name))
    return error;
  Expected<Source> source = Source::open(flags.model);
  if (!source)
    return source.takeError();

  Compiler compiler;
  Expected<OwningOpRef<ModuleOp>> module = compiler.load(*source, *options);
  if (!module)
    return module.takeError();
  if (Error error = InputFiles(*source, *options, **module)
                        .checkOutputs(listModelFiles(flags.folder, flags.name)))
    return error;
  if (Error error = compiler.lower(**module, *options))
    return error;
  if (!isFullyLowered(**module))
    return llvm::createStringError(
        "--stop-after leaves no code to write; fuse-translate prints the IR");
  Expected<Program> program = Program::describe(compiler, **module, *options);
  if (!program)
    return program.takeError();
  if (Error error = program->generate(compiler, **module, *options))
    return error;
  auto step = compiler.getProgress().step("link and write");
  return saveProgram(*program, flags.folder, flags.name);
}

int main(int argc, char **argv) {
  InitTool init(argc, argv);
  Flags flags;
  cl::HideUnrelatedOptions(flags.category);
  cl::ParseCommandLineOptions(argc, argv, "Compiles a model for deployment\n");
  return finishTool("fuse-compile", compile(flags));
}
