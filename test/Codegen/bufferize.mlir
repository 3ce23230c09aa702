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
