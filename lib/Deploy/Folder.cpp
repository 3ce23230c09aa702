// Writes and reads a model's three files. Reading takes the image out of the
// library and never opens it as code: the dynamic loader would crash on a
// truncated file, and hand back the old one after a model is replaced.

#include "Fuse/Deploy/Folder.h"

#include "Fuse/Execution/Weights.h"
#include "Fuse/Support/OutputFiles.h"
#include "Library.h"
#include "llvm/ADT/ScopeExit.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Object/ObjectFile.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/Path.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

using namespace mlir;
using namespace mlir::fuse;
using llvm::createStringError;
using llvm::Error;
using llvm::Expected;
namespace fs = llvm::sys::fs;
namespace path = llvm::sys::path;

namespace {
struct Paths {
  Paths(StringRef folder, StringRef name)
      : library(join(folder, "lib" + name + ".so")),
        header(join(folder, name + ".h")),
        weights(join(folder, name + ".weights")) {}

  static std::string join(StringRef folder, const Twine &file) {
    SmallString<128> joined(folder);
    path::append(joined, file);
    return std::string(joined);
  }

  std::string library, header, weights;
};

/// Keeps the three files of one model together while they are replaced or read.
/// Where the system cannot lock, the weights' identifier still tells a mixture.
class FolderLock {
public:
  FolderLock(StringRef folder, int mode)
      : file(open(folder.str().c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC)) {
    flock(file, mode);
  }
  FolderLock(const FolderLock &) = delete;
  FolderLock &operator=(const FolderLock &) = delete;
  ~FolderLock() {
    // A child that was forked meanwhile would keep the lock alive.
    flock(file, LOCK_UN);
    close(file);
  }

private:
  int file;
};
} // namespace

/// A file that is not mapped cannot change or shrink while it is in use.
static Expected<std::unique_ptr<llvm::MemoryBuffer>> openFile(StringRef file,
                                                              bool map) {
  // Opening a pipe would wait for ever.
  if (fs::exists(file) && !fs::is_regular_file(file))
    return createStringError("it is not a regular file");
  return llvm::errorOrToExpected(llvm::MemoryBuffer::getFile(
      file, /*IsText=*/false, /*RequiresNullTerminator=*/!map,
      /*IsVolatile=*/!map));
}

/// The image in `library`, or nothing if that is not a whole library of Fuse's.
static StringRef findImage(llvm::MemoryBufferRef library) {
  auto object = llvm::expectedToOptional(
      llvm::object::ObjectFile::createObjectFile(library));
  if (object)
    for (const llvm::object::SectionRef &section : (*object)->sections())
      if (llvm::expectedToOptional(section.getName()) == kImageSection)
        return llvm::expectedToOptional(section.getContents()).value_or("");
  return "";
}

std::vector<std::string> fuse::listModelFiles(StringRef folder,
                                              StringRef name) {
  Paths paths(folder, name);
  return {paths.library, paths.header, paths.weights};
}

Error fuse::checkCanSave(StringRef folder, StringRef name) {
  if (name.empty() || !llvm::isAlpha(name.front()) ||
      !llvm::all_of(name, [](char c) { return llvm::isAlnum(c) || c == '_'; }))
    return createStringError(
        "a model's name must be a letter and then letters, "
        "digits or '_', not '" +
        name + "'");
  if (folder.empty() || (fs::exists(folder) && !fs::is_directory(folder)))
    return createStringError("'" + folder + "' is not a folder");

  Paths paths(folder, name);
  for (const std::string &file : listModelFiles(folder, name)) {
    if (!fs::exists(file) && !fs::is_symlink_file(file))
      continue;
    auto old = llvm::expectedToOptional(openFile(file, /*map=*/true));
    StringRef mark = file == paths.header ? kHeaderMark : FUSE_WEIGHTS_MAGIC;
    if (!old ||
        (file == paths.library ? findImage(**old).empty()
                               : !(*old)->getBuffer().starts_with(mark)))
      return createStringError("will not replace '" + file +
                               "', which Fuse did not write");
  }
  return Error::success();
}

