// RUN: fuse-opt %s --fuse-graph-to-tensor -o %t
// RUN: fuse-opt %t --ftensor-fuse-ranges | FileCheck %s --implicit-check-not='ftensor.kernel {{min|max}}' --implicit-check-not=ftensor.range

// DEFINE: %{linalg} = fuse-opt %s --fuse-transformer-pipeline='stop-after=linalg offload=none
// RUN: %{linalg}' | FileCheck %s --check-prefix=ON
// RUN: %{linalg} disable=range' | FileCheck %s --check-prefix=OFF
// RUN: %{linalg} vectorize=false' | FileCheck %s --check-prefix=OFF
// ON: ftensor.range
// OFF-NOT: ftensor.range

!t = tensor<4x8xf32>
!s = tensor<f32>

func.func private @declared(!t) -> !t

// CHECK-LABEL: @both_bounds
// CHECK: %[[START:.*]]:2 = ftensor.kernel map loops []
// CHECK: 0x7F800000
// CHECK: 0xFF800000
// CHECK: %[[Y:.*]] = ftensor.kernel map loops [32]
// CHECK: %[[RANGE:.*]]:2 = ftensor.range %[[Y]] outs(%[[START]]#0, %[[START]]#1)
// CHECK: epilogue(%{{.*}} = %[[RANGE]]#0[]
// CHECK: epilogue(%{{.*}} = %[[RANGE]]#1[]
func.func @both_bounds(%x: !t) -> (!s, !s) {
  %y = fgraph.exp %x : !t
  %low = fgraph.reduce_min %y axes [0, 1] : !t -> !s
  %rows = fgraph.reduce_max %y axes [1] : !t -> tensor<4xf32>
  %high = fgraph.reduce_max %rows axes [0] : tensor<4xf32> -> !s
  return %low, %high : !s, !s
}

// CHECK-LABEL: @of_an_input
// CHECK: ftensor.kernel max
func.func @of_an_input(%x: !t) -> !s {
  %high = fgraph.reduce_max %x axes [0, 1] : !t -> !s
  return %high : !s
}

// CHECK-LABEL: @mixed_steps
// CHECK: ftensor.kernel min
// CHECK: ftensor.kernel max
func.func @mixed_steps(%x: !t) -> !s {
  %y = fgraph.exp %x : !t
  %rows = fgraph.reduce_min %y axes [1] : !t -> tensor<4xf32>
  %high = fgraph.reduce_max %rows axes [0] : tensor<4xf32> -> !s
  return %high : !s
}

// CHECK-LABEL: @shared_step
// CHECK-COUNT-2: ftensor.kernel max
func.func @shared_step(%x: !t) -> (tensor<4xf32>, !s) {
  %y = fgraph.exp %x : !t
  %rows = fgraph.reduce_max %y axes [1] : !t -> tensor<4xf32>
  %high = fgraph.reduce_max %rows axes [0] : tensor<4xf32> -> !s
  return %rows, %high : tensor<4xf32>, !s
}

// CHECK-LABEL: @of_doubles
// CHECK: ftensor.kernel max
func.func @of_doubles(%x: tensor<8xf64>) -> tensor<f64> {
  %y = fgraph.exp %x : tensor<8xf64>
  %high = fgraph.reduce_max %y axes [0] : tensor<8xf64> -> tensor<f64>
  return %high : tensor<f64>
}
