"""Every operator that the importer supports, alone, against ONNX Runtime."""
