"""The models that come with the package. training/starter makes them."""

from srcl.grading.image_grader import ImageGrader
from srcl.io.models._file import STARTER_PREFIX, load


def starter(task: str) -> ImageGrader:
    """Return a fitted grader, for when you have photographs and no grades yet.

    Its references are generated discs, so it is not calibrated for any camera, and says so with
    its results. It states no interval and clears no eye until `ImageGrader.adapt` has seen
    10 or more of your own grades. The manual gives its error on real photographs.

    Parameters
    ----------
    task : {"disc"}
        The vertical cup-to-disc ratio of a colour fundus photograph, with both outlines.

    Returns
    -------
    ImageGrader
        A new copy at each call.

    Examples
    --------
    >>> import srcl
    >>> from skimage.data import retina
    >>> [row] = srcl.starter("disc").assess([retina()], warn=False)
    >>> row["eye"], 0.3 < row["grade"] < 0.65
    ('left', True)
    """
    grader: ImageGrader = load(f"{STARTER_PREFIX}{task}")
    return grader
