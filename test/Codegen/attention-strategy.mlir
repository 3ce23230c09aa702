// REQUIRES: x86
// DEFINE: %{kernels} = fuse-opt %s --fuse-graph-to-tensor --ftensor-fuse-kernels
// DEFINE: %{select} = fuse-opt --mlir-print-local-scope --fuse-select-strategy
// RUN: %{kernels} --fuse-choose-target=cpu=x86-64-v3 | %{select} | FileCheck %s --check-prefixes=CHECK,V3
// RUN: %{kernels} --fuse-choose-target=cpu=znver4 | %{select}=bf16 | FileCheck %s --check-prefixes=CHECK,ZEN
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

// The keys of a depth are neighbours, so the vectors lie along them.
// CHECK-LABEL: @one_query(
// V3:          attention_strategy<queries = 1, keys = 192, vector = 16, sum_vector = 32>
// ZEN:         attention_strategy<queries = 1, keys = 192, vector = 32, sum_vector = 64>
func.func @one_query(%q: tensor<1x32xf32>, %k: tensor<32x500xf32>, %v: tensor<500x4xf32>) -> tensor<1x4xf32> {
  %0 = fgraph.matmul %q, %k : (tensor<1x32xf32>, tensor<32x500xf32>) -> tensor<1x500xf32>
  %1 = fgraph.softmax %0 axis 1 : tensor<1x500xf32>
  %2 = fgraph.matmul %1, %v : (tensor<1x500xf32>, tensor<500x4xf32>) -> tensor<1x4xf32>
  return %2 : tensor<1x4xf32>
}
