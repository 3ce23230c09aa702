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
#include "llvm/TargetParser/Triple.h"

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
static Expected<Command> findCompiler(const Target &target) {
  std::string system =
      llvm::Triple(target.triple).getArchName().str() + "-linux-gnu";
  std::string cross = system + "-gcc";
  SmallVector<StringRef> words, names = {"cc", "gcc", "clang", "clang-22"};
  std::string packages = "gcc and libc6-dev";
  if (target.isForeign()) {
    names = {cross};
    packages = "gcc-" + system + " with its C library";
    llvm::replace(packages, '_', '-');
  }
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
      names.front() + "': install " + packages + ", or set CC");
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

/// `CC` is often set for the host, whose linker would only call the object's
/// format wrong.
static Error checkCrossCompiler(Command command, const Target &target,
                                const std::string &log) {
  command.emplace_back("-dumpmachine");
  if (Error error = run(command, log))
    return error;
  Expected<std::string> output = readFile(log);
  if (!output)
    return output.takeError();
  StringRef machine = StringRef(*output).trim();
  if (llvm::Triple(machine).getArch() == llvm::Triple(target.triple).getArch())
    return Error::success();
  return createStringError("'" + command.front() + "' compiles for " + machine +
                           ", not for " + target.triple +
                           ": unset CC, or set it to a cross compiler");
}

using File = std::pair<StringRef, StringRef>;

/// The names and the texts of the runtime's headers and sources.
static SmallVector<File> listRuntimeFiles() {
  SmallVector<File> files;
  for (StringRef name = fuseRuntimeFiles; !name.empty();
       name = files.back().second.end() + 1)
    files.emplace_back(name, name.end() + 1);
  return files;
}

Expected<std::string> fuse::linkLibrary(const Program &program,
                                        const LibrarySources &sources,
                                        StringRef soname) {
  Expected<Command> command = findCompiler(program.target);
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

  bool isForeign = program.target.isForeign();
  if (isForeign)
    if (Error error = checkCrossCompiler(*command, program.target, at("log")))
      return error;

  SmallVector<File> files = {{"header.h", sources.header},
                             {"exports.map", sources.exports},
                             {"source.c", sources.source},
                             {"kernels.o", program.object}};
  // Another target's runtime is compiled here, so that Fuse is built and
  // packaged the same whichever cross compilers a machine has.
  for (const File &file : listRuntimeFiles())
    if (isForeign || file.first.starts_with("Fuse/"))
      files.push_back(file);
  if (isForeign)
    llvm::append_values(*command, "-O2", "-std=gnu11", "-D_GNU_SOURCE");
  else
    files.emplace_back("runtime.a", fuseRuntimeArchive);
  for (const File &file : files) {
    std::string path = at(file.first);
    // If this fails, writing into it says why.
    std::ignore = fs::create_directories(llvm::sys::path::parent_path(path));
    if (Error error =
            writeFile(path, [&](raw_ostream &os) { os << file.second; }))
      return error;
    if (llvm::is_contained({".c", ".o", ".a"},
                           llvm::sys::path::extension(path)))
      command->push_back(path);
  }

  llvm::append_values(*command, "-shared", "-fPIC", "-I" + at(""), "-o",
                      at("library.so"), "-Wl,-soname," + soname.str(),
                      "-Xlinker", "--version-script=" + at("exports.map"),
                      "-Wl,-Bsymbolic,-z,defs,-z,noexecstack,--as-needed");
  if (!isForeign)
    addOneDNN(*command);
  llvm::append_values(*command, "-l:libgomp.so.1", "-lm", "-ldl", "-pthread");
  if (Error error = run(*command, at("log")))
    return error;
  return readFile(at("library.so"));
}
