// Groups constants by a hash, and compares the bytes of those that share one.

#include "EqualWeights.h"

#include "Fuse/Dialect/Graph/IR/ConstantData.h"
#include "Fuse/Dialect/Graph/IR/GraphOps.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/xxhash.h"

namespace mlir::fuse::onnx_import {

using fgraph::ConstantData;

/// Nothing for inline elements, which the context has made unique.
static std::optional<uint64_t> getHash(TypedAttr value) {
  if (auto file = dyn_cast<fgraph::FileAttr>(value))
    return file.getHash();
  if (auto resource = dyn_cast<DenseResourceElementsAttr>(value))
    return llvm::xxh3_64bits(llvm::toStringRef(resource.getData()));
  return std::nullopt;
}

static bool haveEqualBytes(TypedAttr lhs, TypedAttr rhs, Location loc) {
  FailureOr<ConstantData> first = ConstantData::load(lhs, loc),
                          second = ConstantData::load(rhs, loc);
  return succeeded(first) && succeeded(second) &&
         first->bytes() == second->bytes();
}

void shareEqualWeights(ModuleOp module) {
  DenseMap<std::pair<Type, uint64_t>, TypedAttr> byHash;
  DenseMap<Attribute, TypedAttr> replacements;
  module.walk([&](fgraph::ConstantOp constant) {
    TypedAttr value = constant.getValue();
    auto [replacement, isNew] = replacements.try_emplace(value, value);
    if (std::optional<uint64_t> hash = isNew ? getHash(value) : std::nullopt) {
      TypedAttr first =
          byHash.try_emplace({value.getType(), *hash}, value).first->second;
      if (first != value && haveEqualBytes(first, value, constant.getLoc()))
        replacement->second = first;
    }
    constant.setValueAttr(replacement->second);
  });
}

} // namespace mlir::fuse::onnx_import
