// RUN: fuse-opt %s --fuse-bufferize-callers --allow-unregistered-dialect | FileCheck %s

// CHECK-LABEL: @protected(%arg0: memref<4xf32, strided<[?], offset: ?>>,
// CHECK: %[[COPY:.*]] = memref.alloc
// CHECK: memref.store %arg1, %[[COPY]]
func.func @protected(%x: tensor<4xf32>, %s: f32, %i: index) -> tensor<4xf32> {
  %y = tensor.insert %s into %x[%i] : tensor<4xf32>
  return %y : tensor<4xf32>
}

// CHECK-LABEL: @writable
// CHECK-NEXT: memref.store %arg1, %arg0
func.func @writable(%x: tensor<4xf32> {bufferization.writable = true}, %s: f32, %i: index) -> tensor<4xf32> {
  %y = tensor.insert %s into %x[%i] : tensor<4xf32>
  return %y : tensor<4xf32>
}

// CHECK-LABEL: @unknown
// CHECK-NEXT: bufferization.to_tensor %arg0 restrict :
// CHECK-NEXT: "other.print"
func.func @unknown(%x: tensor<4xf32>) {
  "other.print"(%x) : (tensor<4xf32>) -> ()
  return
}

// CHECK-LABEL: @blocks
// CHECK: ^bb1(%{{.*}}: memref<?xf32
func.func @blocks(%x: tensor<?xf32>) -> tensor<?xf32> {
  cf.br ^next(%x : tensor<?xf32>)
^next(%y: tensor<?xf32>):
  return %y : tensor<?xf32>
}
