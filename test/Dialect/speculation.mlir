// An op that can fail stays in a loop, which may run no iteration.
// RUN: fuse-opt %s --loop-invariant-code-motion | FileCheck %s

!fixed = tensor<4x8xf32>
!rows = tensor<?x8xf32>

// CHECK-LABEL: @cannot_fail(
// CHECK-NEXT:    fgraph.add
// CHECK-NEXT:    fgraph.arg_max
// CHECK-NEXT:    fgraph.exp
// CHECK-NEXT:    fgraph.softmax
// CHECK-NEXT:    ftensor.view
// CHECK-NEXT:    ftensor.kernel map
// CHECK:         scf.for
// CHECK-NEXT:    }
func.func @cannot_fail(%x: !fixed, %y: !rows, %first: index, %n: index) {
  scf.for %i = %first to %n step %n {
    %0 = fgraph.add %x, %x : !fixed
    %1 = fgraph.arg_max %x axis 0 : !fixed -> tensor<8xi64>
    %2 = fgraph.exp %y : !rows
    %3 = fgraph.softmax %y axis 0 : !rows
    %4 = ftensor.view %x [32] : !fixed to tensor<32xf32>
    %5 = ftensor.kernel map loops [4, 8]
      epilogue(%a = %x[d0, d1] : !fixed) {
        ftensor.yield %a : f32
      }
      outs(%x[d0, d1] : !fixed)
  }
  return
}

// CHECK-LABEL: @index_may_be_out_of_range(
// CHECK-NEXT:    scf.for
// CHECK-NEXT:      fgraph.gather
// CHECK-NEXT:      fgraph.gather_elements
// CHECK-NEXT:      fgraph.gather_nd
// CHECK-NEXT:      ftensor.kernel gather
func.func @index_may_be_out_of_range(%x: !fixed, %ids: tensor<4x1xi64>,
                                     %out: tensor<4x8xf32>, %first: index, %n: index) {
  scf.for %i = %first to %n step %n {
    %0 = fgraph.gather %x, %ids axis 0 : (!fixed, tensor<4x1xi64>) -> tensor<4x1x8xf32>
    %1 = fgraph.gather_elements %x, %ids axis 1 : (!fixed, tensor<4x1xi64>) -> tensor<4x1xf32>
    %2 = fgraph.gather_nd %x, %ids batch_dims 0 : (!fixed, tensor<4x1xi64>) -> !fixed
    %3 = ftensor.kernel gather loops [4, 8]
      prologue(%id = %ids[d0, 0] : tensor<4x1xi64>) {
        ftensor.yield %id : i64
      }
      table(%x[s0, d1] : !fixed)
      epilogue(%a: f32) {
        ftensor.yield %a : f32
      }
      outs(%out[d0, d1] : !fixed)
  }
  return
}

// CHECK-LABEL: @sizes_may_not_fit(
// CHECK-NEXT:    scf.for
// CHECK-NEXT:      fgraph.add
// CHECK-NEXT:      fgraph.arg_max
// CHECK-NEXT:      fgraph.reshape
// CHECK-NEXT:      fgraph.slice
// CHECK-NEXT:      fgraph.iota
// CHECK-NEXT:      fgraph.dense
// CHECK-NEXT:      ftensor.view
// CHECK-NEXT:      ftensor.kernel map
func.func @sizes_may_not_fit(%x: !fixed, %y: !rows, %z: !rows, %first: index, %n: index) {
  scf.for %i = %first to %n step %n {
    %0 = fgraph.add %x, %y : (!fixed, !rows) -> !fixed
    %1 = fgraph.arg_max %y axis 0 : !rows -> tensor<8xi64>
    %2 = fgraph.reshape %y [32] : !rows -> tensor<32xf32>
    %3 = fgraph.slice %x offsets [%n, 0] sizes [1, 8] steps [1, 1] : !fixed -> tensor<1x8xf32>
    %4 = fgraph.iota [%n] : tensor<?xi64>
    %5 = fgraph.dense %x, %y : (!fixed, !rows) -> !fixed
    %6 = ftensor.view %x [%n, 8] : !fixed to !rows
    %7 = ftensor.kernel map loops [%n, 8]
      epilogue(%a = %y[d0, d1] : !rows) {
        ftensor.yield %a : f32
      }
      outs(%z[d0, d1] : !rows)
  }
  return
}

// A description cannot fail, but the library's call can.
// CHECK-LABEL: @library_call(
// CHECK-NEXT:    dnnl.layout
// CHECK-NEXT:    dnnl.layer_norm
// CHECK-NEXT:    scf.for
// CHECK-NEXT:      dnnl.execute
func.func @library_call(%x: !fixed, %out: !fixed, %first: index, %n: index) {
  scf.for %i = %first to %n step %n {
    %data = dnnl.layout [4, 8] strides [8, 1] offset [0]
    %norm = dnnl.layer_norm data(%data) epsilon 1.0e-5
    %y = dnnl.execute %norm src(%x : !fixed) dst(%out : !fixed) -> !fixed
  }
  return
}
