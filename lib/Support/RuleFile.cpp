// Compiles a PDLL file against Fuse's definitions, and parses the PDL.

#include "Fuse/Support/RuleFile.h"
#include "Fuse/Support/OutputFiles.h"
#include "PdllSetup.h"
#include "mlir/Parser/Parser.h"
#include "llvm/ADT/ScopeExit.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/MemoryBuffer.h"
#include "llvm/Support/Path.h"
#include "llvm/Support/Program.h"

#include <csignal>
#include <future>

#include <dlfcn.h>

using namespace mlir;

static constexpr std::chrono::seconds kPdllTime(60);

using ErrorFn = function_ref<InFlightDiagnostic()>;

static FailureOr<std::string> readFile(StringRef path, ErrorFn fail) {
  auto buffer = llvm::MemoryBuffer::getFile(path);
  if (!buffer)
    return fail() << buffer.getError().message();
  return (*buffer)->getBuffer().str();
}

static FailureOr<std::string> findPdllTool(ErrorFn fail) {
  SmallString<128> tool(kPdllTool);
  if (Dl_info self; dladdr(kPdllTool, &self))
    llvm::sys::path::make_absolute(llvm::sys::path::parent_path(self.dli_fname),
                                   tool);
  if (llvm::sys::fs::can_execute(tool))
    return std::string(tool);
  for (StringRef name : {"mlir-pdll-22", "mlir-pdll"})
    if (llvm::ErrorOr<std::string> found = llvm::sys::findProgramByName(name))
      return *found;
  return fail() << "PDLL needs mlir-pdll, which is not on the PATH "
                   "(Debian has it in mlir-22-tools)";
}

/// The folder of MLIR's own definitions: beside `tool`, or else where the build
/// found them.
static FailureOr<std::string> findMlirDefinitions(StringRef tool,
                                                  ErrorFn fail) {
  SmallString<128> beside;
  if (!llvm::sys::fs::real_path(tool, beside))
    beside = (llvm::sys::path::parent_path(beside) + "/../include").str();
  SmallVector<StringRef> folders = {beside};
  llvm::append_range(folders, llvm::split(kMlirIncludeDirs, ';'));
  for (StringRef folder : folders)
    if (llvm::sys::fs::exists(folder + "/mlir/IR/OpBase.td"))
      return folder.str();
  return fail() << "PDLL needs mlir/IR/OpBase.td, which is not installed "
                   "(Debian has it in libmlir-22-dev)";
}

static LogicalResult writeDefinitions(StringRef folder, ErrorFn fail) {
  for (const auto &definition : kDefinitions) {
    std::string path = (folder + "/" + definition.path).str();
    llvm::Error error = llvm::errorCodeToError(
        llvm::sys::fs::create_directories(llvm::sys::path::parent_path(path)));
    if (!error)
      error = fuse::writeFile(
          path, [&](raw_ostream &stream) { stream << definition.text; });
    if (error)
      return fail() << "no temporary file: "
                    << llvm::toString(std::move(error));
  }
  return success();
}

/// LLVM's own time limit would take the host's alarm and its handler.
static bool succeedsInTime(const llvm::sys::ProcessInfo &child,
                           std::string &problem) {
  std::future<llvm::sys::ProcessInfo> end = std::async(std::launch::async, [&] {
    return llvm::sys::Wait(child, std::nullopt, &problem);
  });
  if (end.wait_for(kPdllTime) == std::future_status::ready)
    return end.get().ReturnCode == 0;
  kill(child.Pid, SIGKILL);
  end.wait();
  problem = "mlir-pdll timed out";
  return false;
}

/// MLIR ships the PDLL parser only as a program.
static FailureOr<std::string> compilePdll(StringRef path, ErrorFn fail) {
  FailureOr<std::string> tool = findPdllTool(fail);
  if (failed(tool))
    return failure();
  FailureOr<std::string> upstream = findMlirDefinitions(*tool, fail);
  if (failed(upstream))
    return failure();
  SmallString<128> scratch;
  if (std::error_code error =
          llvm::sys::fs::createUniqueDirectory("fuse-rules", scratch))
    return fail() << "no temporary file: " << error.message();
  llvm::scope_exit removeScratch(
      [&] { std::ignore = llvm::sys::fs::remove_directories(scratch); });
  if (failed(writeDefinitions(scratch, fail)))
    return failure();

  StringRef folder = llvm::sys::path::parent_path(path);
  SmallVector<StringRef> arguments = {*tool, "-x=mlir"};
  for (StringRef directory :
       {folder.empty() ? "." : folder, scratch.str(), StringRef(*upstream)})
    arguments.append({"-I", directory});
  arguments.append({"--", path});
  std::string output = (scratch + "/output").str();
  std::string errors = (scratch + "/errors").str();
  std::string problem;
  llvm::sys::ProcessInfo child = llvm::sys::ExecuteNoWait(
      *tool, arguments, std::nullopt, {StringRef(), output, errors},
      /*MemoryLimit=*/0, &problem);
  if (child.Pid == llvm::sys::ProcessInfo::InvalidPid ||
      !succeedsInTime(child, problem))
    return fail() << problem << "\n"
                  << readFile(errors, fail).value_or(std::string());
  return readFile(output, fail);
}

InFlightDiagnostic fuse::emitRuleFileError(StringRef path,
                                           MLIRContext *context) {
  return emitError(UnknownLoc::get(context))
         << "cannot load the rules in '" << path << "': ";
}

OwningOpRef<ModuleOp> fuse::readRuleFile(StringRef path, MLIRContext *context) {
  auto fail = [&] { return emitRuleFileError(path, context); };
  FailureOr<std::string> text = readFile(path, fail);
  if (succeeded(text) && path.ends_with(".pdll"))
    text = compilePdll(path, fail);
  if (failed(text))
    return {};
  auto module = parseSourceString<ModuleOp>(*text, context, path);
  if (!module || module->getBody()->empty() ||
      !llvm::all_of(*module->getBody(), llvm::IsaPred<pdl::PatternOp>)) {
    fail() << "expected PDL patterns and nothing else, or PDLL in a .pdll file";
    return {};
  }

  for (auto [position, op] : llvm::enumerate(*module->getBody())) {
    auto pattern = cast<pdl::PatternOp>(op);
    if (!pattern.getSymName())
      pattern.setSymName(
          (llvm::sys::path::filename(path) + "#" + Twine(position + 1)).str());
  }
  return module;
}

bool fuse::isKernelRule(pdl::PatternOp pattern) {
  return llvm::any_of(
      pattern.getOps<pdl::OperationOp>(),
      [](pdl::OperationOp op) { return op.getOpName() == "ftensor.kernel"; });
}

bool fuse::isStream(StringRef path) {
  bool isOther = false;
  return !llvm::sys::fs::is_other(path, isOther) && isOther;
}
