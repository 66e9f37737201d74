"""Taking a model out of this package: ONNX, NIR, and a folder to share."""
