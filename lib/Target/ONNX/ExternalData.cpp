// A model must not make Fuse read just any file. Its data lies in its folder,
// or else where the cache of a model hub keeps both:
//
//   CACHE/REPO/snapshots/REVISION/FILE   links to
//   CACHE/REPO/blobs/ETAG                which is the file, or links to
//   CACHE/blobs/HA/HASH                  which all repositories share

#include "Fuse/Target/ONNX/ExternalData.h"

#include "ModelFile.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/MemoryBuffer.h"
#include "llvm/Support/Path.h"

#include <filesystem>

using namespace mlir;
using namespace mlir::fuse;
using namespace mlir::fuse::onnx_import;
namespace path = llvm::sys::path;

/// As many as Linux follows.
static constexpr size_t kMaxLinks = 40;

/// The real folder of `file`, and of each file that its links lead through.
static SmallVector<std::string> getFoldersOfLinks(std::filesystem::path file) {
  SmallVector<std::string> folders;
  for (std::error_code code; !code && folders.size() < kMaxLinks;) {
    std::filesystem::path folder = canonical(file.parent_path(), code);
    if (code)
      break;
    folders.push_back(folder);
    file = folder / read_symlink(file, code);
  }
  return folders;
}

static bool isWithin(StringRef file, StringRef folder) {
  return file.consume_front(folder.rtrim('/')) && file.starts_with("/");
}

/// The cache, if `file` is one of its shared blobs.
static std::optional<StringRef> getCacheOfBlob(StringRef file) {
  StringRef hash = path::filename(file), shard = path::parent_path(file);
  StringRef store = path::parent_path(shard);
  if (path::filename(store) != "blobs" ||
      path::filename(shard) != hash.take_front(2) ||
      !llvm::all_of(hash, llvm::isHexDigit))
    return std::nullopt;
  return path::parent_path(store);
}

llvm::Expected<std::string> fuse::findExternalData(StringRef location,
                                                   StringRef modelPath) {
  auto outside = [&] {
    return makeError("its data file '{0}' is outside the model's folder",
                     location);
  };
  SmallString<256> relative(location), real;
  path::remove_dots(relative, /*remove_dot_dot=*/true);
  if (path::is_absolute(relative) || *path::begin(relative) == "..")
    return outside();

  StringRef folder = path::parent_path(modelPath);
  if (llvm::sys::fs::real_path(folder + "/" + relative, real) ||
      !llvm::sys::fs::is_regular_file(real))
    return makeError("its data file '{0}/{1}' is missing", folder, relative);
  std::optional<StringRef> cache = getCacheOfBlob(real);
  for (const std::string &home : getFoldersOfLinks(modelPath.str()))
    if (isWithin(real, home) || (cache && isWithin(home, *cache)))
      return std::string(real);
  return outside();
}

namespace {
/// Collects the locations of a model's tensors.
struct Locations {
  void add(const onnx::TensorProto &tensor) {
    for (const onnx::StringStringEntryProto &entry : tensor.external_data())
      if (entry.key() == "location" && !entry.value().empty())
        found.insert(entry.value());
  }
  void add(const onnx::NodeProto &node) {
    for (const onnx::AttributeProto &attribute : node.attribute()) {
      add(attribute.t());
      add(attribute.g());
    }
  }
  void add(const onnx::GraphProto &graph) {
    addAll(graph.initializer());
    addAll(graph.node());
  }
  void add(const onnx::FunctionProto &function) { addAll(function.node()); }

  template <typename Messages>
  void addAll(const Messages &messages) {
    for (const auto &message : messages)
      add(message);
  }

  std::set<std::string> found;
};
} // namespace

std::set<std::string> fuse::listExternalData(StringRef modelPath) {
  auto file = llvm::MemoryBuffer::getFile(modelPath, /*IsText=*/false,
                                          /*RequiresNullTerminator=*/false);
  std::optional<ModelFile> model =
      file ? llvm::expectedToOptional(
                 ModelFile::parse((*file)->getBuffer(), modelPath))
           : std::nullopt;
  if (!model)
    return {};
  Locations locations;
  locations.add(model->proto.graph());
  locations.addAll(model->proto.functions());

  std::set<std::string> paths;
  for (const std::string &location : locations.found) {
    SmallString<256> joined(path::parent_path(modelPath)), relative(location);
    path::remove_dots(relative, /*remove_dot_dot=*/true);
    path::append(joined, relative);
    paths.emplace(joined.str());
  }
  return paths;
}
