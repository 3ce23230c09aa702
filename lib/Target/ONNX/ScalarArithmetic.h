// What graph ops make of single numbers that follow from the inputs' shapes.

#ifndef FUSE_LIB_TARGET_ONNX_SCALARARITHMETIC_H
#define FUSE_LIB_TARGET_ONNX_SCALARARITHMETIC_H

#include "Fuse/Analysis/Sizes/SizeChecks.h"
#include "Fuse/Dialect/Graph/IR/GraphOps.h"

namespace mlir::fuse::onnx_import {

/// One element of a tensor, or neither field if it is unknown.
struct Scalar {
  /// For an integer, a boolean, or a float that is exactly this whole number.
  Size whole = Size::invalid();
  /// For any other float: an f64, or an f32 that holds a narrower type's value.
  Value real = nullptr;

  explicit operator bool() const { return whole.isValid() || real; }
};

/// Whole numbers stay in the algebra of sizes, so that a length is still known
/// as itself after a trip through floats. The rest is computed before each
/// call, with the roundings that the graph has.
class ScalarArithmetic {
public:
  /// Without `mayAssume`, what would need a guard is unknown, except that a
  /// size fits an i32.
  ScalarArithmetic(SizeChecks &checks, bool mayAssume)
      : checks(checks), sizes(checks.getAnalysis()), table(sizes.getTable()),
        mayAssume(mayAssume) {}

  /// Whether `condition` holds in every call that this compilation serves.
  bool holds(Condition condition);
  std::optional<int64_t> settle(const Size &size);

  Scalar read(Attribute element);
  /// `number` as a value of `type`: wrapped around or rounded.
  Scalar convert(const Size &number, Type type);
  /// The result of an elementwise op.
  Scalar apply(Operation *op, ArrayRef<Scalar> operands);

  Scalar cast(const Scalar &x, Type from, Type to);
  Scalar add(const Scalar &x, const Scalar &y, Type type);
  Scalar multiply(const Scalar &x, const Scalar &y, Type type);
  Scalar divide(const Scalar &x, const Scalar &y, Type type);
  Scalar min(const Scalar &x, const Scalar &y, Type type);
  Scalar max(const Scalar &x, const Scalar &y, Type type);
  Scalar compare(fgraph::Predicate predicate, const Scalar &x, const Scalar &y,
                 Type type);
  Scalar select(const Scalar &flag, const Scalar &x, const Scalar &y,
                Type type);

private:
  /// `whole` if that is valid, and else the result of the op on floats.
  template <typename RealOp>
  Scalar compute(ArrayRef<Scalar> operands, Type type,
                 const Size &whole = Size::invalid());
  Size divideIntegers(const Size &x, const Size &y);
  Scalar power(const Scalar &x, const Scalar &y, Type type);
  Size truncate(Value real, IntegerType type);
  Size wrap(const Size &number, IntegerType type);
  Value toReal(const Scalar &x, Type type);
  Value getReal(double value, Type type);
  Scalar round(Value real, Type type);
  Size toSize(Value integer);

  SizeChecks &checks;
  SizeAnalysis &sizes;
  SizeTable &table;
  bool mayAssume;
};

} // namespace mlir::fuse::onnx_import

#endif // FUSE_LIB_TARGET_ONNX_SCALARARITHMETIC_H
