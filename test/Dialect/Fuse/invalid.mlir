// RUN: fuse-opt %s --split-input-file --verify-diagnostics

// expected-error @below {{fuse.stage is "baked", which is no stage}}
module attributes {fuse.stage = "baked"} {}

// -----

// expected-error @below {{'fuse.threads' must be an integer from 0}}
module attributes {fuse.threads = -1} {}

// -----

// expected-error @below {{'fuse.threads' must be an integer from 0}}
module attributes {fuse.threads = "two"} {}

// -----

// expected-error @below {{'fuse.constant_inputs' must be a list of strings}}
module attributes {fuse.constant_inputs = [1]} {}

// -----

// expected-error @below {{'fuse.target' must be an #fexec.target}}
module attributes {fuse.target = "native"} {}

// -----

// expected-error @below {{'fuse.entries' must be a list of #fexec.entry}}
module attributes {fuse.entries = ["main"]} {}

// -----

// expected-error @below {{'fuse.missed' must be a list of #fuse.miss}}
module attributes {fuse.missed = ["gelu"]} {}

// -----

// expected-error @below {{expected ','}}
module attributes {fuse.missed = [#fuse.miss<rule = "gelu">]} {}

// -----

// expected-error @below {{'fuse.name' is no attribute of a module}}
module attributes {fuse.name = "model"} {}

// -----

// expected-error @below {{'fuse.name' of argument 0 must be a string}}
func.func private @f(tensor<f32> {fuse.name = 1})

// -----

// expected-error @below {{'fuse.name' of result 0 must be a string}}
func.func private @f() -> (tensor<f32> {fuse.name})

// -----

// expected-error @below {{two inputs are named "a"}}
func.func private @f(f32, f32 {fuse.name = "a"}, f32 {fuse.name = "b"}, f32 {fuse.name = "a"})

// -----

// expected-error @below {{'fuse.dims' of argument 0 must have a string for each axis}}
func.func private @f(tensor<?x?xf32> {fuse.dims = ["n"]})

// -----

// expected-error @below {{'fuse.dims' of result 0 must have a string for each axis}}
func.func private @f() -> (tensor<?xf32> {fuse.dims = [1]})

// -----

// expected-error @below {{'fuse.backend' must be a string}}
%0 = arith.constant {fuse.backend} dense<1.0> : tensor<f32>

// -----

// expected-error @below {{'fuse.reason' must be a string}}
%0 = arith.constant {fuse.reason = 1} dense<1.0> : tensor<f32>

// -----

// expected-error @below {{'fuse.kind' marks a library call, which needs a 'fuse.backend'}}
%0 = arith.constant {fuse.kind = "dense"} dense<1.0> : tensor<f32>

// -----

// The dictionaries of Fuse 0.1 are held to the same constraints.
// expected-error @below {{in 'fuse.target': unknown field "gpu"}}
module attributes {fuse.target = {gpu = "native"}} {}

// -----

// expected-error @below {{in 'fuse.target': "cpu" must be a string}}
module attributes {fuse.target = {cpu = 1}} {}

// -----

// expected-error @below {{in 'fuse.target': (1) 'l1_bytes' must be positive}}
module attributes {fuse.target = {l1_bytes = "big"}} {}

// -----

// expected-error @below {{'fuse.entries' has version 7, but this Fuse reads version 1}}
module attributes {fuse.entries = {version = 7}} {}

// -----

// expected-error @below {{'fuse.missed' is malformed at 'list.node'}}
module attributes {fuse.missed = {version = 1, list = [{rule = "gelu"}]}} {}

// -----

// expected-error @below {{(3) an offset is outside}}
module attributes {fuse.entries = {version = 1, list = [{name = "f", weights = {bytes = 0, prepared_offsets = [64]}}]}} {}

// -----

// expected-error @below {{lower the graph again}}
module attributes {fuse.stage = "tile", fuse.entries = {version = 1}} {}

// -----

// expected-error @below {{'fuse.threads' is no attribute of func.func}}
func.func private @f() attributes {fuse.threads = 2}

// -----

// expected-error @below {{'fuse.names' is no attribute of argument 0}}
func.func private @f(tensor<f32> {fuse.names = "x"})
