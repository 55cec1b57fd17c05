"""TensorRT and ONNX Runtime behind one interface."""
