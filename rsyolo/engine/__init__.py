"""Training, validating, predicting and exporting, behind the `YOLO` class."""

from rsyolo.stock_import import import_ultralytics

import_ultralytics()
