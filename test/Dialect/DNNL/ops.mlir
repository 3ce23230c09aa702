// RUN: fuse-opt %s | fuse-opt | FileCheck %s
// RUN: fuse-opt --fuse-bufferize %s | FileCheck %s --check-prefix=BUFFERS
// RUN: fuse-opt --fuse-bufferize --fuse-lower-library-calls %s | FileCheck %s --check-prefix=CALLS

// CHECK-LABEL: func @dense
// CHECK: dnnl.layout [%{{.+}}, 16] strides [16, 1] offset [0]
// CHECK: dnnl.matmul src(%{{.+}}) weights(%{{.+}}) constant bias(%{{.+}}) dst(%[[Y:.+]]) post_ops <gelu_erf, add> operands(%[[Y]])
// CHECK: dnnl.execute {{.+}} -> tensor<?x4xf32>

// The residual is also the destination, and is still needed: so it is not written.
// BUFFERS-LABEL: func @dense
// BUFFERS:     %[[NEW:.+]] = memref.alloc
// BUFFERS:     dnnl.execute {{.+}} dst(%[[NEW]] : memref<?x4xf32>) operands(%arg4 : memref<?x4xf32>)
// BUFFERS-NOT: ->
func.func @dense(%m: index, %x: tensor<?x16xf32>, %w: tensor<4x16xf32>, %b: tensor<4xf32>,
                 %residual: tensor<?x4xf32>) -> tensor<?x4xf32> {
  %src = dnnl.layout [%m, 16] strides [16, 1] offset [0]
  %weights = dnnl.layout [16, 4] strides [1, 16] offset [0]
  %bias = dnnl.layout [1, 4] strides [4, 1] offset [0]
  %dst = dnnl.layout [%m, 4] strides [4, 1] offset [0]
  %dense = dnnl.matmul src(%src) weights(%weights) constant bias(%bias) dst(%dst)
      post_ops <gelu_erf, add> operands(%dst)
  %y = dnnl.execute %dense src(%x : tensor<?x16xf32>) weights(%w : tensor<4x16xf32>)
      bias(%b : tensor<4xf32>) dst(%residual : tensor<?x4xf32>)
      operands(%residual : tensor<?x4xf32>) -> tensor<?x4xf32>
  return %y : tensor<?x4xf32>
}

// CHECK-LABEL: func @norm
// CHECK: dnnl.layer_norm data(%{{.+}}) shift(%{{.+}}) epsilon 5.000000e-01
// CHECK: dnnl.softmax data(%{{.+}}) axis 1

// CALLS-LABEL: func @norm
// CALLS-NOT:   dnnl.
// CALLS:       arith.constant 1056964608 : index
// CALLS:       fexec.invoke plan "fuseDnnlPlan" run "fuseDnnlRun" ({{.+}}, %arg0, %arg1, %arg2) :
func.func @norm(%x: memref<3x8xf32>, %shift: memref<8xf32>, %y: memref<3x8xf32>) {
  %data = dnnl.layout [3, 8] strides [8, 1] offset [0]
  %row = dnnl.layout [8] strides [1] offset [0]
  %norm = dnnl.layer_norm data(%data) shift(%row) epsilon 0.5
  %softmax = dnnl.softmax data(%data) axis 1
  dnnl.execute %norm src(%x : memref<3x8xf32>) shift(%shift : memref<8xf32>)
      dst(%y : memref<3x8xf32>) {fuse.backend = "onednn", fuse.kind = "layer_norm"}
  return
}
