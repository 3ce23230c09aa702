// RUN: fuse-opt %s --split-input-file --fuse-transformer-pipeline='stop-after=bufferize cpu=x86-64-v3 offload=none' \
// RUN:   | FileCheck %s
// REQUIRES: x86

// The rows are widened once for all panels, and each panel by its own task.
// CHECK-LABEL: func private @dense(
// CHECK:      %[[NOTED:.*]] = memref.load
// CHECK:      %[[NEW:.*]] = arith.cmpi ne, %{{.*}}, %[[NOTED]]
// CHECK:      scf.if %[[NEW]]
// CHECK:        arith.extf
// CHECK-NOT:  scf.if
// CHECK:      arith.extf {{.*}} vector<16xf16>
// CHECK-NOT:  scf.if
// CHECK:      vector.contract
func.func @main(%x: tensor<600x256xf16>, %w: tensor<256x64xf16>) -> tensor<600x64xf16> {
  %y = fgraph.dense %x, %w : (tensor<600x256xf16>, tensor<256x64xf16>) -> tensor<600x64xf16>
  return %y : tensor<600x64xf16>
}

// -----

// With one panel, neighbouring tasks have different rows, and share the panel.
// CHECK-LABEL: func private @dense(
// CHECK-NOT:  scf.if
// CHECK:      arith.extf
// CHECK:      scf.if
// CHECK:        memref.subview %arg1
func.func @main(%x: tensor<600x256xf16>, %w: tensor<256x16xf16>) -> tensor<600x16xf16> {
  %y = fgraph.dense %x, %w : (tensor<600x256xf16>, tensor<256x16xf16>) -> tensor<600x16xf16>
  return %y : tensor<600x16xf16>
}
