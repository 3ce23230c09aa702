// A kernel with a variant for each range of sizes, from tensors to results.
// Each variant adds another number, so the results show which ran.

// RUN: fuse-opt %s --fuse-bufferize --fuse-outline-tasks --fuse-plan-memory \
// RUN:   | FileCheck %s --implicit-check-not=scf.if --implicit-check-not=scf.forall \
// RUN:       --implicit-check-not='memref.alloc(' --implicit-check-not=memref.copy
// CHECK: fexec.workspace %c0 scratch %[[SCRATCH:.*]] :
// CHECK: fexec.launch @add_variant0, @add_variant1, @add_variant2({{.*}}) choice {{.*}} scratch %[[SCRATCH]] flops
// CHECK: func private @add_variant0({{.*}} attributes {fexec.task}
// CHECK-NOT: memref.view
// CHECK: func private @add_variant1({{.*}} attributes {fexec.task}
// CHECK: memref.view
// CHECK: func private @add_variant2({{.*}} attributes {fexec.task}
// CHECK-NOT: memref.view

// RUN: rm -rf %t && mkdir %t
// RUN: python -c "import numpy; [numpy.save(f'%t/{n}.npy', numpy.arange(n, dtype='f')) for n in (0, 1, 2, 3, 5, 6, 13)]"
// RUN: fuse-opt %s --fuse-transformer-pipeline -o %t/model.mlir
// RUN: fuse-run %t/model.mlir --input=x=%t/0.npy > %t/log
// RUN: fuse-run %t/model.mlir --input=x=%t/1.npy >> %t/log
// RUN: fuse-run %t/model.mlir --input=x=%t/2.npy >> %t/log
// RUN: fuse-run %t/model.mlir --input=x=%t/3.npy >> %t/log
// RUN: fuse-run %t/model.mlir --input=x=%t/5.npy >> %t/log
// RUN: fuse-run %t/model.mlir --input=x=%t/6.npy >> %t/log
// RUN: FileCheck %s --check-prefix=RAN < %t/log
// RAN: y: float32[0]
// RAN: y: float32[1] = 100{{$}}
// RAN: y: float32[2] = 100 101{{$}}
// RAN: y: float32[3] = 400 401 402{{$}}
// RAN: y: float32[5] = 400 401 402 403 404{{$}}
// RAN: y: float32[6] = 300 301 302 303 304 305{{$}}

// RUN: fuse-run %t/model.mlir --input=x=%t/13.npy --output=%t/out --report | FileCheck %s --check-prefix=REPORT
// RUN: python -c "import numpy; assert list(numpy.load('%t/out/y.npy')) == list(range(300, 313))"
// REPORT: kernels: 1,

!t = tensor<?xf32>
#each = affine_map<(i) -> (i)>
#rest = affine_map<(i)[n, step] -> (step, n - i)>
#add = {indexing_maps = [#each, #each], iterator_types = ["parallel"]}

module attributes {
  fuse.stage = "vectorize",
  fuse.entries = [#fexec.entry<name = "main",
    inputs = [#fexec.port<name = "x", type = !t>],
    outputs = [#fexec.port<name = "y", type = !t>],
    kernels = [#fexec.kernel<kind = "elementwise", backend = "generated">],
    weights = <bytes = 0>>]
} {
  func.func @main(%x: !t) -> !t attributes {fexec.entry} {
    %c0 = arith.constant 0 : index
    %n = tensor.dim %x, %c0 : !t
    %empty = tensor.empty(%n) : !t
    %y = call @add(%n, %x, %empty) : (index, !t, !t) -> !t
    return %y : !t
  }

  func.func private @add(%n: index, %x: !t {bufferization.writable = false}, %y: !t) -> !t
      attributes {fexec.kernel = #fexec.work<()[n] -> (n, n * 8)>} {
    %c2 = arith.constant 2 : index
    %c6 = arith.constant 6 : index
    %f100 = arith.constant 100.0 : f32
    %f200 = arith.constant 200.0 : f32
    %f300 = arith.constant 300.0 : f32
    %isTiny = arith.cmpi ule, %n, %c2 : index
    %isSmall = arith.cmpi slt, %n, %c6 : index
    %result = scf.if %isTiny -> !t {
      // One task.
      %all = linalg.generic #add ins(%x : !t) outs(%y : !t) {
      ^bb0(%in: f32, %out: f32):
        %sum = arith.addf %in, %f100 : f32
        linalg.yield %sum : f32
      } -> !t
      scf.yield %all : !t
    } else {
      %other = scf.if %isSmall -> !t {
        // Tasks with a temporary in their scratch.
        %all = scf.forall (%i) = (0) to (%n) step (2) shared_outs(%shared = %y) -> !t {
          %size = affine.min #rest(%i)[%n, %c2]
          %from = tensor.extract_slice %x[%i] [%size] [1] : !t to !t
          %to = tensor.extract_slice %shared[%i] [%size] [1] : !t to !t
          %empty = tensor.empty(%size) : !t
          %half = linalg.generic #add ins(%from : !t) outs(%empty : !t) {
          ^bb0(%in: f32, %out: f32):
            %sum = arith.addf %in, %f200 : f32
            linalg.yield %sum : f32
          } -> !t
          %tile = linalg.generic #add ins(%half : !t) outs(%to : !t) {
          ^bb0(%in: f32, %out: f32):
            %sum = arith.addf %in, %f200 : f32
            linalg.yield %sum : f32
          } -> !t
          scf.forall.in_parallel {
            tensor.parallel_insert_slice %tile into %shared[%i] [%size] [1] : !t into !t
          }
        }
        scf.yield %all : !t
      } else {
        // The sizes of the other variants would make this divide by zero.
        %sixth = arith.divui %n, %c6 : index
        %step = arith.divui %n, %sixth : index
        %all = scf.forall (%i) = (0) to (%n) step (%step) shared_outs(%shared = %y) -> !t {
          %size = affine.min #rest(%i)[%n, %step]
          %from = tensor.extract_slice %x[%i] [%size] [1] : !t to !t
          %to = tensor.extract_slice %shared[%i] [%size] [1] : !t to !t
          %tile = linalg.generic #add ins(%from : !t) outs(%to : !t) {
          ^bb0(%in: f32, %out: f32):
            %sum = arith.addf %in, %f300 : f32
            linalg.yield %sum : f32
          } -> !t
          scf.forall.in_parallel {
            tensor.parallel_insert_slice %tile into %shared[%i] [%size] [1] : !t into !t
          }
        }
        scf.yield %all : !t
      }
      scf.yield %other : !t
    }
    return %result : !t
  }
}
