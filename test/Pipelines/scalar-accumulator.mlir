// With vectorize=false, a reduction and its epilogue are one nest with one store for each output.
// RUN: fuse-opt %s --fuse-transformer-pipeline='offload=none vectorize=false stop-after=bufferize' \
// RUN:   | FileCheck %s --implicit-check-not=memref.alloc --implicit-check-not=memref.store --implicit-check-not=iter_args

!x = tensor<5x7xf32>
!y = tensor<5x3xf32>

func.func @dense_bias_relu(%x: !x, %w: tensor<7x3xf32>, %bias: tensor<3xf32>) -> !y {
  %0 = fgraph.dense %x, %w : (!x, tensor<7x3xf32>) -> !y
  %1 = fgraph.add %0, %bias : (!y, tensor<3xf32>) -> !y
  %2 = fgraph.relu %1 : !y
  return %2 : !y
}
// CHECK-LABEL: func private @dense(
// CHECK: scf.for %{{.*}} = %c0 to %c3
// CHECK: %[[SUM:.*]] = scf.for %{{.*}} = %c0 to %c7 step %c1 iter_args(%{{.*}} = %cst) -> (f32)
// CHECK: %[[BIASED:.*]] = arith.addf %[[SUM]],
// CHECK: %[[RELU:.*]] = arith.select %{{.*}}, %cst, %[[BIASED]]
// CHECK: memref.store %[[RELU]]

func.func @residual_norm(%x: !x, %skip: !x) -> !x {
  %0 = fgraph.add %x, %skip : !x
  %1 = fgraph.layer_norm %0 axis 1 epsilon 1.0e-5 : (!x) -> !x
  return %1 : !x
}
// CHECK-LABEL: func private @layer_norm(
// CHECK-COUNT-2: iter_args(%{{.*}} = %cst) -> (f32)
// CHECK: memref.store
