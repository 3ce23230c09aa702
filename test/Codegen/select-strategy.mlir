// REQUIRES: x86
// DEFINE: %{kernels} = fuse-opt %s --fgraph-resolve-shapes --fuse-graph-to-tensor
// RUN: %{kernels} --fuse-choose-target=cpu=x86-64-v3 | fuse-opt --mlir-print-local-scope --fuse-select-strategy | FileCheck %s --check-prefixes=CHECK,V3 -DWIDTH=16 -DDEPTH=512
// RUN: %{kernels} --fuse-choose-target=cpu=znver4 | fuse-opt --mlir-print-local-scope --fuse-select-strategy | FileCheck %s --check-prefixes=CHECK,ZEN -DWIDTH=64 -DDEPTH=128
// RUN: %{kernels} --fuse-choose-target=cpu=znver4 | fuse-opt --mlir-print-local-scope --fuse-select-strategy=bf16 | FileCheck %s --check-prefix=BF16
// RUN: %{kernels} --fuse-choose-target=cpu=sapphirerapids | fuse-opt --mlir-print-local-scope --fuse-select-strategy=bf16 | FileCheck %s --implicit-check-not=vdpbf16ps --check-prefix=INTEL
// RUN: %{kernels} | fuse-opt --mlir-print-local-scope --fuse-select-strategy=vectorize=false | FileCheck %s --check-prefix=SCALAR --implicit-check-not=product_strategy

// CHECK-LABEL: @wide(
// CHECK: product_strategy<tile = [6, [[WIDTH]]], lower_tiles = [2, 1], task_rows = 252, lhs = <in_place f32>, rhs = [<copied f32, vector = [1, [[WIDTH]], 1]>]
// SCALAR-LABEL: @wide(
// SCALAR: #ftensor.scalar_strategy}
func.func @wide(%x: tensor<1000x64xf32>, %w: tensor<64x128xf32>) -> tensor<1000x128xf32> {
  %0 = fgraph.dense %x, %w : (tensor<1000x64xf32>, tensor<64x128xf32>) -> tensor<1000x128xf32>
  return %0 : tensor<1000x128xf32>
}

// A panel that outgrows the cache is taken in blocks of depth.
// CHECK-LABEL: @deep(
// CHECK: depth_block = {{[0-9]+}}, lhs {{.*}} block = 128
// SCALAR-LABEL: @deep(
// SCALAR: #ftensor.scalar_strategy<sum_block = 256>
func.func @deep(%x: tensor<64x32768xf32>, %w: tensor<32768x128xf32>) -> tensor<64x128xf32> {
  %0 = fgraph.dense %x, %w : (tensor<64x32768xf32>, tensor<32768x128xf32>) -> tensor<64x128xf32>
  return %0 : tensor<64x128xf32>
}

// Weights that no task copies get shorter blocks of rows, equal if possible.
// CHECK-LABEL: @tall(
// CHECK: task_rows = 125, lhs = <in_place f32>, rhs = [<packed f32>]
// V3-SAME: streams = 4
// ZEN-SAME: streams = 1
// BF16-LABEL: @tall(
// BF16: rhs = [<packed bf16>], inner_loop = <micro_kernel = <"vdpbf16ps", [1, 16, 2], bf16 * bf16 -> f32>
// INTEL-LABEL: @tall(
// INTEL: rhs = [<packed f32>]
func.func @tall(%x: tensor<1000x64xf32>) -> tensor<1000x128xf32> {
  %w = fgraph.constant dense_resource<shallow> : tensor<64x128xf32>
  %0 = fgraph.dense %x, %w : (tensor<1000x64xf32>, tensor<64x128xf32>) -> tensor<1000x128xf32>
  return %0 : tensor<1000x128xf32>
}

// A few rows take their weights 32 KB at a time.
// CHECK-LABEL: @few(
// CHECK: tile = [4, [[WIDTH]]], task_rows = {{[0-9]+}}, depth_block = [[DEPTH]],
func.func @few(%x: tensor<16x1024xf32>) -> tensor<16x128xf32> {
  %w = fgraph.constant dense_resource<weights> : tensor<1024x128xf32>
  %0 = fgraph.dense %x, %w : (tensor<16x1024xf32>, tensor<1024x128xf32>) -> tensor<16x128xf32>
  return %0 : tensor<16x128xf32>
}

// With a dynamic number of rows, a launch chooses between that and the usual.
// CHECK-LABEL: @dynamic(
// CHECK: variants<loop = 0, up_to = [16], strategies = [#ftensor.product_strategy<tile = [4, [[WIDTH]]], {{.*}} depth_block = [[DEPTH]], {{.*}}product_strategy<tile = [6, [[WIDTH]]]
func.func @dynamic(%x: tensor<?x1024xf32>) -> tensor<?x128xf32> {
  %w = fgraph.constant dense_resource<weights> : tensor<1024x128xf32>
  %0 = fgraph.dense %x, %w : (tensor<?x1024xf32>, tensor<1024x128xf32>) -> tensor<?x128xf32>
  return %0 : tensor<?x128xf32>
}

// CHECK-LABEL: @bytes(
// V3: lhs = <copied i16, {{.*}} rhs = [<packed i8>], inner_loop = <micro_kernel = <"vpmaddwd", [1, 8, 2], i16 * i16 -> i32>, prefetch
// ZEN: lhs = <copied ui8, {{.*}} rhs = [<packed i8>], inner_loop = <micro_kernel = <"vpdpbusd", [1, 16, 4], ui8 * i8 -> i32>, unroll = 4
func.func @bytes(%x: tensor<32x64xi8>, %out: tensor<32x128xi32>) -> tensor<32x128xi32> {
  %w = fgraph.constant dense_resource<bytes> : tensor<64x128xi8>
  %0 = ftensor.kernel dense loops [32, 128, 64] over [2]
    prologue(%a = %x[d0, d2] : tensor<32x64xi8>, %b = %w[d2, d1] : tensor<64x128xi8>) {
      %wide_a = fgraph.cast %a : i8 -> i32
      %wide_b = fgraph.cast %b : i8 -> i32
      ftensor.yield %wide_a, %wide_b : i32, i32
    }
    epilogue(%sum: i32) {
      ftensor.yield %sum : i32
    }
    outs(%out[d0, d1] : tensor<32x128xi32>)
  return %0 : tensor<32x128xi32>
}

// V3-LABEL: @transposed(
// V3: map_strategy<tasks = [32, 0], vector = [8, 8]>
func.func @transposed(%x: tensor<256x100xf32>) -> tensor<100x256xf32> {
  %0 = fgraph.transpose %x [1, 0] : tensor<256x100xf32> -> tensor<100x256xf32>
  return %0 : tensor<100x256xf32>
}

// V3-LABEL: @along_rows(
// V3: reduction_strategy<tasks = [21, 0], vector = [1, 16], accumulators = 2>
func.func @along_rows(%x: tensor<100x384xf32>) -> tensor<100x384xf32> {
  %0 = fgraph.softmax %x axis 1 : tensor<100x384xf32>
  return %0 : tensor<100x384xf32>
}

// A strategy that is there already stays.
// CHECK-LABEL: @given(
// CHECK: map_strategy<tasks = [3], vector = [2]>
func.func @given(%n: index) -> tensor<?xf32> {
  %0 = fgraph.iota [%n] {ftensor.strategy = #ftensor.map_strategy<tasks = [3], vector = [2]>} : tensor<?xf32>
  return %0 : tensor<?xf32>
}
