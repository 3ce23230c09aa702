// Every op reads back from its own syntax and from the generic one.
// RUN: fuse-opt %s | fuse-opt | FileCheck %s
// RUN: fuse-opt %s --mlir-print-op-generic | fuse-opt | FileCheck %s

// CHECK-LABEL: @constants(
func.func @constants() {
  // CHECK: fgraph.constant dense<5.000000e-01> : tensor<f32>
  %0 = fgraph.constant dense<5.000000e-01> : tensor<f32>
  // CHECK: fgraph.constant 3 : ui8
  %1 = fgraph.constant 3 : ui8
  // CHECK: fgraph.constant true
  %2 = fgraph.constant true
  // CHECK: fgraph.constant dense_resource<weights> : tensor<2xf32>
  %3 = fgraph.constant dense_resource<weights> : tensor<2xf32>
  // CHECK: fgraph.constant #fgraph.file<"/model.onnx", offset = 64, hash = 18446744073709551615> : tensor<4x8xf32>
  %4 = fgraph.constant #fgraph.file<"/model.onnx", offset = 64, hash = 18446744073709551615> : tensor<4x8xf32>
  return
}

// CHECK-LABEL: @unary(
func.func @unary(%x: tensor<4x8xf32>, %b: tensor<8xi1>, %s: f16) {
  // CHECK: fgraph.exp %{{.+}} : tensor<4x8xf32>
  %0 = fgraph.exp %x : tensor<4x8xf32>
  // CHECK: fgraph.log %{{.+}} : tensor<4x8xf32>
  %1 = fgraph.log %x : tensor<4x8xf32>
  // CHECK: fgraph.sqrt %{{.+}} : tensor<4x8xf32>
  %2 = fgraph.sqrt %x : tensor<4x8xf32>
  // CHECK: fgraph.rsqrt %{{.+}} : tensor<4x8xf32>
  %3 = fgraph.rsqrt %x : tensor<4x8xf32>
  // CHECK: fgraph.reciprocal %{{.+}} : tensor<4x8xf32>
  %4 = fgraph.reciprocal %x : tensor<4x8xf32>
  // CHECK: fgraph.erf %{{.+}} : tensor<4x8xf32>
  %5 = fgraph.erf %x : tensor<4x8xf32>
  // CHECK: fgraph.tanh %{{.+}} : tensor<4x8xf32>
  %6 = fgraph.tanh %x : tensor<4x8xf32>
  // CHECK: fgraph.sigmoid %{{.+}} : tensor<4x8xf32>
  %7 = fgraph.sigmoid %x : tensor<4x8xf32>
  // CHECK: fgraph.silu %{{.+}} : tensor<4x8xf32>
  %8 = fgraph.silu %x : tensor<4x8xf32>
  // CHECK: fgraph.softplus %{{.+}} : tensor<4x8xf32>
  %9 = fgraph.softplus %x : tensor<4x8xf32>
  // CHECK: fgraph.sin %{{.+}} : tensor<4x8xf32>
  %10 = fgraph.sin %x : tensor<4x8xf32>
  // CHECK: fgraph.cos %{{.+}} : tensor<4x8xf32>
  %11 = fgraph.cos %x : tensor<4x8xf32>
  // CHECK: fgraph.floor %{{.+}} : tensor<4x8xf32>
  %12 = fgraph.floor %x : tensor<4x8xf32>
  // CHECK: fgraph.ceil %{{.+}} : tensor<4x8xf32>
  %13 = fgraph.ceil %x : tensor<4x8xf32>
  // CHECK: fgraph.round %{{.+}} : tensor<4x8xf32>
  %14 = fgraph.round %x : tensor<4x8xf32>
  // CHECK: fgraph.neg %{{.+}} : tensor<4x8xf32>
  %15 = fgraph.neg %x : tensor<4x8xf32>
  // CHECK: fgraph.abs %{{.+}} : tensor<4x8xf32>
  %16 = fgraph.abs %x : tensor<4x8xf32>
  // CHECK: fgraph.sign %{{.+}} : tensor<4x8xf32>
  %17 = fgraph.sign %x : tensor<4x8xf32>
  // CHECK: fgraph.relu %{{.+}} : tensor<4x8xf32>
  %18 = fgraph.relu %x : tensor<4x8xf32>
  // CHECK: fgraph.square %{{.+}} : tensor<4x8xf32>
  %19 = fgraph.square %x : tensor<4x8xf32>
  // CHECK: fgraph.gelu %{{.+}} : tensor<4x8xf32>
  %20 = fgraph.gelu %x : tensor<4x8xf32>
  // CHECK: fgraph.gelu tanh %{{.+}} : f16
  %21 = fgraph.gelu tanh %s : f16
  // CHECK: fgraph.not %{{.+}} : tensor<8xi1>
  %22 = fgraph.not %b : tensor<8xi1>
  // CHECK: fgraph.is_nan %{{.+}} : tensor<4x8xf32> -> tensor<4x8xi1>
  %23 = fgraph.is_nan %x : tensor<4x8xf32> -> tensor<4x8xi1>
  // CHECK: fgraph.is_inf %{{.+}} : f16 -> i1
  %24 = fgraph.is_inf %s : f16 -> i1
  // CHECK: fgraph.cast %{{.+}} : tensor<4x8xf32> -> tensor<4x8xui8>
  %25 = fgraph.cast %x : tensor<4x8xf32> -> tensor<4x8xui8>
  return
}

