// RUN: fuse-opt %s --fuse-tensor-to-linalg | FileCheck %s

// Each part is one op, which computes its prologue and the epilogue into its window of the task's rows.
// CHECK-LABEL: func private @elementwise(
// CHECK:       scf.forall (%{{.+}}) = (0) to (12) step (4)
// CHECK:         linalg.generic {{.+}} outs(%{{.+}} : tensor<4x20xf32>) {{.+}}ftensor.schedule
// CHECK:           arith.negf
// CHECK:           math.exp
// CHECK:         tensor.insert_slice {{.+}}[0, 0] [4, 20]
// CHECK:         linalg.generic {{.+}} outs(%{{.+}} : tensor<4x44xf32>)
// CHECK-NOT:       arith.negf
// CHECK:           math.exp
// CHECK:         tensor.insert_slice {{.+}}[0, 20] [4, 44]
func.func @main(%x: tensor<12x64xf32>) -> tensor<12x64xf32> {
  %empty = tensor.empty() : tensor<12x64xf32>
  %0 = ftensor.kernel concat loops [12, 64, 20, 44] over [1, 2, 3]
    prologue(%high = %x[d0, d2 + 44] : tensor<12x64xf32>, %low = %x[d0, d3] : tensor<12x64xf32>) {
      %1 = fgraph.neg %high : f32
      ftensor.yield %1, %low : f32, f32
    }
    epilogue(%part: f32) {
      %1 = fgraph.exp %part : f32
      ftensor.yield %1 : f32
    }
    outs(%empty[d0, d1] : tensor<12x64xf32>) {ftensor.strategy = #ftensor.map_strategy<tasks = [4, 0], vector = [1, 8]>}
  return %0 : tensor<12x64xf32>
}
