// Writes beside the destination, then renames. Unlike llvm::writeToOutput, it
// keeps nothing after a full disk, and handles files that belong together.

#include "Fuse/Execution/OutputFiles.h"

#include "llvm/Support/FileSystem.h"
#include "llvm/Support/raw_ostream.h"

using namespace mlir;
using namespace mlir::fuse;
namespace fs = llvm::sys::fs;

static llvm::Error check(StringRef path, std::error_code code) {
  if (!code)
    return llvm::Error::success();
  return llvm::createStringError("cannot write '" + path +
                                 "': " + code.message());
}

OutputFiles::~OutputFiles() {
  for (const Pending &file : pending)
    std::ignore = fs::remove(file.temporary);
}

llvm::Error OutputFiles::add(StringRef path, Writer write) {
  if (fs::is_directory(path))
    return check(path, std::make_error_code(std::errc::is_a_directory));
  SmallString<128> destination(path);
  if (path != "-" && (!fs::exists(path) || fs::is_regular_file(path))) {
    // Renaming onto a link would replace the link, and not its file.
    SmallString<128> real;
    if (fs::real_path(path, real))
      real = path;
    SmallString<32> suffix;
    fs::createUniquePath(".%%%%%%%%.tmp", suffix, /*MakeAbsolute=*/false);
    destination = {real, suffix};
    pending.push_back({destination.str().str(), real.str().str()});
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
  for (const Pending &file : pending)
    if (std::error_code code = fs::rename(file.temporary, file.path))
      return check(file.path, code);
  pending.clear();
  return llvm::Error::success();
}

llvm::Error fuse::writeFile(StringRef path, OutputFiles::Writer write) {
  OutputFiles files;
  if (llvm::Error error = files.add(path, write))
    return error;
  return files.commit();
}
