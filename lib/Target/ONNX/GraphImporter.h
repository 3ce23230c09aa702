// Imports the nodes of a graph and of its subgraphs, and keeps their values.

#ifndef FUSE_LIB_TARGET_ONNX_GRAPHIMPORTER_H
#define FUSE_LIB_TARGET_ONNX_GRAPHIMPORTER_H

#include "OperatorTable.h"

namespace mlir::fuse::onnx_import {

/// Serves every attempt to import one model.
struct LoadedModel {
  const ModelFile &file;
  const InlinedGraph &graph;
  OperatorTable operators = {};
  /// An initializer's data is read at its first use.
  std::map<const onnx::TensorProto *, TypedAttr> weights = {};
};

/// What importing a subgraph has shown. Finding it out again for each trial of
/// the graphs around it would take time exponential in their depth.
struct Findings {
  /// For a `then_branch`: the other branch gives other ranks.
  bool ranksDiffer = false;
  /// For a loop's body: the carried values and axes that an iteration changes.
  DenseSet<std::pair<size_t, size_t>> varying;
};

/// The names that a graph or its subgraphs read.
struct Reads {
  static Reads of(const InlinedGraph &graph);
  /// Whether it depends on an `If` that `name` is read.
  bool isConditional(StringRef name) const {
    return ever.contains(name) && !always.contains(name);
  }

  DenseSet<StringRef> ever, always;
};

/// Errors go to the builder, with the innermost node as their subject.
class GraphImporter {
public:
  GraphImporter(LoadedModel &model, OnnxBuilder &builder)
      : model(model), builder(builder) {}

  /// Opens the scope of a graph, whose inputs the caller must `define`.
  void enter(const InlinedGraph &graph) { scopes.push_back({&graph}); }
  void define(StringRef name, Value value) {
    scopes.back().values[name] = value;
  }
  /// Assumes that `size` equals the first of its name in the open scopes, and
  /// returns whether it does. Exporters reuse names for sizes that can differ.
  bool assumeName(StringRef name, const Size &size);
  /// Leaves that to the subgraphs that read `input`. For the others, callers
  /// feed a dummy of any size.
  void deferName(StringRef input, StringRef name, const Size &size) {
    deferred.push_back({input, name, size});
  }
  Tensor lookup(StringRef name);
  void addNode(const InlinedNode &inlined);

  /// Adds a subgraph where the builder stands. Returns its outputs, or nothing
  /// after an error.
  SmallVector<Tensor> addSubgraph(const InlinedGraph &graph,
                                  ArrayRef<Tensor> inputs);
  /// Notes that a subgraph never runs.
  void skip(const InlinedGraph &graph) { skipped.insert(&graph); }
  Findings &getFindings(const InlinedGraph &graph) { return findings[&graph]; }

  /// Whether a guard has chosen between branches of different ranks.
  bool assumesRanks() const;
  /// If an unsupported operator ended the import, lists all that may run.
  llvm::Error listUnsupported() const;

private:
  struct Scope {
    const InlinedGraph *graph;
    /// Its own values, and what it has made of those around it.
    llvm::StringMap<Value> values = {};
    llvm::StringMap<Size> namedSizes = {};
  };
  struct NamedSize {
    StringRef input, name;
    Size size;
  };

  Value find(StringRef name);
  Value loadInitializer(const onnx::TensorProto *proto);

  LoadedModel &model;
  OnnxBuilder &builder;
  std::vector<Scope> scopes;
  std::vector<NamedSize> deferred;
  DenseSet<const InlinedGraph *> skipped;
  std::map<const InlinedGraph *, Findings> findings;
  bool hasMetUnsupported = false;
};

} // namespace mlir::fuse::onnx_import

#endif // FUSE_LIB_TARGET_ONNX_GRAPHIMPORTER_H
