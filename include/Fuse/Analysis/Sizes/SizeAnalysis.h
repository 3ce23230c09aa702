// Reads the sizes of a function's tensors and `index` values as symbolic sizes.

#ifndef FUSE_ANALYSIS_SIZES_SIZEANALYSIS_H
#define FUSE_ANALYSIS_SIZES_SIZEANALYSIS_H

#include "Fuse/Analysis/Sizes/SizeEmitter.h"

namespace mlir::fuse {

/// Is told of ops in their order, by a pass that walks a function or by a front
/// end that builds one. Every size that it knows can be computed where its
/// emitter inserts. The others are invalid.
class SizeAnalysis {
public:
  SizeAnalysis(const OpBuilder &builder, Location loc)
      : emitter(table, builder, loc) {}

  /// All that an analysis knows and has emitted at one time. What it learns in
  /// a region that may not run must be forgotten after that.
  class Checkpoint {
  public:
    explicit Checkpoint(SizeAnalysis &analysis);
    ~Checkpoint();

    /// Sizes that were made since are void, unless they are `isOlder`.
    void restore() const;
    /// Whether `size` is valid, and has only atoms that existed then.
    bool isOlder(const Size &size) const;

  private:
    SizeAnalysis &analysis;
    std::unique_ptr<SizeAnalysis> saved;
  };

  SizeTable &getTable() { return table; }
  SizeEmitter &getEmitter() { return emitter; }

  /// Whether `op` is `tensor.dim`, or pure arithmetic on scalars.
  static bool isSizeOp(Operation *op);

  /// Makes atoms of a scalar, or of a tensor's dynamic dimensions, that the
  /// emitter's ops can see. Messages call it `name`.
  void addSource(Value value, const Twine &name);
  void setShape(Value tensor, ArrayRef<Size> shape);
  /// Learns the results of a size op, or of an op that can reify its shapes.
  void visit(Operation *op);

  Size getSize(OpFoldResult index);
  Size getSize(Value tensor, int64_t axis);
  SymbolicShape getShape(Value tensor);
  /// The comparisons that an `i1` is the disjunction of, if it is one.
  std::optional<SmallVector<Comparison, 1>> getCondition(Value flag);

  /// A value for a valid size, which `getSize` reads back.
  Value materialize(const Size &size);
  /// A value that is equal to `scalar` and comes from the emitter, or null.
  Value hoist(Value scalar);
  /// Adds arithmetic that the algebra cannot express, such as on floats. The
  /// operands come from the emitter.
  template <typename OpTy, typename... Args>
  Value compute(Args &&...args) {
    return adopt(emitter.draft<OpTy>(std::forward<Args>(args)...));
  }

private:
  SizeAnalysis(const SizeAnalysis &) = default;

  Size interpret(Operation *op);
  Value adopt(Operation *op);
  Attribute getExample(Value scalar);

  SizeTable table;
  SizeEmitter emitter;
  DenseMap<Value, SymbolicShape> shapes;
  DenseMap<Value, Size> sizes;
  /// For the scalars that are no `index`.
  DenseMap<Value, Value> hoisted;
  DenseMap<Value, Attribute> examples;
  /// Of the integers among the sources.
  DenseMap<Value, StringAttr> names;
};

} // namespace mlir::fuse

#endif // FUSE_ANALYSIS_SIZES_SIZEANALYSIS_H
