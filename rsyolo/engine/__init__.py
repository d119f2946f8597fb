"""Training, validating, predicting and exporting, behind the `YOLO` class."""