// CHECK-LABEL: @broadcasting(
func.func @broadcasting(%x: tensor<4x8xf32>, %row: tensor<?xf32>, %any: tensor<?x1xf32>, %b: tensor<8xi1>, %s: ui8) {
  // CHECK: fgraph.add %{{.+}}, %{{.+}} : tensor<4x8xf32>
  %0 = fgraph.add %x, %x : tensor<4x8xf32>
  // CHECK: fgraph.sub %{{.+}}, %{{.+}} : tensor<4x8xf32>
  %1 = fgraph.sub %x, %x : tensor<4x8xf32>
  // CHECK: fgraph.mul %{{.+}}, %{{.+}} : tensor<4x8xf32>
  %2 = fgraph.mul %x, %x : tensor<4x8xf32>
  // CHECK: fgraph.div %{{.+}}, %{{.+}} : tensor<4x8xf32>
  %3 = fgraph.div %x, %x : tensor<4x8xf32>
  // CHECK: fgraph.rem %{{.+}}, %{{.+}} : tensor<4x8xf32>
  %4 = fgraph.rem %x, %x : tensor<4x8xf32>
  // CHECK: fgraph.pow %{{.+}}, %{{.+}} : tensor<4x8xf32>
  %5 = fgraph.pow %x, %x : tensor<4x8xf32>
  // CHECK: fgraph.max %{{.+}}, %{{.+}} : tensor<4x8xf32>
  %6 = fgraph.max %x, %x : tensor<4x8xf32>
  // CHECK: fgraph.min %{{.+}}, %{{.+}} : tensor<4x8xf32>
  %7 = fgraph.min %x, %x : tensor<4x8xf32>
  // CHECK: fgraph.and %{{.+}}, %{{.+}} : tensor<8xi1>
  %8 = fgraph.and %b, %b : tensor<8xi1>
  // CHECK: fgraph.or %{{.+}}, %{{.+}} : tensor<8xi1>
  %9 = fgraph.or %b, %b : tensor<8xi1>
  // CHECK: fgraph.xor %{{.+}}, %{{.+}} : tensor<8xi1>
  %10 = fgraph.xor %b, %b : tensor<8xi1>
  // CHECK: fgraph.add %{{.+}}, %{{.+}} : ui8
  %11 = fgraph.add %s, %s : ui8
  // CHECK: fgraph.add %{{.+}}, %{{.+}} : (tensor<4x8xf32>, tensor<?xf32>) -> tensor<4x8xf32>
  %12 = fgraph.add %x, %row : (tensor<4x8xf32>, tensor<?xf32>) -> tensor<4x8xf32>
  // CHECK: fgraph.add %{{.+}}, %{{.+}} : (tensor<?x1xf32>, tensor<?xf32>) -> tensor<?x?xf32>
  %13 = fgraph.add %any, %row : (tensor<?x1xf32>, tensor<?xf32>) -> tensor<?x?xf32>
  // CHECK: fgraph.compare lt %{{.+}}, %{{.+}} : (ui8, ui8) -> i1
  %14 = fgraph.compare lt %s, %s : (ui8, ui8) -> i1
  // CHECK: fgraph.select %{{.+}}, %{{.+}}, %{{.+}} : (tensor<8xi1>, tensor<4x8xf32>, tensor<4x8xf32>) -> tensor<4x8xf32>
  %15 = fgraph.select %b, %x, %x : (tensor<8xi1>, tensor<4x8xf32>, tensor<4x8xf32>) -> tensor<4x8xf32>
  // CHECK: fgraph.fma %{{.+}}, %{{.+}}, %{{.+}} : tensor<4x8xf32>
  %16 = fgraph.fma %x, %x, %x : tensor<4x8xf32>
  return
}

