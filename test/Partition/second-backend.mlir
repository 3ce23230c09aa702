// A backend that is registered from outside gets regions of its own, and runs.
// REQUIRES: onednn

// RUN: fuse-test-backend %s partition | FileCheck %s
// CHECK-LABEL: func @main
// CHECK:         call @sine_region(
// CHECK:         call @onednn_region(
// CHECK:         ftensor.kernel map
// CHECK:       func private @sine_region({{.*}} attributes {fuse.backend = "sine"}
// CHECK-COUNT-2: fgraph.sin
// CHECK:       func private @onednn_region({{.*}} attributes {fuse.backend = "onednn"}

// RUN: fuse-test-backend %s llvm | FileCheck %s --check-prefix=RAN
// RAN-COUNT-2: elementwise sine
// RAN:         dense onednn
// RAN:         elementwise generated
// RAN:         backend: it is no plain sine
// cos(3 * sin(sin(1)))
// RAN:         {{^}}-0.61791{{$}}

func.func @main(%x: tensor<2x3xf32>) -> tensor<2x5xf32> {
  %weights = fgraph.constant dense<[[1.0, 2.0, 3.0, 4.0, 5.0], [1.0, 0.0, 0.0, 0.0, 0.0],
                                    [1.0, 0.0, 0.0, 0.0, 0.0]]> : tensor<3x5xf32>
  %0 = fgraph.sin %x : tensor<2x3xf32>
  %1 = fgraph.sin %0 : tensor<2x3xf32>
  %2 = fgraph.dense %1, %weights : (tensor<2x3xf32>, tensor<3x5xf32>) -> tensor<2x5xf32>
  %3 = fgraph.cos %2 : tensor<2x5xf32>
  return %3 : tensor<2x5xf32>
}
