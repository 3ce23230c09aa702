// The functions that test_memref_abi.py calls. It replaces WEIGHTS.

!rows = tensor<?x40xf32>
!square = tensor<40x40xf32>

func.func private @layer(%x: !rows) -> !rows {
  %w = arith.constant WEIGHTS
  %sums = fgraph.dense %x, %w : (!rows, !square) -> !rows
  %y = fgraph.tanh %sums : !rows
  return %y : !rows
}

func.func @repeat(%x: !rows, %count: index) -> !rows attributes {llvm.emit_c_interface} {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %r = scf.for %i = %c0 to %count step %c1 iter_args(%h = %x) -> !rows {
    %y = func.call @layer(%h) : (!rows) -> !rows
    scf.yield %y : !rows
  }
  return %r : !rows
}

func.func @branch(%x: !rows, %flag: tensor<i1>) -> !rows attributes {llvm.emit_c_interface} {
  %taken = tensor.extract %flag[] : tensor<i1>
  %r = scf.if %taken -> !rows {
    %y = func.call @layer(%x) : (!rows) -> !rows
    scf.yield %y : !rows
  } else {
    scf.yield %x : !rows
  }
  return %r : !rows
}

// Halves x until its sum is below 1.
func.func @shrink(%x: tensor<5xf32>) -> tensor<5xf32> attributes {llvm.emit_c_interface} {
  %one = arith.constant 1.0 : f32
  %half = arith.constant dense<0.5> : tensor<5xf32>
  %zero = arith.constant dense<0.0> : tensor<f32>
  %r = scf.while (%h = %x) : (tensor<5xf32>) -> tensor<5xf32> {
    %total = linalg.reduce { arith.addf } ins(%h : tensor<5xf32>) outs(%zero : tensor<f32>) dimensions = [0]
    %sum = tensor.extract %total[] : tensor<f32>
    %large = arith.cmpf oge, %sum, %one : f32
    scf.condition(%large) %h : tensor<5xf32>
  } do {
  ^bb0(%h: tensor<5xf32>):
    %next = arith.mulf %h, %half : tensor<5xf32>
    scf.yield %next : tensor<5xf32>
  }
  return %r : tensor<5xf32>
}

func.func @update(%cache: !rows, %row: tensor<1x40xf32>, %at: tensor<i64>) -> !rows
    attributes {llvm.emit_c_interface} {
  %position = tensor.extract %at[] : tensor<i64>
  %i = arith.index_cast %position : i64 to index
  %buffer = bufferization.alloc_tensor() : tensor<1x40xf32>
  %twice = linalg.add ins(%row, %row : tensor<1x40xf32>, tensor<1x40xf32>)
                      outs(%buffer : tensor<1x40xf32>) -> tensor<1x40xf32>
  cf.br ^insert
^insert:
  %r = tensor.insert_slice %twice into %cache[%i, 0] [1, 40] [1, 1] : tensor<1x40xf32> into !rows
  return %r : !rows
}

// y[i] = (negate ? -1 : 1) * scale * (i + shift), for i below n.
func.func @ramp(%n: index, %shift: index, %scale: f64, %negate: i1) -> tensor<?xf64>
    attributes {llvm.emit_c_interface} {
  %empty = tensor.empty(%n) : tensor<?xf64>
  %y = linalg.generic {indexing_maps = [affine_map<(i) -> (i)>], iterator_types = ["parallel"]}
      outs(%empty : tensor<?xf64>) {
  ^bb0(%unused: f64):
    %i = linalg.index 0 : index
    %shifted = arith.addi %i, %shift : index
    %integer = arith.index_cast %shifted : index to i64
    %real = arith.sitofp %integer : i64 to f64
    %scaled = arith.mulf %real, %scale : f64
    %negated = arith.negf %scaled : f64
    %chosen = arith.select %negate, %negated, %scaled : f64
    linalg.yield %chosen : f64
  } -> tensor<?xf64>
  return %y : tensor<?xf64>
}

func.func @as_data(%i: index) -> tensor<i64> attributes {llvm.emit_c_interface} {
  %y = fgraph.from_size %i : tensor<i64>
  return %y : tensor<i64>
}

func.func @narrow(%a: tensor<?x?x?xi8>, %b: tensor<?x?x?xi8>) -> (tensor<?x?x?xi8>, tensor<?x?x?xi1>)
    attributes {llvm.emit_c_interface} {
  %sum = arith.addi %a, %b : tensor<?x?x?xi8>
  %less = arith.cmpi slt, %a, %b : tensor<?x?x?xi8>
  return %sum, %less : tensor<?x?x?xi8>, tensor<?x?x?xi1>
}
