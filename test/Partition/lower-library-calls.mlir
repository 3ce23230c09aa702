// RUN: fuse-opt %s --split-input-file --verify-diagnostics --fuse-lower-library-calls \
// RUN:   | FileCheck %s --implicit-check-not=dnnl.

func.func private @declared()

// CHECK: fexec.invoke plan "fuseDnnlPlan" run "fuseDnnlRun" ({{.+}}, %arg0, %arg1) :
func.func @main(%x: memref<3x8xf32>, %y: memref<3x8xf32>) {
  %data = dnnl.layout [3, 8] strides [8, 1] offset [0]
  %softmax = dnnl.softmax data(%data) axis 1
  dnnl.execute %softmax src(%x : memref<3x8xf32>) dst(%y : memref<3x8xf32>)
      {fuse.backend = "onednn", fuse.kind = "softmax"}
  return
}

// -----

func.func @foreign(%x: tensor<4xf32>) {
  // expected-error @below {{is no dnnl.execute on memrefs}}
  %y = arith.negf %x {fuse.backend = "onednn", fuse.kind = "softmax"} : tensor<4xf32>
  return
}

// -----

func.func @unknown(%x: tensor<4xf32>) {
  // expected-error @below {{there is no backend "abacus"}}
  %y = arith.negf %x {fuse.backend = "abacus", fuse.kind = "negate"} : tensor<4xf32>
  return
}
