// The anchors of kernels.

#ifndef FUSE_DIALECT_TENSOR_IR_TENSORBASE_TD
#define FUSE_DIALECT_TENSOR_IR_TENSORBASE_TD

include "Fuse/Dialect/Tensor/IR/TensorDialect.td"
include "mlir/IR/EnumAttr.td"

// An anchor, with its row in the table that documents `ftensor.kernel`. Its
// file in lib/Dialect/Tensor/IR/Anchors says what it means.
class FTensor_AnchorCase<string symbol, int value, string keyword,
                         string yields, string receives>
    : I32EnumAttrCase<symbol, value, keyword> {
  string row = "    | `" # keyword # "` | " # yields # " | " # receives # " |";
}

// Values count up from 0, and stay as they are: bytecode stores them.
defvar FTensor_Anchors = [
  FTensor_AnchorCase<"Map", 0, "map", "(no prologue)", "nothing">,
  FTensor_AnchorCase<"Dense", 1, "dense", "`a, b1, b2, ...`",
                     "`sum(a * b1), sum(a * b2), ...`">,
  FTensor_AnchorCase<"Matmul", 2, "matmul", "the same", "the same">,
  FTensor_AnchorCase<"LayerNorm", 3, "layer_norm", "`x`",
                     "`(x - mean(x)) / sqrt(variance(x) + epsilon)`">,
  FTensor_AnchorCase<"RmsNorm", 4, "rms_norm", "`x`",
                     "`x / sqrt(mean(x * x) + epsilon)`">,
  FTensor_AnchorCase<"Softmax", 5, "softmax", "`x`",
                     "`exp(x) / sum(exp(x))`, and maybe its logarithm">,
  FTensor_AnchorCase<"Sum", 6, "sum", "`x`", "`sum(x)`">,
  FTensor_AnchorCase<"Mean", 7, "mean", "`x`", "`mean(x)`">,
  FTensor_AnchorCase<"Max", 8, "max", "`x`", "`max(x)`">,
  FTensor_AnchorCase<"Min", 9, "min", "`x`", "`min(x)`">,
  FTensor_AnchorCase<"Gather", 10, "gather", "`s0, s1, ...`",
                     "that element of the `table`">,
  FTensor_AnchorCase<"Attention", 11, "attention",
                     "`score, v`, and maybe `q, k`",
                     "`sum(softmax(score) * v)`, and maybe `softmax(score)`">,
  FTensor_AnchorCase<"GuardedAttention", 12, "guarded_attention", "the same",
                     "that sum, with 0 for a NaN softmax">,
  FTensor_AnchorCase<"Conv", 13, "conv", "`x, w`", "`sum(x * w)`">,
  FTensor_AnchorCase<"MaxPool", 14, "max_pool", "`x`", "`max(x)`">,
  FTensor_AnchorCase<"MeanPool", 15, "mean_pool", "`x`", "`mean(x)`">,
  FTensor_AnchorCase<"Concat", 16, "concat", "`x0, x1, ...`",
                     "that of the part which covers the position">,
  FTensor_AnchorCase<"SafeSoftmax", 17, "safe_softmax", "`x`",
                     "its softmax, with 0 in a row that is all -inf">,
  FTensor_AnchorCase<"SafeAttention", 18, "safe_attention",
                     "`score, v`, and maybe `q, k`",
                     "`sum(safe_softmax(score) * v)`">,
  FTensor_AnchorCase<"Prod", 19, "prod", "`x`", "`product(x)`">
];

def FTensor_Anchor
    : I32EnumAttr<"Anchor", "what a kernel is built around", FTensor_Anchors> {
  let cppNamespace = "::mlir::ftensor";
}

#endif // FUSE_DIALECT_TENSOR_IR_TENSORBASE_TD
