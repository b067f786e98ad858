"""Model bundles, the networks' inputs, and their ONNX Runtime sessions."""
