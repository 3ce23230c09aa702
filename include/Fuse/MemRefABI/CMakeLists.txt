set(LLVM_TARGET_DEFINITIONS Passes.td)
mlir_tablegen(Passes.h.inc -gen-pass-decls -name MemRefABI)
add_fuse_tablegen_target(FuseMemRefABIPassesIncGen)
