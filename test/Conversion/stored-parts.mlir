// RUN: fuse-opt %s --fuse-graph-to-tensor=parts-only | FileCheck %s

// The view of the result does not have the shape of the concat.
// CHECK-LABEL: @stored
// CHECK:       %[[SLICE:.+]] = ftensor.kernel map loops [2, 3]
// CHECK-NEXT:    %arg1[d0 * 2, d1]
// CHECK:       %[[JOINED:.+]] = ftensor.kernel concat loops [%{{.+}}, %{{.+}}, 6] over [0, 1, 2]
// CHECK:       ftensor.view %[[JOINED]] [%{{.+}}, 3]
// CHECK:       fgraph.exp
func.func @stored(%x: tensor<?x3xf32>, %y: tensor<4x3xf32>, %rows: index, %all: index) -> tensor<?xf32> {
  %0 = ftensor.view %x [%rows, 3] : tensor<?x3xf32> to tensor<?x3xf32>
  %1 = fgraph.slice %y offsets [0, 0] sizes [2, 3] steps [2, 1] : tensor<4x3xf32> -> tensor<2x3xf32>
  %2 = fgraph.concat %0, %1 axis 0 : (tensor<?x3xf32>, tensor<2x3xf32>) -> tensor<?x3xf32>
  %3 = ftensor.view %2 [%all] : tensor<?x3xf32> to tensor<?xf32>
  %4 = fgraph.exp %3 : tensor<?xf32>
  return %4 : tensor<?xf32>
}

// A library's region reads the result through no view.
// CHECK-LABEL: @into_a_region
// CHECK:       %[[JOINED:.+]] = ftensor.kernel concat
// CHECK:       %[[ROWS:.+]] = ftensor.view %[[JOINED]] [%{{.+}}, 3]
// CHECK:       call @region(%[[ROWS]])
func.func private @region(tensor<?x3xf32>)
func.func @into_a_region(%x: tensor<?x3xf32>, %rows: index) {
  %0 = ftensor.view %x [%rows, 3] : tensor<?x3xf32> to tensor<?x3xf32>
  %1 = fgraph.concat %0, %0 axis 0 : (tensor<?x3xf32>, tensor<?x3xf32>) -> tensor<?x3xf32>
  call @region(%1) : (tensor<?x3xf32>) -> ()
  return
}
