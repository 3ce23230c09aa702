// Writes beside the destination, then renames. Unlike llvm::writeToOutput, it
// keeps nothing after a full disk, leaves the host's signal handlers alone, and
// handles files that belong together.

#include "Fuse/Support/OutputFiles.h"

#include "llvm/Support/FileSystem.h"
#include "llvm/Support/Path.h"
#include "llvm/Support/raw_ostream.h"

#include <filesystem>
#include <functional>

#include <fcntl.h>
#include <linux/limits.h>
#include <sys/stat.h>
#include <sys/xattr.h>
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

/// Gives `file` the owner, group and permissions of `old`, if that exists. Only
/// root may give a file away, and some file systems have no permissions.
static void inheritAccess(int file, const std::string &old) {
  struct stat status;
  if (stat(old.c_str(), &status) != 0)
    return;
  if (fchown(file, status.st_uid, status.st_gid) != 0)
    std::ignore = fchown(file, -1, status.st_gid);
  static constexpr const char *kAccessList = "system.posix_acl_access";
  std::vector<char> list(XATTR_SIZE_MAX);
  ssize_t bytes = getxattr(old.c_str(), kAccessList, list.data(), list.size());
  if (bytes > 0)
    fsetxattr(file, kAccessList, list.data(), bytes, 0);
  else
    fremovexattr(file, kAccessList);
  fchmod(file, status.st_mode & ACCESSPERMS);
}

static llvm::Error fill(llvm::raw_fd_ostream &os, StringRef path,
                        OutputFiles::Writer write) {
  write(os);
  os.flush();
  std::error_code code = os.error();
  os.clear_error();
  return check(path, code);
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
  std::error_code code;
  if (path == "-" || (fs::exists(path) && !fs::is_regular_file(path))) {
    llvm::raw_fd_ostream os(path, code);
    return code ? check(path, code) : fill(os, path, write);
  }

  // Renaming onto a link would replace the link, and not its file.
  std::filesystem::path absolute = std::filesystem::absolute(path.str(), code);
  std::string real = weakly_canonical(absolute, code);
  if (code)
    return check(path, code);
  if (llvm::is_contained(llvm::map_range(pending, std::mem_fn(&Pending::path)),
                         real))
    return llvm::createStringError("two outputs are the same file, '" + path +
                                   "'");
  SmallString<32> suffix;
  fs::createUniquePath(".%%%%%%%%.tmp", suffix, /*MakeAbsolute=*/false);
  int unnamed = pending.size() < kMaxUnnamedFiles ? openUnnamed(real) : -1;
  pending.push_back({(real + suffix).str(), real, unnamed});
  int file = unnamed;
  if (unnamed < 0)
    code = fs::openFileForWrite(pending.back().temporary, file);
  if (code)
    return check(path, code);
  inheritAccess(file, real);
  llvm::raw_fd_ostream os(file, /*shouldClose=*/unnamed < 0);
  return fill(os, path, write);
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
