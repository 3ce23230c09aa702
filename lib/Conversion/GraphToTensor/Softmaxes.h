// The forms of softmax that take several graph ops, but one kernel.

#ifndef FUSE_LIB_CONVERSION_GRAPHTOTENSOR_SOFTMAXES_H
#define FUSE_LIB_CONVERSION_GRAPHTOTENSOR_SOFTMAXES_H

#include "mlir/IR/Operation.h"

namespace mlir::fuse {

enum class SoftmaxForm : uint8_t {
  Plain,
  Logarithm,
  /// 0 in a row that is all -inf.
  Safe,
};

struct SpelledSoftmax {
  /// Returns a softmax in place of the result. It is fit only to be converted,
  /// to a kernel of this form.
  Operation *join() const;

  SoftmaxForm form;
  /// An op whose operand is the input, and the last op.
  Operation *reader, *result;
  int64_t axis;
  Location loc;
};

SmallVector<SpelledSoftmax> findSpelledSoftmaxes(Operation *root);

} // namespace mlir::fuse

#endif // FUSE_LIB_CONVERSION_GRAPHTOTENSOR_SOFTMAXES_H
