"""Build and run ONNX graphs. Needs NumPy, onnx and onnxruntime alone."""
