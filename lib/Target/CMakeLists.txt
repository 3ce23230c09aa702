add_subdirectory(C)
add_subdirectory(CPU)
add_subdirectory(ONNX)
