// REQUIRES: onednn
// RUN: fuse-opt --fuse-transformer-pipeline='stop-after=partition offload=all' --split-input-file %s | FileCheck %s
// RUN: fuse-opt --fuse-transformer-pipeline='stop-after=partition offload=none' --split-input-file %s | FileCheck %s --check-prefix=NONE
// NONE-NOT: fuse.backend

// The regions survive printing, and compile from there.
// RUN: fuse-opt --fuse-transformer-pipeline='stop-after=partition offload=all' --split-input-file %s \
// RUN:   | fuse-opt --fuse-transformer-pipeline --split-input-file | FileCheck %s --check-prefix=LLVM
// LLVM: llvm.call @fuseDnnlRun

// A layer norm that is spelled out in ten ops is one function of one kernel.
// CHECK-LABEL: func @spelled_out_norm
// CHECK-NEXT:    %[[Y:.+]] = call @onednn_region(%arg0, %arg1, %arg2)
// CHECK-NOT:     ftensor.kernel
// CHECK:       func private @onednn_region({{.*}} attributes {fuse.backend = "onednn"}
// CHECK:         ftensor.kernel layer_norm loops [784, 128]
// CHECK-NOT:     ftensor.kernel
!x = tensor<1x784x128xf32>
!row = tensor<1x784x1xf32>
func.func @spelled_out_norm(%x: !x, %scale: tensor<128xf32>, %shift: tensor<128xf32>) -> !x {
  %two = fgraph.constant dense<2.0> : tensor<f32>
  %epsilon = fgraph.constant dense<1.0e-5> : tensor<f32>
  %0 = fgraph.mean %x axes [2] keep_dims : !x -> !row
  %1 = fgraph.sub %x, %0 : (!x, !row) -> !x
  %2 = fgraph.cast %1 : !x -> !x
  %3 = fgraph.pow %2, %two : (!x, tensor<f32>) -> !x
  %4 = fgraph.mean %3 axes [2] keep_dims : !x -> !row
  %5 = fgraph.add %4, %epsilon : (!row, tensor<f32>) -> !row
  %6 = fgraph.sqrt %5 : !row
  %7 = fgraph.div %1, %6 : (!x, !row) -> !x
  %8 = fgraph.mul %7, %scale : (!x, tensor<128xf32>) -> !x
  %9 = fgraph.add %8, %shift : (!x, tensor<128xf32>) -> !x
  return %9 : !x
}

// -----

// CHECK-LABEL: func @dense_norm_dense
// CHECK:         call @onednn_region(
// CHECK-NOT:     {{call|ftensor.kernel}}
// CHECK:       func private @onednn_region({{.*}}tensor<2x2xf32> {ftensor.constant}
// CHECK:         ftensor.kernel dense
// CHECK:         ftensor.kernel layer_norm
// CHECK:         ftensor.kernel dense
// CHECK-NOT:   func private
!x = tensor<?x2xf32>
!w = tensor<2x2xf32>
func.func @dense_norm_dense(%x: !x, %w: !w) -> !x {
  %fixed = fgraph.constant dense<[[1.0, 2.0], [3.0, 4.0]]> : !w
  %0 = fgraph.dense %x, %w : (!x, !w) -> !x
  %1 = fgraph.layer_norm %0 axis 1 epsilon 1.0e-5 : (!x) -> !x
  %2 = fgraph.dense %1, %fixed : (!x, !w) -> !x
  return %2 : !x
}

// -----

// One function of both products would have to run before and after the sum.
// CHECK-LABEL: func @diamond
// CHECK:         %[[TOP:.+]] = call @[[FIRST:.+]](%arg0, %arg1)
// CHECK:         %[[SIDE:.+]] = fgraph.cumsum %[[TOP]]
// CHECK:         call @[[SECOND:.+]](%[[TOP]], %[[SIDE]])
// CHECK:       func private @[[FIRST]](
// CHECK:       func private @[[SECOND]](
!x = tensor<8x8xf32>
func.func @diamond(%x: !x, %w: !x) -> !x {
  %top = fgraph.dense %x, %w : (!x, !x) -> !x
  %side = fgraph.cumsum %top axis 0 : !x
  %bottom = fgraph.dense %top, %side : (!x, !x) -> !x
  return %bottom : !x
}

// -----

// The same diamond, with a side that the backend takes.
// CHECK-LABEL: func @closed_diamond
// CHECK-NEXT:    call @onednn_region(
// CHECK-NEXT:    return
!x = tensor<8x8xf32>
func.func @closed_diamond(%x: !x, %w: !x) -> !x {
  %top = fgraph.dense %x, %w : (!x, !x) -> !x
  %side = fgraph.softmax %top axis 1 : !x
  %bottom = fgraph.dense %top, %side : (!x, !x) -> !x
  return %bottom : !x
}

// -----

// Neither pair has a detour of its own, but each would wait for the other.
// CHECK-LABEL: func @crossed
// CHECK-COUNT-3: call @onednn_region
// CHECK-NOT:     call
// CHECK:         return
!x = tensor<8x8xf32>
func.func @crossed(%x: !x, %y: !x) -> (!x, !x) {
  %a = fgraph.softmax %x axis 1 : !x
  %b = fgraph.softmax %y axis 1 : !x
  %from_a = fgraph.cumsum %a axis 0 : !x
  %from_b = fgraph.cumsum %b axis 0 : !x
  %0 = fgraph.dense %from_b, %a : (!x, !x) -> !x
  %1 = fgraph.dense %from_a, %b : (!x, !x) -> !x
  return %0, %1 : !x, !x
}

// -----

// A reader of the first kernel moves after the region's call.
// CHECK-LABEL: func @early_reader
// CHECK:         %[[BOTH:.+]]:2 = call @onednn_region(
// CHECK:         fgraph.cumsum %[[BOTH]]#0
!x = tensor<8x8xf32>
func.func @early_reader(%x: !x, %w: !x) -> (!x, !x) {
  %0 = fgraph.dense %x, %w : (!x, !x) -> !x
  %1 = fgraph.cumsum %0 axis 0 : !x
  %2 = fgraph.softmax %0 axis 1 : !x
  return %1, %2 : !x, !x
}
