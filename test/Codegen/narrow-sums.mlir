// Without VNNI, small constant weights are summed in 16 bits, and their outliers apart.

// REQUIRES: x86
// RUN: fuse-opt %s --fuse-choose-target=cpu=x86-64-v3 | fuse-opt --fuse-select-strategy -o %t.plan
// RUN: FileCheck %s --check-prefix=PLAN < %t.plan
// RUN: fuse-opt %t.plan --fuse-tensor-to-linalg -o %t.linalg
// RUN: FileCheck %s --check-prefix=LINALG < %t.linalg
// RUN: fuse-opt %t.linalg --fuse-tile-and-fuse | FileCheck %s --check-prefix=TILE --implicit-check-not=sparse_panels
// RUN: fuse-opt %s --fuse-choose-target=cpu=znver4 | fuse-opt --fuse-select-strategy | FileCheck %s --check-prefix=VNNI

// PLAN: tile = [8, 8], {{.*}}<"vpmaddubsw", [1, 8, 4], ui8 * i8 -> i32>, block = 8
// VNNI: <"vpdpbusd", {{.*}} -> i32>, unroll = 4

// Step 3 has the terms 3, 19, 35 and 51. Its first two saturate even by themselves.
// LINALG-LABEL: @main(
// LINALG-DAG: fgraph.constant dense<{{\[\[}}0, 0, 0, 1, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0]]> : tensor<1x16xi8>
// LINALG-DAG: fgraph.constant dense<[0, 2]> : tensor<2xi32>
// LINALG-DAG: fgraph.constant dense<3> : tensor<2xi32>
// LINALG-DAG: fgraph.constant dense<{{\[\[}}65663, 0, 0, 0, 0, 0, 0, 0], [16777728, 0, 0, 0, 0, 0, 0, 0]]>
// LINALG: ftensor.sparse_panels {{.*}} : tensor<2xi32>, tensor<?xi32>, tensor<?x8xi32> -> tensor<1x16x8xi32>

// TILE-LABEL: func.func private @dense(
// TILE: scf.for %[[ENTRY:.*]] = %{{[0-9]+}} to %{{[0-9]+}} step %c1
// TILE: tensor.extract %{{.*}}[%[[ENTRY]]] : tensor<?xi32>
// TILE: ftensor.dot
// TILE: scf.for %{{.*}} = %c0 to %c16 step %c1
// TILE: ftensor.dot
func.func @main(%x: tensor<20x64xui8>) -> tensor<20xi32> {
  %w = fgraph.constant dense<[1, 1, 1, 127, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1,
                              1, 1, 1, 2,   1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1,
                              1, 1, 1, 1,   1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1,
                              1, 1, 1, 1,   1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1]> : tensor<64xi8>
  %out = tensor.empty() : tensor<20xi32>
  %0 = ftensor.kernel dense loops [20, 64] over [1]
    prologue(%a = %x[d0, d1] : tensor<20x64xui8>, %b = %w[d1] : tensor<64xi8>) {
      %wide_a = fgraph.cast %a : ui8 -> i32
      %wide_b = fgraph.cast %b : i8 -> i32
      ftensor.yield %wide_a, %wide_b : i32, i32
    }
    epilogue(%sum: i32) {
      ftensor.yield %sum : i32
    }
    outs(%out[d0] : tensor<20xi32>)
  return %0 : tensor<20xi32>
}
