// The graph stages fuse around what Fuse does not know, and leave that as it is.

// RUN: fuse-opt %s --allow-unregistered-dialect --fuse-transformer-pipeline=stop-after=fuse | FileCheck %s
// RUN: not fuse-opt %s --allow-unregistered-dialect --fuse-transformer-pipeline 2>&1 | FileCheck %s --check-prefix=WHOLE

// WHOLE: error: Fuse cannot compile the call of @external

// CHECK-LABEL: @unknown_op
// CHECK:       ftensor.kernel map
// CHECK:         fgraph.exp
// CHECK-NEXT:    fgraph.tanh
// CHECK:       "other.sort"(%{{.*}}) {stable} : (tensor<4x8xf32>) -> tensor<4x8xf32>
// CHECK:       ftensor.kernel softmax
func.func @unknown_op(%x: tensor<4x8xf32>) -> tensor<4x8xf32> {
  %0 = tosa.exp %x : (tensor<4x8xf32>) -> tensor<4x8xf32>
  %1 = fgraph.tanh %0 : tensor<4x8xf32>
  %2 = "other.sort"(%1) {stable} : (tensor<4x8xf32>) -> tensor<4x8xf32>
  %3 = fgraph.softmax %2 axis 1 : tensor<4x8xf32>
  return %3 : tensor<4x8xf32>
}

// CHECK-LABEL: @unknown_size
// CHECK:       "other.unique"(%arg0)
// CHECK:       fgraph.exp {{.*}} : tensor<?xf32>
func.func @unknown_size(%x: tensor<8xf32>) -> tensor<?xf32> {
  %0 = "other.unique"(%x) : (tensor<8xf32>) -> tensor<?xf32>
  %1 = math.exp %0 : tensor<?xf32>
  return %1 : tensor<?xf32>
}

// CHECK-LABEL: @control_flow
// CHECK:       scf.if %arg2 -> (index)
// CHECK:       scf.for
// CHECK:         ftensor.kernel dense
// CHECK:           fgraph.relu
// CHECK:         func.call @external
// CHECK:         func.call @scalar
// CHECK:         scf.yield
// CHECK:       cf.cond_br %arg2
// CHECK:       ftensor.kernel map
func.func @control_flow(%x: tensor<8x8xf32>, %n: index, %flag: i1) -> tensor<8x8xf32> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %start = scf.if %flag -> index {
    scf.yield %c0 : index
  } else {
    scf.yield %c1 : index
  }
  %y = scf.for %i = %start to %n step %c1 iter_args(%h = %x) -> tensor<8x8xf32> {
    %0 = fgraph.dense %h, %x : (tensor<8x8xf32>, tensor<8x8xf32>) -> tensor<8x8xf32>
    %1 = func.call @activation(%0) : (tensor<8x8xf32>) -> tensor<8x8xf32>
    %2 = func.call @external(%1) : (tensor<8x8xf32>) -> tensor<8x8xf32>
    func.call @scalar(%i) : (index) -> ()
    scf.yield %2 : tensor<8x8xf32>
  }
  cf.cond_br %flag, ^negate, ^keep
^negate:
  %z = arith.negf %y : tensor<8x8xf32>
  return %z : tensor<8x8xf32>
^keep:
  return %y : tensor<8x8xf32>
}

// CHECK-NOT: @activation
func.func private @activation(%x: tensor<8x8xf32>) -> tensor<8x8xf32> {
  %0 = fgraph.relu %x : tensor<8x8xf32>
  return %0 : tensor<8x8xf32>
}

// CHECK: func.func private @external(tensor<8x8xf32>) -> tensor<8x8xf32>
func.func private @external(tensor<8x8xf32>) -> tensor<8x8xf32>

// CHECK-LABEL: func.func private @scalar
// CHECK-NEXT:  memref.alloca
// CHECK-NEXT:  arith.constant 0
// CHECK-NEXT:  arith.addi
// CHECK-NEXT:  return
func.func private @scalar(%i: index) {
  %unused = memref.alloca() : memref<f32>
  %c0 = arith.constant 0 : index
  %same = arith.addi %i, %c0 : index
  return
}

// CHECK-LABEL: func.func private @buffers
// CHECK-NEXT:  linalg.matmul ins(%arg0, %arg0 : memref<8x8xf32>, memref<8x8xf32>) outs(%arg1 : memref<8x8xf32>)
func.func private @buffers(%a: memref<8x8xf32>, %b: memref<8x8xf32>) {
  linalg.matmul ins(%a, %a : memref<8x8xf32>, memref<8x8xf32>) outs(%b : memref<8x8xf32>)
  return
}

// CHECK-LABEL: @recursive
// CHECK-NEXT:  call @recursive(%arg0)
func.func @recursive(%x: tensor<8xf32>) -> tensor<8xf32> {
  %0 = call @recursive(%x) : (tensor<8xf32>) -> tensor<8xf32>
  return %0 : tensor<8xf32>
}
