// RUN: fuse-opt %s --fgraph-normalize --canonicalize | FileCheck %s

!bytes = tensor<1000x256xi8>
!table = tensor<1000x256xf32>
!scales = tensor<1000x1xf32>
!ids = tensor<?xi64>
!rows = tensor<?x256xf32>

// CHECK-LABEL: @rows_are_dequantized_after_the_lookup
// CHECK: %[[SCALES:.*]] = fgraph.gather %{{.*}} -> tensor<?x1xf32>
// CHECK: %[[BYTES:.*]] = fgraph.gather %{{.*}} -> tensor<?x256xi8>
// CHECK: %[[WIDE:.*]] = fgraph.cast %[[BYTES]]
// CHECK: fgraph.mul %[[SCALES]], %[[WIDE]]
func.func @rows_are_dequantized_after_the_lookup(%ids: !ids) -> !rows {
  %bytes = fgraph.constant dense_resource<bytes> : !bytes
  %scales = fgraph.constant dense_resource<scales> : !scales
  %0 = fgraph.cast %bytes : !bytes -> !table
  %1 = fgraph.mul %scales, %0 : (!scales, !table) -> !table
  %2 = fgraph.gather %1, %ids axis 0 : (!table, !ids) -> !rows
  return %2 : !rows
}

// CHECK-LABEL: @another_user_keeps_the_table
// CHECK: %[[TABLE:.*]] = fgraph.cast %{{.*}} -> tensor<1000x256xf32>
// CHECK: fgraph.slice %{{.*}} offsets [%arg0, 0] sizes [%arg1, 256] steps [2, 1] : tensor<1000x256xi8>
// CHECK: return %{{.*}}, %[[TABLE]]
func.func @another_user_keeps_the_table(%first: index, %n: index) -> (!rows, !table) {
  %bytes = fgraph.constant dense_resource<bytes> : !bytes
  %0 = fgraph.cast %bytes : !bytes -> !table
  %1 = fgraph.slice %0 offsets [%first, 0] sizes [%n, 256] steps [2, 1] : !table -> !rows
  return %1, %0 : !rows, !table
}

// No constant, no larger than its source, and not elementwise.
// CHECK-LABEL: @near_misses
// CHECK-COUNT-3: fgraph.gather %{{.*}} : (tensor<1000x256xf32>
func.func @near_misses(%input: !bytes, %ids: !ids) -> (!rows, !rows, !rows) {
  %bytes = fgraph.constant dense_resource<bytes> : !bytes
  %floats = fgraph.constant dense_resource<floats> : !table
  %0 = fgraph.cast %input : !bytes -> !table
  %1 = fgraph.exp %floats : !table
  %wide = fgraph.cast %bytes : !bytes -> !table
  %2 = fgraph.softmax %wide axis 0 : !table
  %3 = fgraph.gather %0, %ids axis 0 : (!table, !ids) -> !rows
  %4 = fgraph.gather %1, %ids axis 0 : (!table, !ids) -> !rows
  %5 = fgraph.gather %2, %ids axis 0 : (!table, !ids) -> !rows
  return %3, %4, %5 : !rows, !rows, !rows
}
