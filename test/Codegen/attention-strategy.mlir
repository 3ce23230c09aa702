// REQUIRES: x86
// DEFINE: %{kernels} = fuse-opt %s --fuse-graph-to-tensor --ftensor-fuse-kernels
// DEFINE: %{select} = fuse-opt --mlir-print-local-scope --fuse-select-strategy
// RUN: %{kernels} --fuse-choose-target=cpu=x86-64-v3 | %{select} | FileCheck %s --check-prefixes=CHECK,V3
// RUN: %{kernels} --fuse-choose-target=cpu=znver4 | %{select}=bf16 | FileCheck %s --check-prefixes=CHECK,ZEN
// RUN: %{kernels} --fuse-choose-target=cpu=znver5 | %{select} | FileCheck %s --check-prefix=ZEN5
// RUN: %{kernels} | %{select}=vectorize=false | FileCheck %s --check-prefix=SCALAR

// 70 queries waste fewer lanes in tasks of 32 than of 64. An odd depth is not taken in pairs.
// CHECK-LABEL: @masked(
// V3:          attention_strategy<queries = 16, keys = 192, tile_rows = 6, lower_tiles = [2, 1],
// ZEN:         attention_strategy<queries = 32, keys = 192, tile_rows = 12, lower_tiles = [2, 1],
// CHECK-SAME:  scores = <micro_kernel = <"multiply_add"
// ZEN-SAME:    sums = <micro_kernel = <"vdpbf16ps"
// CHECK-SAME:  transpose = 8, skip_masked = true>
// SCALAR:      attention_strategy<queries = 1, keys = 192>
func.func @masked(%q: tensor<70x33xf32>, %k: tensor<33x500xf32>, %v: tensor<500x4xf32>,
                  %mask: tensor<500xf32>) -> tensor<70x4xf32> {
  %0 = fgraph.matmul %q, %k : (tensor<70x33xf32>, tensor<33x500xf32>) -> tensor<70x500xf32>
  %1 = fgraph.add %mask, %0 : (tensor<500xf32>, tensor<70x500xf32>) -> tensor<70x500xf32>
  %2 = fgraph.softmax %1 axis 1 : tensor<70x500xf32>
  %3 = fgraph.matmul %2, %v : (tensor<70x500xf32>, tensor<500x4xf32>) -> tensor<70x4xf32>
  return %3 : tensor<70x4xf32>
}

// These keys are transposed, so no vector lies along their depth.
// CHECK-LABEL: @one_query(
// V3:          attention_strategy<queries = 1, keys = 192, vector = 16, sum_vector = 32>
// ZEN:         attention_strategy<queries = 1, keys = 192, vector = 32, sum_vector = 64>
func.func @one_query(%q: tensor<1x32xf32>, %k: tensor<32x500xf32>, %v: tensor<500x4xf32>) -> tensor<1x4xf32> {
  %0 = fgraph.matmul %q, %k : (tensor<1x32xf32>, tensor<32x500xf32>) -> tensor<1x500xf32>
  %1 = fgraph.softmax %0 axis 1 : tensor<1x500xf32>
  %2 = fgraph.matmul %1, %v : (tensor<1x500xf32>, tensor<500x4xf32>) -> tensor<1x4xf32>
  return %2 : tensor<1x4xf32>
}

!q = tensor<3x?x64xf32>
!kv = tensor<?x64xf32>

// Three heads share their keys, behind a causal mask.
// CHECK-LABEL: @decoder(
// CHECK:       variants<loop = 1, up_to = [8], strategies = [#ftensor.decoding_strategy<keys = 256,
// CHECK-SAME:  split_from = [64, 256, 1024, 4096, 16384], tile_rows = 3,
// V3-SAME:     tile_keys = 2, depth_vector = 8, tile_features = 16,
// ZEN-SAME:    tile_keys = 4, depth_vector = 16, tile_features = 64,
// CHECK-SAME:  streams = 4>, #ftensor.attention_strategy<{{.+}} bound_keys = true>]>
// ZEN5:        decoding_strategy<{{[^>]+}} streams = 1>
func.func @decoder(%q: !q, %k: !kv, %v: !kv, %at: tensor<?xi64>, %of: tensor<?xi64>, %m: index, %n: index) -> !q {
  %out = tensor.empty(%m) : !q
  %y = ftensor.kernel attention loops [3, %m, 64, %n, 64] over [3, 4]
    prologue(%s: f32, %a = %q[d0, d1, d4] : !q, %b = %k[d3, d4] : !kv, %c = %v[d3, d2] : !kv,
             %query = %at[d1] : tensor<?xi64>, %key = %of[d3] : tensor<?xi64>) {
      %masked = fgraph.constant 0xFF800000 : f32
      %sees = fgraph.compare le %key, %query : (i64, i64) -> i1
      %score = fgraph.select %sees, %s, %masked : (i1, f32, f32) -> f32
      ftensor.yield %score, %c, %a, %b : f32, f32, f32, f32
    }
    epilogue(%mean: f32) {
      ftensor.yield %mean : f32
    }
    outs(%out[d0, d1, d2] : !q)
  return %y : !q
}

// With a query for each key, there is no variant for few.
// CHECK-LABEL: @encoder(
// CHECK:       ftensor.strategy = #ftensor.attention_strategy<{{.+}} transpose = 8>
func.func @encoder(%q: !kv, %k: !kv, %v: !kv, %n: index) -> !kv {
  %out = tensor.empty(%n) : !kv
  %y = ftensor.kernel attention loops [%n, 64, %n, 64] over [2, 3]
    prologue(%s: f32, %a = %q[d0, d3] : !kv, %b = %k[d2, d3] : !kv, %c = %v[d2, d1] : !kv) {
      ftensor.yield %s, %c, %a, %b : f32, f32, f32, f32
    }
    epilogue(%mean: f32) {
      ftensor.yield %mean : f32
    }
    outs(%out[d0, d1] : !kv)
  return %y : !kv
}
