// What the attention operators of all domains are built from.

#ifndef FUSE_LIB_TARGET_ONNX_ATTENTION_H
#define FUSE_LIB_TARGET_ONNX_ATTENTION_H

#include "Node.h"

namespace mlir::fuse::onnx_import {

constexpr double kMasked = -std::numeric_limits<double>::infinity();

/// Views [batch, length, heads * depth] as [batch, length, heads, depth].
Tensor splitHeads(OnnxBuilder &b, const Tensor &input, int64_t heads);
/// The same, as [batch, heads, length, depth]. Rank 4 is that already.
Tensor toHeadsFirst(OnnxBuilder &b, const Tensor &input, int64_t heads);
/// From [batch, heads, length, depth] to [batch, length, heads * depth].
Tensor mergeHeads(OnnxBuilder &b, const Tensor &input);
/// Repeats each head of the keys or values for its group of query heads.
Tensor repeatHeads(OnnxBuilder &b, const Tensor &input, const Size &heads);

/// What a boolean mask adds to the scores: 0 where it is true, else `masked`.
/// Build masks before the scores, since a sum joins the last kernel it reads.
Tensor toBias(OnnxBuilder &b, const Tensor &isAllowed, Type type,
              double masked = kMasked);
/// `query * key^T * scale`, with the heads first. As in com.microsoft, a scale
/// of 0 stands for 1 / sqrt(depth).
Tensor getScores(OnnxBuilder &b, const Tensor &query, const Tensor &key,
                 double scale);
/// `cap * tanh(scores / cap)`, if `cap` is positive.
Tensor capScores(OnnxBuilder &b, const Tensor &scores, double cap);

/// The rotary embedding of `x`, which has rank 4. The tables broadcast to it
/// but for their last axis, which has an angle for each pair of features. The
/// features beyond those pairs stay as they are.
Tensor rotateFeatures(OnnxBuilder &b, const Tensor &x, const Tensor &cos,
                      const Tensor &sin, bool isInterleaved);

} // namespace mlir::fuse::onnx_import

#endif // FUSE_LIB_TARGET_ONNX_ATTENTION_H
