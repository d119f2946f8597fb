"""The pixel effects of a dataset's `albumentations` list."""

import os
import warnings
from typing import Any

import cv2
import numpy as np

from rsyolo.errors import UserError, suggestion


class Effects:
    """Applies exactly the listed transforms, each given as a name, or as a name with its arguments."""

    def __init__(self, listed: list[str | dict[str, dict[str, Any] | None]], origin: str) -> None:
        os.environ.setdefault("NO_ALBUMENTATIONS_UPDATE", "1")  # or importing it asks the network for news
        try:
            import albumentations
        except ImportError:
            raise UserError(f"{origin}: `albumentations` needs that library: pip install albumentations") from None
        base = albumentations.ImageOnlyTransform
        known = {
            name: kind
            for name, kind in vars(albumentations).items()
            if isinstance(kind, type) and issubclass(kind, base)
        }
        transforms = []
        for name, arguments in (
            pair for item in listed for pair in ({item: {}} if isinstance(item, str) else item).items()
        ):
            if name not in known:
                moves = hasattr(albumentations, name)
                why = " It would move pixels away from their labels." if moves else suggestion(name, known)
                raise UserError(f'{origin}: "{name}" is not a pixel effect of albumentations.{why}')
            try:
                with warnings.catch_warnings(action="error", category=UserWarning):  # such as for an unknown argument
                    transforms.append(known[name](**arguments or {}))
            except (TypeError, ValueError, UserWarning) as error:
                raise UserError(f"{origin}: {name}: {' '.join(str(error).split())}") from None
        self._chain, self._origin = albumentations.Compose(transforms), origin

    def __call__(self, pixels: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        self._chain.set_random_seed(int(rng.integers(2**31)))
        try:
            return self._chain(image=pixels)["image"].reshape(pixels.shape)
        except (TypeError, ValueError, cv2.error) as error:
            raise UserError(f"{self._origin}: an effect cannot take {pixels.shape[2]} bands: {error}") from None