Error fuse::saveProgram(const Program &program, StringRef folder,
                        StringRef name) {
  if (Error error = checkCanSave(folder, name))
    return error;
  Paths paths(folder, name);
  uint64_t id = identifyWeights(program.weights);
  LibrarySources sources = LibrarySources::render(program, name, id);
  Expected<std::string> library =
      linkLibrary(program, sources, path::filename(paths.library));
  if (!library)
    return library.takeError();

  // The folders that this makes go again, unless files have arrived in them.
  SmallVector<std::string> made;
  for (StringRef next = folder; !next.empty() && !fs::exists(next);
       next = path::parent_path(next))
    made.push_back(next.str());
  llvm::scope_exit removeEmpty([&] {
    for (const std::string &candidate : made)
      rmdir(candidate.c_str());
  });
  if (std::error_code code =
          fs::create_directories(folder, /*IgnoreExisting=*/true, fs::all_all))
    return createStringError("cannot make '" + folder + "': " + code.message());

  OutputFiles files;
  if (Error error = files.add(paths.weights, [&](raw_ostream &os) {
        writeWeightsFile(os, program.weights, id);
      }))
    return error;
  if (Error error = files.add(paths.header,
                              [&](raw_ostream &os) { os << sources.header; }))
    return error;
  if (Error error =
          files.add(paths.library, [&](raw_ostream &os) { os << *library; }))
    return error;
  FolderLock lock(folder, LOCK_EX);
  return files.commit();
}

Expected<std::string> fuse::findModel(StringRef folder) {
  SmallVector<std::string> names;
  std::error_code code;
  for (fs::directory_iterator file(folder, code), end; !code && file != end;
       file.increment(code))
    if (StringRef name = path::stem(file->path());
        path::extension(file->path()) == ".weights" &&
        fs::exists(Paths(folder, name).library))
      names.push_back(name.str());
  if (code)
    return createStringError("cannot load '" + folder + "': " + code.message());
  if (names.empty() || llvm::is_contained(names, kDefaultModelName))
    return kDefaultModelName.str();
  if (names.size() == 1)
    return names.front();
  llvm::sort(names);
  return createStringError(
      "'" + folder +
      "' holds several models, so name one: " + llvm::join(names, ", "));
}

static Expected<Program> readLibrary(StringRef file, uint64_t &weightsId) {
  Expected<std::unique_ptr<llvm::MemoryBuffer>> library =
      openFile(file, /*map=*/false);
  if (!library)
    return library.takeError();
  StringRef image = findImage(**library);
  if (image.empty())
    return createStringError("it is truncated, or Fuse did not write it");
  return Program::deserialize(image, weightsId);
}

Expected<Program> fuse::loadProgram(StringRef folder, StringRef name,
                                    bool mapWeights) {
  FolderLock lock(folder, LOCK_SH);
  Expected<std::string> chosen = name.empty() ? findModel(folder) : name.str();
  if (!chosen)
    return chosen.takeError();
  Paths paths(folder, *chosen);
  uint64_t id = 0;
  Expected<Program> program = readLibrary(paths.library, id);
  if (!program)
    return createStringError("cannot load '" + paths.library +
                             "': " + llvm::toString(program.takeError()));

  const void *data = nullptr;
  if (const char *why = (mapWeights ? fuseMapWeights : fuseReadWeights)(
          paths.weights.c_str(), id, &data))
    return createStringError("cannot load '" + paths.weights + "': " + why);
  program->weights =
      StringRef(static_cast<const char *>(data),
                static_cast<const FuseWeightsHeader *>(data)[-1].bytes);
  program->weightsOwner.reset(data, mapWeights ? fuseUnmapWeights
                                               : fuseReleaseWeights);
  return program;
}