// CHECK-LABEL: @data(
func.func @data(%x: tensor<4x8xf32>, %i: tensor<4x1xi64>, %n: index) {
  // CHECK: fgraph.iota [%{{.+}}] : tensor<?xi64>
  %0 = fgraph.iota [%n] : tensor<?xi64>
  // CHECK: fgraph.from_size %{{.+}} : tensor<i32>
  %1 = fgraph.from_size %n : tensor<i32>
  // CHECK: fgraph.reshape %{{.+}} [%{{.+}}, 2] : tensor<4x8xf32> -> tensor<?x2xf32>
  %2 = fgraph.reshape %x [%n, 2] : tensor<4x8xf32> -> tensor<?x2xf32>
  // CHECK: fgraph.broadcast %{{.+}} [%{{.+}}, 4, 8] : tensor<4x8xf32> -> tensor<?x4x8xf32>
  %3 = fgraph.broadcast %x [%n, 4, 8] : tensor<4x8xf32> -> tensor<?x4x8xf32>
  // CHECK: fgraph.transpose %{{.+}} [1, 0] : tensor<4x8xf32> -> tensor<8x4xf32>
  %4 = fgraph.transpose %x [1, 0] : tensor<4x8xf32> -> tensor<8x4xf32>
  // CHECK: fgraph.slice %{{.+}} offsets [%{{.+}}, 7] sizes [%{{.+}}, 4] steps [1, -2] : tensor<4x8xf32> -> tensor<?x4xf32>
  %5 = fgraph.slice %x offsets [%n, 7] sizes [%n, 4] steps [1, -2] : tensor<4x8xf32> -> tensor<?x4xf32>
  // CHECK: fgraph.concat %{{.+}}, %{{.+}} axis 1 : (tensor<4x8xf32>, tensor<4x8xf32>) -> tensor<4x16xf32>
  %6 = fgraph.concat %x, %x axis 1 : (tensor<4x8xf32>, tensor<4x8xf32>) -> tensor<4x16xf32>
  // CHECK: fgraph.gather %{{.+}}, %{{.+}} axis 0 : (tensor<4x8xf32>, tensor<4x1xi64>) -> tensor<4x1x8xf32>
  %7 = fgraph.gather %x, %i axis 0 : (tensor<4x8xf32>, tensor<4x1xi64>) -> tensor<4x1x8xf32>
  // CHECK: fgraph.gather_elements %{{.+}}, %{{.+}} axis 1 : (tensor<4x8xf32>, tensor<4x1xi64>) -> tensor<4x1xf32>
  %8 = fgraph.gather_elements %x, %i axis 1 : (tensor<4x8xf32>, tensor<4x1xi64>) -> tensor<4x1xf32>
  // CHECK: fgraph.gather_nd %{{.+}}, %{{.+}} batch_dims 1 : (tensor<4x8xf32>, tensor<4x1xi64>) -> tensor<4xf32>
  %9 = fgraph.gather_nd %x, %i batch_dims 1 : (tensor<4x8xf32>, tensor<4x1xi64>) -> tensor<4xf32>
  return
}

