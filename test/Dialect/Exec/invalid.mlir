// RUN: fuse-opt %s --split-input-file --verify-diagnostics

// expected-error @below {{(1) 'l1_bytes' must be positive}}
func.func private @f() attributes {a = #fexec.target<cpu = "native", l1_bytes = 0>}

// -----

// expected-error @below {{(2) 'vector_bytes' must be a power of two}}
func.func private @f() attributes {a = #fexec.target<cpu = "native", vector_bytes = 24>}

// -----

// expected-error @below {{(1) work is a map from symbols to flops and bytes}}
func.func private @f() attributes {a = #fexec.work<() -> (1)>}

// -----

// expected-error @below {{(1) the port "x" holds no numbers}}
func.func private @f() attributes {a = #fexec.port<name = "x", type = tensor<2xindex>>}

// -----

// expected-error @below {{(2) 'dims' of the port "x" must have a string for each axis}}
func.func private @f() attributes {a = #fexec.port<name = "x", type = tensor<2xf32>, dims = ["a", "b"]>}

// -----

// expected-error @below {{(1) a kernel's 'nodes' and 'rules' must be strings}}
func.func private @f() attributes {a = #fexec.kernel<kind = "copy", backend = "generated", nodes = [1]>}

// -----

// expected-error @below {{(2) a kernel has a negative position or size}}
func.func private @f() attributes {a = #fexec.kernel<kind = "copy", backend = "generated", inputs = [-1]>}

// -----

// expected-error @below {{(1) 'copies' and 'sources' must be typed constants}}
func.func private @f() attributes {a = #fexec.weights<bytes = 0, sources = [unit]>}

// -----

// expected-error @below {{(2) 'copy_offsets' must have one for each copy}}
func.func private @f() attributes {a = #fexec.weights<bytes = 4, copies = [1.0 : f32]>}

// -----

// expected-error @below {{(3) an offset is outside the 64 bytes of the weights}}
func.func private @f() attributes {a = #fexec.weights<bytes = 64, prepared_offsets = [128]>}

// -----

// expected-error @below {{(4) 'source_lifetimes' must have two counts for each source}}
func.func private @f() attributes {a = #fexec.weights<bytes = 64, sources = [1.0], source_lifetimes = [0]>}

// -----

// expected-error @below {{(1) the entry "f" must list ports and kernels}}
func.func private @f() attributes {a = #fexec.entry<name = "f", inputs = ["x"], weights = <bytes = 0>>}

// -----

// expected-error @below {{(2) kernel 0 of the entry "f" names a later kernel or a missing port}}
func.func private @f() attributes {a = #fexec.entry<name = "f", kernels = [#fexec.kernel<kind = "copy", backend = "generated", producers = [0]>], weights = <bytes = 0>>}

// -----

// expected-error @below {{(2) kernel 0 of the entry "f" names a later kernel or a missing port}}
func.func private @f() attributes {a = #fexec.entry<name = "f", kernels = [#fexec.kernel<kind = "copy", backend = "generated", outputs = [0]>], weights = <bytes = 0>>}

// -----

// expected-error @below {{unknown attribute 'fexec.exit'}}
func.func @f() attributes {fexec.exit} {
  return
}

// -----

// expected-error @below {{'fexec.entry' belongs on a function with a body}}
func.func private @f() attributes {fexec.entry}

// -----

// expected-error @below {{a function is only one of entry, kernel and task}}
func.func @f() attributes {fexec.entry, fexec.task} {
  return
}

// -----

// expected-error @below {{'fexec.entry' takes no value}}
func.func @f() attributes {fexec.entry = 1} {
  return
}

// -----

// expected-error @below {{an entry must be public}}
func.func private @f() attributes {fexec.entry} {
  return
}

// -----

// expected-error @below {{an entry takes and returns only ranked tensors or memrefs}}
func.func @f(%x: f32) attributes {fexec.entry} {
  return
}

// -----

// expected-error @below {{'fexec.kernel' must be an #fexec.work}}
func.func @f() attributes {fexec.kernel} {
  return
}

// -----

// expected-error @below {{the kernel's work needs 1 leading 'index' arguments}}
func.func @f(%x: memref<2xf32>) attributes {fexec.kernel = #fexec.work<()[n] -> (n, n)>} {
  return
}

// -----

// expected-error @below {{a task ends its arguments with an 'index' and a 'memref<?xi8>'}}
func.func @f(%task: index) attributes {fexec.task} {
  return
}

// -----

// expected-error @below {{a task takes 'index' values and row-major memrefs}}
func.func @f(%x: memref<2xf32, strided<[3]>>, %task: index, %scratch: memref<?xi8>) attributes {fexec.task} {
  return
}

// -----

func.func @f(%n: index) {
  // expected-error @below {{(1) names no task: @f}}
  fexec.launch @f() tasks %n scratch %n flops %n bytes %n
  return
}

// -----

func.func private @task(%task: index, %scratch: memref<?xi8>) attributes {fexec.task} {
  return
}
func.func @f(%n: index) {
  // expected-error @below {{(1) needs @task to have the type}}
  fexec.launch @task(%n) tasks %n scratch %n flops %n bytes %n : index
  return
}

// -----

func.func private @task(%task: index, %scratch: memref<?xi8>) attributes {fexec.task} {
  return
}
func.func @f(%n: index) {
  // expected-error @below {{(2) needs a choice exactly if it has several callees}}
  fexec.launch @task, @task() tasks %n scratch %n flops %n bytes %n
  return
}

// -----

func.func private @task(%task: index, %scratch: memref<?xi8>) attributes {fexec.task} {
  return
}
func.func @f(%n: index) {
  // expected-error @below {{(2) needs a choice exactly if it has several callees}}
  fexec.launch @task() choice %n tasks %n scratch %n flops %n bytes %n
  return
}

// -----

func.func @f(%n: index) {
  // expected-error @below {{must be memref<?xi8>}}
  %0 = fexec.workspace %n scratch %n : memref<4xi8>
  return
}

// -----

func.func @f(%n: index) {
  // expected-error @below {{must be memref<?xi8>}}
  %0 = fexec.output 0 [] : memref<?xf32>
  return
}

// -----

func.func @f(%n: index) {
  // expected-error @below {{must be statically shaped}}
  %0 = fexec.weight at 0 : tensor<?xf32>
  return
}

// -----

func.func @f() {
  // expected-error @below {{(1) needs a dynamic size}}
  fexec.hand_over 0 from 0 [4]
  return
}

// -----

func.func @f(%n: index) {
  // expected-error @below {{(2) must stand just before the return}}
  fexec.hand_over 0 from 0 [%n]
  %memory = fexec.reserve %n in 1 : memref<?xi8>
  return
}

// -----

func.func @f(%n: index) {
  // expected-error @below {{'fexec.record' must be an i64 from 0}}
  fexec.invoke plan "p" run "r" (%n) {fexec.record = -1} : index
  return
}
