"""The part of a scene that is labelled."""

from dataclasses import replace

import numpy as np
import shapely

from rsyolo.data.pictures import Picture
from rsyolo.data.placing import RECOGNISABLE
from rsyolo.labels import REGION, Annotation


def frame_of(shape: tuple[int, int]) -> shapely.Geometry:
    return shapely.box(0, 0, shape[1], shape[0])


def near_labels(objects: Annotation) -> shapely.Geometry:
    """The ground among the objects and just around them, but not the wide gaps where nobody may have looked."""
    outlines = shapely.convex_hull(shapely.multipoints(objects.corners))
    if not len(outlines):
        return shapely.Polygon()
    margin = max(float(np.median(np.ptp(objects.corners, axis=1).max(1))) / 2, 16)
    _, gaps = shapely.STRtree(outlines).query_nearest(outlines, exclusive=True, return_distance=True, all_matches=False)
    reach = max(4 * float(np.percentile(gaps, 75)) if len(gaps) else 0, 8 * margin)
    # Growing and then shrinking closes every gap narrower than twice the reach, and moves no outer edge.
    closed = shapely.union_all(shapely.buffer(outlines, reach, quad_segs=4)).buffer(-reach, quad_segs=4)
    return shapely.union_all([closed, *outlines]).buffer(margin, join_style="mitre", mitre_limit=2).simplify(1)


def within(picture: Picture, area: shapely.Geometry) -> Picture | None:
    """The picture, limited to `area`, or None if nothing is left. An object that it cuts badly is not counted."""
    frame = frame_of(picture.shape) if picture.area is None else picture.area
    parts = shapely.get_parts(shapely.get_parts(shapely.intersection(shapely.make_valid(area), frame)))
    area = shapely.union_all(parts[shapely.area(parts) >= 1])
    if area.is_empty:
        return None
    if picture.area is None and area.area >= frame.area - 1:
        return picture
    objects = picture.objects
    outlines = shapely.intersection(shapely.convex_hull(shapely.multipoints(objects.corners)), frame_of(picture.shape))
    shapely.prepare(area)
    share = shapely.covers(area, outlines).astype(float)
    cut = shapely.intersects(area, outlines) & (share == 0)
    share[cut] = shapely.area(shapely.intersection(outlines[cut], area)) / shapely.area(outlines[cut]).clip(1e-9)
    objects = replace(objects, classes=np.where(share >= RECOGNISABLE, objects.classes, REGION))[share > 0]
    return replace(picture, objects=objects, area=area)


def inside(found: Annotation, area: shapely.Geometry | None) -> Annotation:
    """The detections that are centred in `area`."""
    return found if area is None else found[shapely.intersects_xy(area, *found.corners.mean(1).T)]
