// RUN: fuse-opt %s --split-input-file --verify-diagnostics --fuse-decompose-attention --mlir-print-local-scope | FileCheck %s

#loop = #ftensor.inner_loop<micro_kernel = <"multiply_add", [1, 8, 1], f32 * f32 -> f32>>
#pairs = #ftensor.inner_loop<micro_kernel = <"multiply_add", [1, 8, 2], bf16 * bf16 -> f32>>
#maps = [affine_map<(q, f, k, d) -> (d, q)>, affine_map<(q, f, k, d) -> (k, d)>, affine_map<(q, f, k, d) -> (k, f)>,
         affine_map<(q, f, k, d) -> (q, k)>,
         affine_map<(q, f, k, d) -> (f, q)>, affine_map<(q, f, k, d) -> (q)>, affine_map<(q, f, k, d) -> (q)>]

// CHECK-LABEL: @register_tiles
// CHECK:       %[[SKIPS:.+]] = scf.if {{.+}} -> (i1)
// CHECK:       scf.if %[[SKIPS]]
// CHECK:       } else {
// CHECK:         linalg.contract {{.+}} vector = [6, 8, 1]>} ins({{.+}} : tensor<11x4xf32>, tensor<4x8xf32>)
// The mask has five queries, and is transposed into eight lanes.
// CHECK:         ins({{.+}} : tensor<5x11xf32>) outs({{.+}} : tensor<11x5xf32>) {{.+}} vector = [4, 4]>
// CHECK:         levels = [<peeled [6, 0]>, <tail [1, 0]>, <peeled [1, 8]>]
// CHECK-NEXT:    ^bb0
// CHECK-NEXT:      arith.addf
// CHECK:         math.exp
// Five pairs of keys, and the eleventh in f32.
// CHECK:         ins({{.+}} : tensor<5x3xi32>, tensor<5x8xi32>)
// CHECK:           ftensor.dot
// CHECK:         linalg.contract {{.+}} : tensor<1x3xf32>, tensor<1x8xf32>)
// CHECK-NOT:   ftensor.online_attention
func.func @register_tiles(%q: tensor<4x8xf32>, %k: tensor<11x4xf32>, %v: tensor<11x3xf32>, %mask: tensor<5x11xf32>,
                          %sums: tensor<3x8xf32>, %maxima: tensor<8xf32>, %totals: tensor<8xf32>) -> tensor<3x8xf32> {
  %0:3 = ftensor.online_attention maps #maps product(%q, %k : tensor<4x8xf32>, tensor<11x4xf32>)
      values(%v : tensor<11x3xf32>) inputs(%mask : tensor<5x11xf32>)
      outs(%sums, %maxima, %totals : tensor<3x8xf32>, tensor<8xf32>, tensor<8xf32>)
      attributes {ftensor.strategy = #ftensor.attention_strategy<queries = 8, keys = 16, tile_rows = 6,
        lower_tiles = [1], scores = #loop, sums = #pairs, transpose = 4, skip_masked = true>} {
  ^bb0(%product: f32, %m: f32):
    %score = arith.addf %product, %m : f32
    ftensor.yield %score : f32
  } -> tensor<3x8xf32>, tensor<8xf32>, tensor<8xf32>
  return %0#0 : tensor<3x8xf32>
}

// -----

#maps = [affine_map<(b, q, f, k) -> (k, b, f)>, affine_map<(b, q, f, k) -> (k)>,
         affine_map<(b, q, f, k) -> (b, f, q)>, affine_map<(b, q, f, k) -> (b, q)>, affine_map<(b, q, f, k) -> (b, q)>]

// CHECK-LABEL: @one_query
// CHECK-NOT:   linalg.contract
// CHECK:       ins({{.+}} : tensor<9x32xf32>, tensor<9x1xf32>) {{.+}} vector = [16, 1, 1]>
// CHECK:       tensor.insert_slice {{.+}} : tensor<32x1xf32> into tensor<1x32x1xf32>
func.func @one_query(%v: tensor<9x1x32xf32>, %scores: tensor<9xf32>, %sums: tensor<1x32x1xf32>,
                     %maxima: tensor<1x1xf32>, %totals: tensor<1x1xf32>) -> tensor<1x32x1xf32> {
  %0:3 = ftensor.online_attention guarded maps #maps values(%v : tensor<9x1x32xf32>) inputs(%scores : tensor<9xf32>)
      outs(%sums, %maxima, %totals : tensor<1x32x1xf32>, tensor<1x1xf32>, tensor<1x1xf32>)
      attributes {ftensor.strategy = #ftensor.attention_strategy<queries = 1, keys = 16, vector = 8, sum_vector = 16>} {
  ^bb0(%score: f32):
    ftensor.yield %score : f32
  } -> tensor<1x32x1xf32>, tensor<1x1xf32>, tensor<1x1xf32>
  return %0#0 : tensor<1x32x1xf32>
}

func.func private @declaration()

// -----

#maps = [affine_map<(q, f, k) -> (k, f)>, affine_map<(q, f, k) -> (k)>,
         affine_map<(q, f, k) -> (f, q)>, affine_map<(q, f, k) -> (q)>, affine_map<(q, f, k) -> (q)>]

func.func @untiled(%v: tensor<?x4xf32>, %scores: tensor<?xf32>, %sums: tensor<4x1xf32>, %lane: tensor<1xf32>) {
  // expected-error @+1 {{is not one tile of its strategy, with one batch, 1 queries and 1 to 16 keys}}
  %0:3 = ftensor.online_attention maps #maps values(%v : tensor<?x4xf32>) inputs(%scores : tensor<?xf32>)
      outs(%sums, %lane, %lane : tensor<4x1xf32>, tensor<1xf32>, tensor<1xf32>)
      attributes {ftensor.strategy = #ftensor.attention_strategy<queries = 1, keys = 16>} {
  ^bb0(%score: f32):
    ftensor.yield %score : f32
  } -> tensor<4x1xf32>, tensor<1xf32>, tensor<1xf32>
  return
}

func.func @no_strategy(%v: tensor<2x4xf32>, %scores: tensor<2xf32>, %sums: tensor<4x1xf32>, %lane: tensor<1xf32>) {
  // expected-error @+1 {{needs an #ftensor.attention_strategy}}
  %0:3 = ftensor.online_attention maps #maps values(%v : tensor<2x4xf32>) inputs(%scores : tensor<2xf32>)
      outs(%sums, %lane, %lane : tensor<4x1xf32>, tensor<1xf32>, tensor<1xf32>) {
  ^bb0(%score: f32):
    ftensor.yield %score : f32
  } -> tensor<4x1xf32>, tensor<1xf32>, tensor<1xf32>
  return
}
