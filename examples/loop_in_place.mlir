// A program for mlir-runner, of which Fuse compiles the layer. It applies
// h = max(scale * (h W + b), 0) three times. See docs/embedding.md.

!h = tensor<2x4xf32>

func.func private @printMemrefF32(tensor<*xf32>)

func.func @layers(%x: !h, %scale: f32, %count: index) -> !h
    attributes {llvm.emit_c_interface} {
  %weights = arith.constant dense<[[1.0, 0.0, 2.0, -1.0], [0.0, 1.0, -1.0, 2.0],
                                   [2.0, -1.0, 0.0, 1.0], [-1.0, 2.0, 1.0, 0.0]]> : tensor<4x4xf32>
  %bias = arith.constant dense<[1.0, -2.0, 0.0, 2.0]> : tensor<4xf32>
  %zero = arith.constant 0.0 : f32
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %empty = tensor.empty() : !h
  %zeros = linalg.fill ins(%zero : f32) outs(%empty : !h) -> !h
  %result = scf.for %i = %c0 to %count step %c1 iter_args(%h = %x) -> !h {
    %sums = linalg.matmul ins(%h, %weights : !h, tensor<4x4xf32>) outs(%zeros : !h) -> !h
    %next = linalg.generic {
        indexing_maps = [affine_map<(m, n) -> (n)>, affine_map<(m, n) -> (m, n)>],
        iterator_types = ["parallel", "parallel"]}
        ins(%bias : tensor<4xf32>) outs(%sums : !h) {
    ^bb0(%b: f32, %sum: f32):
      %biased = arith.addf %sum, %b : f32
      %scaled = arith.mulf %biased, %scale : f32
      %rectified = arith.maximumf %scaled, %zero : f32
      linalg.yield %rectified : f32
    } -> !h
    scf.yield %next : !h
  }
  return %result : !h
}

func.func @main() {
  %x = arith.constant dense<[[1.0, 2.0, 3.0, 4.0], [4.0, 0.0, -2.0, 1.0]]> : !h
  %scale = arith.constant 0.5 : f32
  %count = arith.constant 3 : index
  %y = call @layers(%x, %scale, %count) : (!h, f32, index) -> !h
  %unranked = tensor.cast %y : !h to tensor<*xf32>
  call @printMemrefF32(%unranked) : (tensor<*xf32>) -> ()
  return
}
