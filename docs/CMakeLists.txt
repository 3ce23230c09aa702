# The reference of dialects and passes, which scripts/docs.py copies to docs/reference.

set(pages)
function(add_reference_page name source)
  set(page ${PROJECT_BINARY_DIR}/reference/${name}.md)
  list(TRANSFORM MLIR_INCLUDE_DIRS PREPEND -I OUTPUT_VARIABLE includes)
  add_custom_command(OUTPUT ${page}
    COMMAND ${MLIR_TABLEGEN_EXE} ${ARGN} ${includes} -I${PROJECT_SOURCE_DIR}/include
            ${PROJECT_SOURCE_DIR}/include/Fuse/${source} -o ${page}
    DEPENDS ${definitions})
  set(pages ${pages} ${page} PARENT_SCOPE)
endfunction()

file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/reference)
file(GLOB_RECURSE definitions RELATIVE ${PROJECT_SOURCE_DIR}/include/Fuse
  ${PROJECT_SOURCE_DIR}/include/Fuse/*.td)
set(passes ${definitions})
list(FILTER passes INCLUDE REGEX "Passes.td$")
list(TRANSFORM definitions PREPEND ${PROJECT_SOURCE_DIR}/include/Fuse/)

add_reference_page(fgraph Dialect/Graph/IR/GraphOps.td -gen-dialect-doc -dialect=fgraph)
add_reference_page(ftensor Dialect/Tensor/IR/TensorReference.td -gen-dialect-doc -dialect=ftensor)
add_reference_page(strategies Dialect/Tensor/IR/Strategy.td -gen-attrdef-doc)
add_reference_page(fexec Dialect/Exec/IR/ExecOps.td -gen-dialect-doc -dialect=fexec)
add_reference_page(fuse Dialect/Fuse/IR/FuseDialect.td -gen-dialect-doc -dialect=fuse)
add_reference_page(dnnl Dialect/DNNL/IR/DNNLOps.td -gen-dialect-doc -dialect=dnnl)
foreach(source ${passes})
  string(REGEX REPLACE "^(Dialect/)?([A-Za-z]+)/.*" "\\2" name ${source})
  string(TOLOWER ${name} name)
  add_reference_page(${name}-passes ${source} -gen-pass-doc)
endforeach()
add_custom_target(fuse-reference DEPENDS ${pages})
