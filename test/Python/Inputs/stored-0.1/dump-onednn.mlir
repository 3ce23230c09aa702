module attributes {fuse.entries = {list = [{inputs = [{dims = ["rows", ""], name = "x", type = tensor<?x3xf32>}], kernels = [{backend = "onednn", inputs = [0], kind = "dense", nodes = ["product", "biased", "activated"], outputs = [0], reason = "offload=all", rules = ["epilogue"]}], name = "main", outputs = [{name = "y", type = tensor<?x2xf32>}], weights = {bytes = 128 : i64, copies = [{offset = 0 : i64, value = dense<[[1.000000e+00, 2.000000e+00], [3.000000e+00, -4.000000e+00], [5.000000e+00, 6.000000e+00]]> : tensor<3x2xf32>}, {offset = 64 : i64, value = dense<[5.000000e-01, -2.000000e+01]> : tensor<2xf32>}]}}], version = 1 : i64}, fuse.stage = "bufferize", fuse.target = {cpu = "x86-64-v3", features = "+64bit,+avx,+avx2,+bmi,+bmi2,+cmov,+crc32,+cx16,+cx8,+f16c,+fma,+fxsr,+lzcnt,+mmx,+movbe,+popcnt,+sahf,+sse,+sse2,+sse3,+sse4.1,+sse4.2,+ssse3,+xsave", l1_bytes = 32768 : i64, l2_bytes = 524288 : i64, triple = "x86_64-pc-linux-gnu", vector_bytes = 32 : i64, vector_registers = 16 : i64}, fuse.threads = 2 : i64} {
  func.func @main(%arg0: memref<?x3xf32> {fuse.dims = ["rows", ""], fuse.name = "x"}) {
    %c3 = arith.constant 3 : index
    %c10 = arith.constant 10 : index
    %c4 = arith.constant 4 : index
    %c2 = arith.constant 2 : index
    %c1 = arith.constant 1 : index
    %c0 = arith.constant 0 : index
    %dim = memref.dim %arg0, %c0 : memref<?x3xf32>
    %0 = ftensor.output 0 [%dim, %c2] : memref<?xi8>
    %1 = ftensor.workspace %c0 scratch %c0 : memref<?xi8>
    %2 = ftensor.weight at 0 : memref<3x2xf32>
    %3 = ftensor.weight at 64 : memref<2xf32>
    %view = memref.view %0[%c0][%dim] : memref<?xi8> to memref<?x2xf32>
    ftensor.invoke plan "fuseDnnlPlan" run "fuseDnnlRun" (%c1, %c0, %c1, %c2, %c4, %c10, %c2, %c0, %dim, %c3, %c3, %c1, %c2, %c0, %c3, %c2, %c2, %c1, %c2, %c0, %c1, %c2, %c1, %c1, %c0, %c0, %c2, %c0, %dim, %c2, %c2, %c1, %arg0, %2, %3, %view) : index, index, index, index, index, index, index, index, index, index, index, index, index, index, index, index, index, index, index, index, index, index, index, index, index, index, index, index, index, index, index, index, memref<?x3xf32>, memref<3x2xf32>, memref<2xf32>, memref<?x2xf32>
    return
  }
}

