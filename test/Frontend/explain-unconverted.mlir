// What the graph cannot express stays whole, and the pipeline says why.

// RUN: fuse-opt %s --split-input-file --fuse-explain-unconverted --verify-diagnostics
// RUN: fuse-opt %s --split-input-file --fuse-transformer-pipeline --verify-diagnostics
// RUN: fuse-opt %s --split-input-file -o %t
// RUN: fuse-opt %s --split-input-file --fuse-tosa-to-graph --fuse-linalg-to-graph | diff - %t

func.func @unknown(%x: tensor<4x8xf32>) -> tensor<4x1xf32> {
  // expected-error @below {{Fuse cannot compile 'tosa.reduce_product': the graph has no op like it}}
  %0 = tosa.reduce_product %x {axis = 1 : i32} : (tensor<4x8xf32>) -> tensor<4x1xf32>
  return %0 : tensor<4x1xf32>
}

// -----

func.func @element_type(%x: tensor<4xf8E5M2>) -> tensor<4xf32> {
  // expected-error @below {{the graph has no type tensor<4xf8E5M2>}}
  %0 = tosa.cast %x : (tensor<4xf8E5M2>) -> tensor<4xf32>
  return %0 : tensor<4xf32>
}

// -----

func.func @invalid_graph_op(%x: tensor<4xi32>) -> tensor<4xi32> {
  // expected-error @below {{Fuse cannot compile 'tosa.exp': 'fgraph.exp' op operand #0 must be floating-point}}
  %0 = tosa.exp %x : (tensor<4xi32>) -> tensor<4xi32>
  return %0 : tensor<4xi32>
}

// -----

// Plain loops run this one, so it is no error.
func.func @recurrence(%x: tensor<4x8xf32>, %start: tensor<4xf32>) -> tensor<4xf32> {
  %0 = linalg.reduce ins(%x : tensor<4x8xf32>) outs(%start : tensor<4xf32>) dimensions = [1]
    (%term: f32, %total: f32) {
      %grown = arith.mulf %term, %total : f32
      %next = arith.addf %grown, %total : f32
      linalg.yield %next : f32
    }
  return %0 : tensor<4xf32>
}

// -----

func.func @may_trap(%x: tensor<4x8xi32>, %start: tensor<4xi32>) -> tensor<4xi32> {
  // expected-error @below {{it is no sum, maximum or minimum of terms}}
  %0 = linalg.reduce { arith.remsi } ins(%x : tensor<4x8xi32>) outs(%start : tensor<4xi32>) dimensions = [1]
  return %0 : tensor<4xi32>
}

// -----

func.func @scalar_op(%x: tensor<8xf32>, %y: tensor<4xf32>) -> tensor<4xf32> {
  // expected-error @below {{the graph has no op like math.cbrt}}
  %0 = linalg.generic {indexing_maps = [affine_map<(i) -> (2 * i)>, affine_map<(i) -> (i)>],
                       iterator_types = ["parallel"]}
      ins(%x : tensor<8xf32>) outs(%y : tensor<4xf32>) {
  ^bb0(%element: f32, %old: f32):
    %root = math.cbrt %element : f32
    linalg.yield %root : f32
  } -> tensor<4xf32>
  return %0 : tensor<4xf32>
}

// -----

func.func @diagonal(%x: tensor<4xf32>, %rest: tensor<4x5xf32>) -> tensor<4x5xf32> {
  // expected-error @below {{it writes only a part of its result}}
  %0 = linalg.generic {indexing_maps = [affine_map<(i) -> (i)>, affine_map<(i) -> (i, i + 1)>],
                       iterator_types = ["parallel"]}
      ins(%x : tensor<4xf32>) outs(%rest : tensor<4x5xf32>) {
  ^bb0(%element: f32, %old: f32):
    linalg.yield %element : f32
  } -> tensor<4x5xf32>
  return %0 : tensor<4x5xf32>
}

// -----

func.func private @log(f32)

func.func @side_effect(%x: tensor<4xf32>) -> tensor<4xf32> {
  // expected-error @below {{its body has a side effect in func.call}}
  %0 = linalg.map ins(%x : tensor<4xf32>) outs(%x : tensor<4xf32>) (%element: f32, %old: f32) {
    func.call @log(%element) : (f32) -> ()
    linalg.yield %element : f32
  }
  return %0 : tensor<4xf32>
}
