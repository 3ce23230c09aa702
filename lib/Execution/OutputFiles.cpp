// Writes beside the destination, then renames. Unlike llvm::writeToOutput, it
// keeps nothing after a full disk, and handles files that belong together.

#include "Fuse/Execution/OutputFiles.h"

#include "llvm/Support/FileSystem.h"
#include "llvm/Support/Path.h"
#include "llvm/Support/raw_ostream.h"

#include <fcntl.h>
#include <unistd.h>

using namespace mlir;
using namespace mlir::fuse;
namespace fs = llvm::sys::fs;

static llvm::Error check(StringRef path, std::error_code code) {
  if (!code)
    return llvm::Error::success();
  return llvm::createStringError("cannot write '" + path +
                                 "': " + code.message());
}

/// Each costs a descriptor.
static constexpr size_t kMaxUnnamedFiles = 16;
static constexpr StringLiteral kDescriptors = "/proc/self/fd/";

/// A file beside `path` that vanishes with the process, even one that is
/// killed. It is -1 where the system has no such thing.
static int openUnnamed(StringRef path) {
  if (!fs::exists(kDescriptors))
    return -1;
  std::string folder = llvm::sys::path::parent_path(path).str();
  return open(folder.empty() ? "." : folder.c_str(),
              O_TMPFILE | O_WRONLY | O_CLOEXEC, fs::all_read | fs::all_write);
}

void OutputFiles::discard() {
  for (const Pending &file : pending) {
    if (file.unnamed >= 0)
      close(file.unnamed);
    std::ignore = fs::remove(file.temporary);
  }
  pending.clear();
}

llvm::Error OutputFiles::add(StringRef path, Writer write) {
  if (fs::is_directory(path))
    return check(path, std::make_error_code(std::errc::is_a_directory));
  std::string destination(path);
  if (path != "-" && (!fs::exists(path) || fs::is_regular_file(path))) {
    // Renaming onto a link would replace the link, and not its file.
    SmallString<128> real;
    if (fs::real_path(path, real))
      real = path;
    SmallString<32> suffix;
    fs::createUniquePath(".%%%%%%%%.tmp", suffix, /*MakeAbsolute=*/false);
    int unnamed = pending.size() < kMaxUnnamedFiles ? openUnnamed(real) : -1;
    pending.push_back({(real + suffix).str(), real.str().str(), unnamed});
    destination = unnamed < 0 ? pending.back().temporary
                              : (kDescriptors + Twine(unnamed)).str();
  }

  std::error_code code;
  llvm::raw_fd_ostream os(destination, code);
  if (code)
    return check(path, code);
  write(os);
  os.flush();
  code = os.error();
  os.clear_error();
  return check(path, code);
}

llvm::Error OutputFiles::commit() {
  // Only a new name can fail for want of room, so all come before any rename.
  for (const Pending &file : pending)
    if (file.unnamed >= 0 &&
        linkat(AT_FDCWD, (kDescriptors + Twine(file.unnamed)).str().c_str(),
               AT_FDCWD, file.temporary.c_str(), AT_SYMLINK_FOLLOW) != 0)
      return check(file.path, llvm::errnoAsErrorCode());
  for (const Pending &file : pending)
    if (std::error_code code = fs::rename(file.temporary, file.path))
      return check(file.path, code);
  discard();
  return llvm::Error::success();
}

llvm::Error fuse::writeFile(StringRef path, OutputFiles::Writer write) {
  OutputFiles files;
  if (llvm::Error error = files.add(path, write))
    return error;
  return files.commit();
}
