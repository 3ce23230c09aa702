// RUN: fuse-opt %s --fuse-bufferize | FileCheck %s

// The slice keeps the first unit dimension and drops the second, which the
// dynamic strides do not show.
// CHECK-LABEL: @one_row_of_each_matrix(
// CHECK-NOT:   memref.subview {{.*}} to memref<1x?x?xf32
// CHECK:       %[[WHOLE:.*]] = memref.subview {{.*}} to memref<1x?x1x?xf32
// CHECK:       %[[STRIDES:strides]]:4 = memref.extract_strided_metadata %[[WHOLE]]
// CHECK:       memref.reinterpret_cast {{.*}} strides: [%[[STRIDES]]#0, %[[STRIDES]]#1, 1]
func.func @one_row_of_each_matrix(%x: tensor<1x?x4x?xf32>, %m: index, %k: index) -> f32 {
  %zero = arith.constant 0 : index
  %one = arith.constant 1 : index
  %rows = tensor.extract_slice %x[0, 0, 1, 0] [1, %m, 1, %k] [1, 1, 1, 1]
      : tensor<1x?x4x?xf32> to tensor<1x?x?xf32>
  %element = tensor.extract %rows[%zero, %one, %one] : tensor<1x?x?xf32>
  return %element : f32
}

// Equal destinations were merged, but each call gets a buffer of its own.
// CHECK-LABEL: func @entry(%arg0: memref<4xf32>)
// CHECK-NEXT:    %[[FIRST:.*]] = memref.alloc
// CHECK-NEXT:    call @negate(%arg0, %[[FIRST]])
// CHECK-NEXT:    %[[SECOND:.*]] = memref.alloc
// CHECK-NEXT:    call @negate(%{{.*}}, %[[SECOND]])
!t = tensor<4xf32>
func.func @entry(%x: !t) -> !t attributes {fexec.entry} {
  %empty = tensor.empty() : !t
  %first = call @negate(%x, %empty) : (!t, !t) -> !t
  %second = call @negate(%first, %empty) : (!t, !t) -> !t
  return %second : !t
}

// CHECK-LABEL: func private @negate(
// CHECK-NEXT:    linalg.negf ins(%arg0 : memref<4xf32>) outs(%arg1 : memref<4xf32>)
func.func private @negate(%x: !t, %y: !t) -> !t attributes {fexec.kernel = #fexec.work<() -> (4, 32)>} {
  %result = linalg.negf ins(%x : !t) outs(%y : !t) -> !t
  return %result : !t
}

// CHECK-LABEL: func private @declared(memref<4xf32>)
func.func private @declared(!t)

// CHECK-LABEL: func @two_blocks(%arg0: memref<4xf32>)
func.func @two_blocks(%x: !t) -> !t attributes {fexec.entry} {
  cf.br ^next
^next:
  return %x : !t
}
