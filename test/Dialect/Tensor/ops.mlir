// RUN: fuse-opt %s | fuse-opt | FileCheck %s
// RUN: fuse-opt %s --mlir-print-op-generic | fuse-opt | FileCheck %s

// CHECK-LABEL: @dense
// CHECK: ftensor.kernel dense loops [%{{.*}}, 10, 784] over [2]
// CHECK-NEXT: prologue(%[[A:.*]] = %arg1[d0, d2] : tensor<?x784xf32>, %[[B:.*]] = %arg2[d1 + 5, d2] : tensor<20x784xf32>) {
// CHECK-NEXT: ftensor.yield %[[A]], %[[B]] : f32, f32
// CHECK: epilogue(%{{.*}}: f32, %{{.*}} = %arg3[1, d1] : tensor<2x10xf32>) {
// CHECK: outs(%{{.*}}[d0, d1] : tensor<?x10xf32>)
func.func @dense(%m: index, %x: tensor<?x784xf32>, %w: tensor<20x784xf32>, %bias: tensor<2x10xf32>) -> tensor<?x10xf32> {
  %empty = tensor.empty(%m) : tensor<?x10xf32>
  %y = ftensor.kernel dense loops [%m, 10, 784] over [2]
    prologue(%a = %x[d0, d2] : tensor<?x784xf32>, %b = %w[d1 + 5, d2] : tensor<20x784xf32>) {
      ftensor.yield %a, %b : f32, f32
    }
    epilogue(%sum: f32, %c = %bias[1, d1] : tensor<2x10xf32>) {
      %0 = fgraph.add %sum, %c : f32
      ftensor.yield %0 : f32
    }
    outs(%empty[d0, d1] : tensor<?x10xf32>)
  return %y : tensor<?x10xf32>
}

// CHECK-LABEL: @gather
// CHECK: table(%arg0[s0, d1] : tensor<9x4xf32>)
func.func @gather(%table: tensor<9x4xf32>, %ids: tensor<3xi64>, %out: tensor<3x4xf32>) -> tensor<3x4xf32> {
  %y = ftensor.kernel gather loops [3, 4]
    prologue(%id = %ids[d0] : tensor<3xi64>) { ftensor.yield %id : i64 }
    table(%table[s0, d1] : tensor<9x4xf32>)
    epilogue(%row: f32) { ftensor.yield %row : f32 }
    outs(%out[d0, d1] : tensor<3x4xf32>)
  return %y : tensor<3x4xf32>
}

// CHECK-LABEL: @norm
// CHECK: ftensor.kernel rms_norm loops [8] over [0] epsilon 2.500000e-01
// CHECK: ftensor.view %{{.*}} [2, 4] : tensor<8xf32> to tensor<2x4xf32>
func.func @norm(%x: tensor<8xf32>, %out: tensor<8xf32>) -> tensor<2x4xf32> {
  %y = ftensor.kernel rms_norm loops [8] over [0] epsilon 0.25
    prologue(%a = %x[d0] : tensor<8xf32>) { ftensor.yield %a : f32 }
    epilogue(%n: f32) { ftensor.yield %n : f32 }
    outs(%out[d0] : tensor<8xf32>)
  %view = ftensor.view %y [2, 4] : tensor<8xf32> to tensor<2x4xf32>
  return %view : tensor<2x4xf32>
}
