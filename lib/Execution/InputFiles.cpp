// Finds the files that a model and its options refer to.

#include "Fuse/Execution/InputFiles.h"

#include "Fuse/Dialect/Graph/IR/GraphOps.h"
#include "Fuse/Target/ONNX/ExternalData.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/LineIterator.h"
#include "llvm/Support/Path.h"

using namespace mlir;
using namespace mlir::fuse;
namespace fs = llvm::sys::fs;

static std::optional<fs::UniqueID> identify(StringRef path) {
  fs::file_status status;
  if (fs::status(path, status) || !fs::is_regular_file(status))
    return std::nullopt;
  return status.getUniqueID();
}

InputFiles::InputFiles(const Source &source, const CompileOptions &options,
                       ModuleOp module) {
  add(source.name == Source::kStandardInput ? "-" : source.name);
  // The module does not refer to data that is small or unused.
  if (!source.bytes)
    for (const std::string &path : listExternalData(source.name))
      add(path);
  addWeights(module);
  for (const auto &[name, value] : options.pipeline) {
    if (name == "rules")
      addRules(value);
    else if (name == "tune-file")
      add(value);
  }
}

bool InputFiles::add(StringRef path) {
  if (path == "-")
    path = "/dev/stdin";
  std::optional<fs::UniqueID> id = identify(path);
  return id && paths.try_emplace(*id, path).second;
}

void InputFiles::addRules(StringRef path) {
  // mlir-pdll looks in the working folder, and beside the outermost file.
  StringRef folder = llvm::sys::path::parent_path(path);
  SmallVector<std::string> pending = {path.str()};
  while (!pending.empty()) {
    std::string next = pending.pop_back_val();
    if (!add(next))
      continue;
    auto text = llvm::MemoryBuffer::getFile(next);
    if (!text)
      continue;
    for (llvm::line_iterator line(**text); !line.is_at_end(); ++line) {
      if (!line->ltrim().starts_with("#include"))
        continue;
      StringRef included = line->split('"').second.split('"').first;
      SmallString<128> beside(folder);
      llvm::sys::path::append(beside, included);
      pending.append({included.str(), std::string(beside)});
    }
  }
}

void InputFiles::addWeights(Operation *root) {
  AttrTypeWalker walker;
  walker.addWalk([&](fgraph::FileAttr file) { add(file.getPath()); });
  root->walk([&](Operation *op) { walker.walk(op->getAttrDictionary()); });
}

llvm::Error InputFiles::checkOutputs(ArrayRef<std::string> outputs) const {
  for (StringRef output : outputs) {
    std::optional<fs::UniqueID> id = identify(output);
    auto input = id && output != "-" ? paths.find(*id) : paths.end();
    if (input != paths.end())
      return llvm::createStringError("will not write '" + output +
                                     "', which is the input '" + input->second +
                                     "'; name another output");
  }
  return llvm::Error::success();
}