// CHECK-LABEL: @reductions(
func.func @reductions(%x: tensor<4x8xf32>, %row: tensor<8xf32>, %batch: tensor<?x8x3xf32>) {
  // CHECK: fgraph.dense %{{.+}}, %{{.+}} transposed : (tensor<8xf32>, tensor<4x8xf32>) -> tensor<4xf32>
  %0 = fgraph.dense %row, %x transposed : (tensor<8xf32>, tensor<4x8xf32>) -> tensor<4xf32>
  // CHECK: fgraph.matmul %{{.+}}, %{{.+}} : (tensor<4x8xf32>, tensor<?x8x3xf32>) -> tensor<?x4x3xf32>
  %1 = fgraph.matmul %x, %batch : (tensor<4x8xf32>, tensor<?x8x3xf32>) -> tensor<?x4x3xf32>
  // CHECK: fgraph.sum %{{.+}} axes [0, 1] : tensor<4x8xf32> -> tensor<f32>
  %2 = fgraph.sum %x axes [0, 1] : tensor<4x8xf32> -> tensor<f32>
  // CHECK: fgraph.mean %{{.+}} axes [1] keep_dims : tensor<4x8xf32> -> tensor<4x1xf32>
  %3 = fgraph.mean %x axes [1] keep_dims : tensor<4x8xf32> -> tensor<4x1xf32>
  // CHECK: fgraph.reduce_max %{{.+}} axes [0] : tensor<4x8xf32> -> tensor<8xf32>
  %4 = fgraph.reduce_max %x axes [0] : tensor<4x8xf32> -> tensor<8xf32>
  // CHECK: fgraph.reduce_min %{{.+}} axes [1] : tensor<4x8xf32> -> tensor<4xf32>
  %5 = fgraph.reduce_min %x axes [1] : tensor<4x8xf32> -> tensor<4xf32>
  // CHECK: fgraph.cumsum %{{.+}} axis 1 exclusive reverse : tensor<4x8xf32>
  %6 = fgraph.cumsum %x axis 1 exclusive reverse : tensor<4x8xf32>
  // CHECK: fgraph.arg_max %{{.+}} axis 1 keep_dims last : tensor<4x8xf32> -> tensor<4x1xi64>
  %7 = fgraph.arg_max %x axis 1 keep_dims last : tensor<4x8xf32> -> tensor<4x1xi64>
  // CHECK: fgraph.arg_min %{{.+}} axis 0 : tensor<4x8xf32> -> tensor<8xi64>
  %8 = fgraph.arg_min %x axis 0 : tensor<4x8xf32> -> tensor<8xi64>
  // CHECK: fgraph.top_k %{{.+}} axis 1 k 3 smallest : tensor<4x8xf32> -> tensor<4x3xf32>, tensor<4x3xi64>
  %9:2 = fgraph.top_k %x axis 1 k 3 smallest : tensor<4x8xf32> -> tensor<4x3xf32>, tensor<4x3xi64>
  // CHECK: fgraph.softmax %{{.+}} axis 1 : tensor<4x8xf32>
  %10 = fgraph.softmax %x axis 1 : tensor<4x8xf32>
  // CHECK: fgraph.layer_norm %{{.+}} shift %{{.+}} axis 1 epsilon 1.000000e-05 : (tensor<4x8xf32>, tensor<8xf32>) -> tensor<4x8xf32>
  %11 = fgraph.layer_norm %x shift %row axis 1 epsilon 1.000000e-05 : (tensor<4x8xf32>, tensor<8xf32>) -> tensor<4x8xf32>
  // CHECK: fgraph.layer_norm %{{.+}} scale %{{.+}} shift %{{.+}} axis 0 epsilon 0.000000e+00 : (tensor<4x8xf32>, tensor<4x8xf32>, tensor<8xf32>) -> tensor<4x8xf32>
  %12 = fgraph.layer_norm %x scale %x shift %row axis 0 epsilon 0.000000e+00 : (tensor<4x8xf32>, tensor<4x8xf32>, tensor<8xf32>) -> tensor<4x8xf32>
  // CHECK: fgraph.rms_norm %{{.+}} axis 1 epsilon 1.000000e-05 : (tensor<4x8xf32>) -> tensor<4x8xf32>
  %13 = fgraph.rms_norm %x axis 1 epsilon 1.000000e-05 : (tensor<4x8xf32>) -> tensor<4x8xf32>
  return
}
