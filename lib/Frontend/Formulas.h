// What more than one source dialect needs, and no single graph op does.

#ifndef FUSE_LIB_FRONTEND_FORMULAS_H
#define FUSE_LIB_FRONTEND_FORMULAS_H

#include "Draft.h"

namespace mlir::fuse {

/// The same bits, as an unsigned integer.
Value asUnsigned(Draft &graph, Value x);

struct Extremum {
  bool isMax;
  /// Whether the result is NaN only if every term is.
  bool ignoresNan = false;

  Value of(Draft &graph, Value a, Value b) const;
  Value along(Draft &graph, Value x, ArrayRef<int64_t> axes,
              bool keepDims) const;
  /// Given `reduce`, which finds this extremum but lets NaN through.
  Value through(Draft &graph, Value x, function_ref<Value(Value)> reduce) const;
};

/// The batched matrix product, as a dense layer if each batch has the same
/// `rhs`. Both have the whole batch.
Value multiplyMatrices(Draft &graph, Value lhs, Value rhs);

/// `outer`, with `inner` in it at `offsets`.
Value insertSlice(Draft &graph, Value inner, Value outer,
                  ArrayRef<Size> offsets);

/// `tensor` between `before` and `after` copies of `filler` along each axis.
Value pad(Draft &graph, Value tensor, Value filler, ArrayRef<Size> before,
          ArrayRef<Size> after);

/// The attributes that convolution and pooling share.
struct Sliding {
  SmallVector<int64_t> strides, dilations, pads;
  bool channelsFirst = false;

  /// Takes over what `pad` put around the spatial `axes` of `image`, if it is
  /// what the op would pad with, and returns the bare image.
  Value absorbPadding(Value image, ArrayRef<int64_t> axes, bool isMaxPool);

  template <typename OpTy, typename Window>
  Value create(Draft &graph, Value image, const Window &window) const {
    return graph.create<OpTy>(image, window, strides, dilations, pads,
                              channelsFirst);
  }
};

} // namespace mlir::fuse

#endif // FUSE_LIB_FRONTEND_FORMULAS_H
