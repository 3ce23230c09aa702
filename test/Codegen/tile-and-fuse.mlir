// RUN: fuse-opt %s --fuse-tile-and-fuse --split-input-file --verify-diagnostics | FileCheck %s

// The producer follows its consumer into both levels, and the remainder is static.
// CHECK-LABEL: @fused_and_peeled
// CHECK: scf.for %{{.*}} = %c0 to %c8 step %c4
// CHECK: linalg.exp {{.*}} -> tensor<4xf32>
// CHECK: linalg.log {{.*}} -> tensor<4xf32>
// CHECK: scf.yield
// CHECK: linalg.exp {{.*}} -> tensor<3xf32>
// CHECK: linalg.log {{.*}} -> tensor<3xf32>
func.func @fused_and_peeled(%x: tensor<11xf32>, %out: tensor<11xf32>) -> tensor<11xf32> {
  %empty = tensor.empty() : tensor<11xf32>
  %0 = linalg.exp {ftensor.schedule = #ftensor.schedule<from = 1, levels = []>}
      ins(%x : tensor<11xf32>) outs(%empty : tensor<11xf32>) -> tensor<11xf32>
  %1 = linalg.log {ftensor.schedule = #ftensor.schedule<from = 0, levels = [<peeled [4]>]>}
      ins(%0 : tensor<11xf32>) outs(%out : tensor<11xf32>) -> tensor<11xf32>
  return %1 : tensor<11xf32>
}

// -----

// The producer stops at the level that its schedule names.
// CHECK-LABEL: @fused_into_tasks_only
// CHECK: scf.forall (%{{.*}}) = (0) to (64) step (16)
// CHECK: linalg.exp {{.*}} -> tensor<16xf32>
// CHECK: scf.for
// CHECK-NOT: linalg.exp
// CHECK: linalg.log {{.*}} -> tensor<4xf32>
func.func @fused_into_tasks_only(%x: tensor<64xf32>, %out: tensor<64xf32>) -> tensor<64xf32> {
  %empty = tensor.empty() : tensor<64xf32>
  %0 = linalg.exp {ftensor.schedule = #ftensor.schedule<from = 1, levels = []>}
      ins(%x : tensor<64xf32>) outs(%empty : tensor<64xf32>) -> tensor<64xf32>
  %1 = linalg.log {ftensor.schedule = #ftensor.schedule<from = 0, levels = [<tasks [16]>, <loops [4]>]>}
      ins(%0 : tensor<64xf32>) outs(%out : tensor<64xf32>) -> tensor<64xf32>
  return %1 : tensor<64xf32>
}

// -----

func.func @too_many_sizes(%x: tensor<8xf32>, %out: tensor<8xf32>) -> tensor<8xf32> {
  // expected-error @below {{needs a tile size for each loop}}
  %0 = linalg.exp {ftensor.schedule = #ftensor.schedule<from = 0, levels = [<loops [2, 2]>]>}
      ins(%x : tensor<8xf32>) outs(%out : tensor<8xf32>) -> tensor<8xf32>
  return %0 : tensor<8xf32>
}

// -----

// Each block starts from what the total has lost so far.
// CHECK-LABEL: @compensated
// CHECK: scf.for {{.*}} step %c256 iter_args(%[[TOTAL:.*]] = %arg1, %[[LOST:.*]] = %{{.*}}) ->
// CHECK: %[[PART:.*]] = linalg.reduce ins(%{{.*}} : tensor<256xf32>) outs(%[[LOST]] :
// CHECK: %[[NEXT:.*]]:2 = linalg.generic {{.*}} outs(%[[TOTAL]], %[[PART]] :
// CHECK: scf.yield %[[NEXT]]#0, %[[NEXT]]#1
func.func @compensated(%x: tensor<1024xf32>, %out: tensor<f32>) -> tensor<f32> {
  %0 = linalg.reduce ins(%x : tensor<1024xf32>) outs(%out : tensor<f32>) dimensions = [0]
      {ftensor.schedule = #ftensor.schedule<from = 0, levels = [<compensated [256]>]>}
      (%term: f32, %sum: f32) {
    %next = arith.addf %term, %sum : f32
    linalg.yield %next : f32
  }
  return %0 : tensor<f32>
}

// -----

func.func @compensated_map(%x: tensor<8xf32>, %out: tensor<8xf32>) -> tensor<8xf32> {
  // expected-error @below {{does not reduce along the loops of}}
  %0 = linalg.exp {ftensor.schedule = #ftensor.schedule<from = 0, levels = [<compensated [2]>]>}
      ins(%x : tensor<8xf32>) outs(%out : tensor<8xf32>) -> tensor<8xf32>
  return %0 : tensor<8xf32>
}
