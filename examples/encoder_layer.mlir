// A BERT-style encoder layer of MiniLM's size, for any batch and length, with
// its weights as arguments. The locations name the nodes in reports.
//
//   fuse-run examples/encoder_layer.mlir --shape=x:1x128x384 --report --verify

!scalar = tensor<f32>
!features = tensor<384xf32>
!square = tensor<384x384xf32>
!tokens = tensor<?x?x384xf32>
!per_token = tensor<?x?x1xf32>
!wide = tensor<?x?x1536xf32>
!split = tensor<?x?x12x32xf32>
!heads = tensor<?x12x?x32xf32>
!keys = tensor<?x12x32x?xf32>
!scores = tensor<?x12x?x?xf32>

func.func @main(
    %x: !tokens {fuse.name = "x", fuse.dims = ["batch", "length", ""]},
    %query_weights: !square {fuse.name = "query_weights"},
    %query_bias: !features {fuse.name = "query_bias"},
    %key_weights: !square {fuse.name = "key_weights"},
    %key_bias: !features {fuse.name = "key_bias"},
    %value_weights: !square {fuse.name = "value_weights"},
    %value_bias: !features {fuse.name = "value_bias"},
    %out_weights: !square {fuse.name = "out_weights"},
    %out_bias: !features {fuse.name = "out_bias"},
    %norm1_scale: !features {fuse.name = "norm1_scale"},
    %norm1_shift: !features {fuse.name = "norm1_shift"},
    %up_weights: tensor<384x1536xf32> {fuse.name = "up_weights"},
    %up_bias: tensor<1536xf32> {fuse.name = "up_bias"},
    %down_weights: tensor<1536x384xf32> {fuse.name = "down_weights"},
    %down_bias: !features {fuse.name = "down_bias"},
    %norm2_scale: !features {fuse.name = "norm2_scale"},
    %norm2_shift: !features {fuse.name = "norm2_shift"})
    -> (!tokens {fuse.name = "y"}) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %batch = tensor.dim %x, %c0 : !tokens
  %length = tensor.dim %x, %c1 : !tokens
  %half = fgraph.constant dense<0.5> : !scalar
  %one = fgraph.constant dense<1.0> : !scalar
  %sqrt_2 = fgraph.constant dense<1.41421356> : !scalar
  %sqrt_32 = fgraph.constant dense<5.65685425> : !scalar
  %epsilon = fgraph.constant dense<1.0e-5> : !scalar

  // Queries, keys and values, each split into 12 heads of 32.
  %query.dense = fgraph.dense %x, %query_weights : (!tokens, !square) -> !tokens loc("query.dense")
  %query = fgraph.add %query.dense, %query_bias : (!tokens, !features) -> !tokens loc("query")
  %query.split = fgraph.reshape %query [%batch, %length, 12, 32] : !tokens -> !split loc("query.split")
  %query.heads = fgraph.transpose %query.split [0, 2, 1, 3] : !split -> !heads loc("query.heads")
  %key.dense = fgraph.dense %x, %key_weights : (!tokens, !square) -> !tokens loc("key.dense")
  %key = fgraph.add %key.dense, %key_bias : (!tokens, !features) -> !tokens loc("key")
  %key.split = fgraph.reshape %key [%batch, %length, 12, 32] : !tokens -> !split loc("key.split")
  %key.heads = fgraph.transpose %key.split [0, 2, 3, 1] : !split -> !keys loc("key.heads")
  %value.dense = fgraph.dense %x, %value_weights : (!tokens, !square) -> !tokens loc("value.dense")
  %value = fgraph.add %value.dense, %value_bias : (!tokens, !features) -> !tokens loc("value")
  %value.split = fgraph.reshape %value [%batch, %length, 12, 32] : !tokens -> !split loc("value.split")
  %value.heads = fgraph.transpose %value.split [0, 2, 1, 3] : !split -> !heads loc("value.heads")

  // Attention.
  %scores = fgraph.matmul %query.heads, %key.heads : (!heads, !keys) -> !scores loc("scores")
  %scores.scaled = fgraph.div %scores, %sqrt_32 : (!scores, !scalar) -> !scores loc("scores.scaled")
  %softmax = fgraph.softmax %scores.scaled axis 3 : !scores loc("softmax")
  %context = fgraph.matmul %softmax, %value.heads : (!scores, !heads) -> !heads loc("context")
  %context.split = fgraph.transpose %context [0, 2, 1, 3] : !heads -> !split loc("context.split")
  %context.merged = fgraph.reshape %context.split [%batch, %length, 384] : !split -> !tokens loc("context.merged")
  %out.dense = fgraph.dense %context.merged, %out_weights : (!tokens, !square) -> !tokens loc("out.dense")
  %out = fgraph.add %out.dense, %out_bias : (!tokens, !features) -> !tokens loc("out")
  %residual1 = fgraph.add %out, %x : !tokens loc("residual1")

  // A layer norm in primitives, as exporters write it.
  %norm1.mean = fgraph.mean %residual1 axes [2] keep_dims : !tokens -> !per_token loc("norm1.mean")
  %norm1.centered = fgraph.sub %residual1, %norm1.mean : (!tokens, !per_token) -> !tokens loc("norm1.centered")
  %norm1.squared = fgraph.mul %norm1.centered, %norm1.centered : !tokens loc("norm1.squared")
  %norm1.variance = fgraph.mean %norm1.squared axes [2] keep_dims : !tokens -> !per_token loc("norm1.variance")
  %norm1.padded = fgraph.add %norm1.variance, %epsilon : (!per_token, !scalar) -> !per_token loc("norm1.padded")
  %norm1.deviation = fgraph.sqrt %norm1.padded : !per_token loc("norm1.deviation")
  %norm1.unit = fgraph.div %norm1.centered, %norm1.deviation : (!tokens, !per_token) -> !tokens loc("norm1.unit")
  %norm1.scaled = fgraph.mul %norm1.unit, %norm1_scale : (!tokens, !features) -> !tokens loc("norm1.scaled")
  %norm1 = fgraph.add %norm1.scaled, %norm1_shift : (!tokens, !features) -> !tokens loc("norm1")

  // The feed-forward layers, with GELU in primitives.
  %up.dense = fgraph.dense %norm1, %up_weights : (!tokens, tensor<384x1536xf32>) -> !wide loc("up.dense")
  %up = fgraph.add %up.dense, %up_bias : (!wide, tensor<1536xf32>) -> !wide loc("up")
  %gelu.scaled = fgraph.div %up, %sqrt_2 : (!wide, !scalar) -> !wide loc("gelu.scaled")
  %gelu.erf = fgraph.erf %gelu.scaled : !wide loc("gelu.erf")
  %gelu.shifted = fgraph.add %gelu.erf, %one : (!wide, !scalar) -> !wide loc("gelu.shifted")
  %gelu.gated = fgraph.mul %up, %gelu.shifted : !wide loc("gelu.gated")
  %gelu = fgraph.mul %gelu.gated, %half : (!wide, !scalar) -> !wide loc("gelu")
  %down.dense = fgraph.dense %gelu, %down_weights : (!wide, tensor<1536x384xf32>) -> !tokens loc("down.dense")
  %down = fgraph.add %down.dense, %down_bias : (!tokens, !features) -> !tokens loc("down")
  %residual2 = fgraph.add %down, %norm1 : !tokens loc("residual2")

  // A layer norm as one op.
  %norm2 = fgraph.layer_norm %residual2 scale %norm2_scale shift %norm2_shift axis 2 epsilon 1.0e-5 : (!tokens, !features, !features) -> !tokens loc("norm2")
  return %norm2 : !tokens
}
