// RUN: fuse-opt %s --fgraph-expand-appends | FileCheck %s

func.func private @declared(tensor<?xf32>)

// CHECK-LABEL: @append
// CHECK: %[[KEPT:.*]] = fgraph.select %{{.*}}, %arg0,
// CHECK: %[[ROOM:.*]] = fgraph.concat %[[KEPT]], %{{.*}} axis 2
// CHECK: %[[NEW:.*]] = fgraph.transpose %arg1 [0, 2, 1, 3]
// CHECK: fgraph.insert %[[NEW]] [0, 2, 1, 3] into %[[ROOM]] offsets [0, 0, 0, 0] at %{{.*}} axis 2
func.func @append(%past: tensor<?x3x5x8xf32>, %keys: tensor<2x3x1x8xf32>, %starts: tensor<2xi64>, %n: index) -> tensor<?x3x?x8xf32> {
  %present = fgraph.append %past, %keys at %starts length %n axis 2
      : tensor<?x3x5x8xf32>, tensor<2x3x1x8xf32>, tensor<2xi64>
  return %present : tensor<?x3x?x8xf32>
}
