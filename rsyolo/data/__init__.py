"""Reading, checking and converting a dataset where it lies, and making its batches."""

from rsyolo.stock_import import import_ultralytics

import_ultralytics()

from rsyolo.data.augment import Augmentation
from rsyolo.data.dataset import Dataset
from rsyolo.data.loader import Batch, Batches
from rsyolo.data.pictures import Picture, Split
from rsyolo.data.samples import Samples

__all__ = ["Augmentation", "Batch", "Batches", "Dataset", "Picture", "Samples", "Split"]
