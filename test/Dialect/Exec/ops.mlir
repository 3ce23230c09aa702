// RUN: fuse-opt %s | fuse-opt | FileCheck %s
// RUN: fuse-opt %s --emit-bytecode | fuse-opt | FileCheck %s

// CHECK:      fuse.entries = [#fexec.entry<name = "main",
// CHECK-SAME:   inputs = [#fexec.port<name = "x", type = tensor<?xf32>, dims = ["n"]>],
// CHECK-SAME:   kernels = [#fexec.kernel<kind = "dense", backend = "generated", nodes = ["fc"], inputs = [0], saved_bytes = 8>],
// CHECK-SAME:   weights = <bytes = 128, copies = [dense_resource<bias> : tensor<2xf32>], copy_offsets = [0],
// CHECK-SAME:     sources = [dense<1.000000e+00> : tensor<3xf32>], prepared_offsets = [64]>>]
// CHECK-SAME: fuse.target = #fexec.target<cpu = "native", l2_bytes = 1024>
module attributes {
  fuse.target = #fexec.target<cpu = "native", l2_bytes = 1024>,
  fuse.entries = [#fexec.entry<name = "main",
    inputs = [#fexec.port<name = "x", type = tensor<?xf32>, dims = ["n"]>],
    kernels = [#fexec.kernel<kind = "dense", backend = "generated", nodes = ["fc"], inputs = [0], saved_bytes = 8>],
    weights = <bytes = 128, copies = [dense_resource<bias> : tensor<2xf32>], copy_offsets = [0],
               sources = [dense<1.0> : tensor<3xf32>], prepared_offsets = [64]>>]
} {
  // CHECK: attributes {fexec.kernel = #fexec.work<()[s0] -> (s0, s0 * 4)>}
  func.func private @whole(%n: index) attributes {fexec.kernel = #fexec.work<()[n] -> (n, n * 4)>} {
    return
  }

  func.func private @part(%x: memref<?xf32>, %task: index, %scratch: memref<?xi8>) attributes {fexec.task} {
    return
  }

  // CHECK: fexec.weight at 64 : memref<3xf32>
  // CHECK: fexec.output 0 [%[[N:.*]]] : memref<?xi8>
  // CHECK: fexec.workspace %[[N]] scratch %[[N]] : memref<?xi8>
  // CHECK: fexec.launch @part(%arg0) tasks %[[N]] scratch %[[N]] flops %[[N]] bytes %[[N]] : memref<?xf32>
  // CHECK: fexec.launch @part, @part(%arg0) choice %[[N]] tasks
  // CHECK: fexec.invoke plan "p" run "r" (%[[N]], %arg0) : index, memref<?xf32>
  func.func @main(%x: memref<?xf32>) attributes {fexec.entry} {
    %n = arith.constant 1 : index
    %weight = fexec.weight at 64 : memref<3xf32>
    %output = fexec.output 0 [%n] : memref<?xi8>
    %workspace = fexec.workspace %n scratch %n : memref<?xi8>
    fexec.launch @part(%x) tasks %n scratch %n flops %n bytes %n : memref<?xf32>
    fexec.launch @part, @part(%x) choice %n tasks %n scratch %n flops %n bytes %n : memref<?xf32>
    fexec.invoke plan "p" run "r" (%n, %x) : index, memref<?xf32>
    return
  }
}

// CHECK: bias: "0x040000000000803F00000040"
{-# dialect_resources: {builtin: {bias: "0x040000000000803F00000040"}} #-}
