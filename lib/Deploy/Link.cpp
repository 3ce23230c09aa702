// Has the system's C compiler make a model's shared library.

#include "Embedded.h"
#include "Fuse/Runtime/DNNL.h"
#include "Fuse/Support/OutputFiles.h"
#include "Library.h"
#include "llvm/ADT/ScopeExit.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/Path.h"
#include "llvm/Support/Process.h"
#include "llvm/Support/Program.h"

#include <dlfcn.h>
#include <link.h>

using namespace mlir;
using namespace mlir::fuse;
using llvm::createStringError;
using llvm::Error;
using llvm::Expected;
namespace fs = llvm::sys::fs;

using Command = std::vector<std::string>;

/// `CC`, which may have arguments, or else the first of the usual names.
static Expected<Command> findCompiler() {
  SmallVector<StringRef> words, names = {"cc", "gcc", "clang", "clang-22"};
  std::string chosen = llvm::sys::Process::GetEnv("CC").value_or("");
  llvm::SplitString(chosen, words);
  if (!words.empty())
    names = {words.front()};
  for (StringRef name : names) {
    llvm::ErrorOr<std::string> path = llvm::sys::findProgramByName(name);
    if (!path || !fs::can_execute(*path))
      continue;
    Command command = {*path};
    for (StringRef word : llvm::drop_begin(words, !words.empty()))
      command.push_back(word.str());
    return command;
  }
  return createStringError(
      "linking the model takes a C compiler, but there is no '" +
      names.front() + "': install gcc and libc6-dev, or set CC");
}

/// Links the very oneDNN that this process has, so that no development package
/// is needed.
static void addOneDNN(Command &command) {
  std::string soname =
      "libdnnl.so." + std::to_string(fuseDnnlGetLibraryVersion() / 10000);
  void *library = dlopen(soname.c_str(), RTLD_LAZY | RTLD_NOLOAD);
  if (!library)
    return;
  link_map *map = nullptr;
  if (dlinfo(library, RTLD_DI_LINKMAP, static_cast<void *>(&map)) == 0) {
    command.push_back(map->l_name);
    StringRef folder = llvm::sys::path::parent_path(map->l_name);
    if (!folder.starts_with("/lib") && !folder.starts_with("/usr/lib"))
      command.push_back(("-Wl,-rpath," + folder).str());
  }
  dlclose(library);
}

static Expected<std::string> readFile(const std::string &path) {
  auto buffer = llvm::MemoryBuffer::getFile(path);
  if (!buffer)
    return llvm::createFileError(path, buffer.getError());
  return (*buffer)->getBuffer().str();
}

static Error run(const Command &command, const std::string &log) {
  std::string problem;
  if (llvm::sys::ExecuteAndWait(
          command.front(), llvm::to_vector_of<StringRef>(command), std::nullopt,
          {StringRef(), StringRef(log), StringRef(log)}, /*SecondsToWait=*/0,
          /*MemoryLimit=*/0, &problem) == 0)
    return Error::success();
  problem += llvm::expectedToOptional(readFile(log)).value_or("");
  return createStringError("'" + command.front() + "' cannot link the model\n" +
                           StringRef(problem).rtrim());
}

Expected<std::string> fuse::linkLibrary(const Program &program,
                                        const LibrarySources &sources,
                                        StringRef soname) {
  Expected<Command> command = findCompiler();
  if (!command)
    return command.takeError();
  SmallString<128> folder;
  std::error_code code = fs::createUniqueDirectory("fuse-link", folder);
  if (code)
    return createStringError("cannot make a temporary folder: " +
                             code.message());
  llvm::scope_exit remove(
      [&] { std::ignore = fs::remove_directories(folder); });
  auto at = [&](StringRef name) { return (folder + "/" + name).str(); };

  // If this fails, writing into it says why.
  std::ignore = fs::create_directories(at("Fuse/Runtime"));
  std::pair<StringRef, StringRef> files[] = {
      {"Fuse/Runtime/Runtime.h", fuseRuntimeHeader},
      {"Fuse/Runtime/Carry.h", fuseCarryHeader},
      {"Fuse/Runtime/Deployed.h", fuseDeployedHeader},
      {"runtime.a", fuseRuntimeArchive},
      {"header.h", sources.header},
      {"source.c", sources.source},
      {"exports.map", sources.exports},
      {"kernels.o", program.object}};
  for (const auto &file : files)
    if (Error error = writeFile(at(file.first),
                                [&](raw_ostream &os) { os << file.second; }))
      return error;

  llvm::append_values(*command, "-shared", "-fPIC", "-I" + at(""), "-o",
                      at("library.so"), at("source.c"), at("kernels.o"),
                      at("runtime.a"), "-Wl,-soname," + soname.str(),
                      "-Xlinker", "--version-script=" + at("exports.map"),
                      "-Wl,-Bsymbolic,-z,defs,-z,noexecstack,--as-needed");
  addOneDNN(*command);
  llvm::append_values(*command, "-l:libgomp.so.1", "-lm", "-ldl", "-pthread");
  if (Error error = run(*command, at("log")))
    return error;
  return readFile(at("library.so"));
}
