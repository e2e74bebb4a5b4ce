"""
Adapting to a camera
====================

A model knows the camera and the graders of its references. At another clinic both differ, and its
grades and intervals are then off. `srcl.ImageGrader.adapt` corrects them from a few local grades.
"""

# sphinx_gallery_thumbnail_number = 2
import matplotlib.pyplot as plt
import numpy as np
from scipy.ndimage import gaussian_filter

import srcl

home = srcl.datasets.make_discs(80, size=96, random_state=0)
grader = srcl.ImageGrader("disc").fit(home.images, home.grades, masks=home.masks)

# %%
# Another clinic
# --------------
# Its camera is softer and paler, and its graders put every ratio 0.08 higher.

away = srcl.datasets.make_discs(70, size=96, random_state=1)
images = (255 * (gaussian_filter(away.images, (0, 1.5, 1.5, 0)) / 255) ** 0.6).astype(np.uint8)
grades = away.grades + 0.08

figure, axes = plt.subplots(2, 6, figsize=(8, 2.8), layout="constrained")
for row, name, pictures in zip(axes, ("Home", "Away"), (home.images, images), strict=True):
    row[0].set_ylabel(name)
    for ax, picture in zip(row, pictures, strict=False):
        ax.imshow(picture)
        ax.set(xticks=[], yticks=[])

# %%
# The model notices the camera. It cannot notice the graders, since it sees none of their grades.

print(*grader.batch_warnings(images, masks=away.masks), sep="\n")

# %%
# Adapt with 20 local grades
# --------------------------
# The other 50 images test both models. `~srcl.ImageGrader.measure` reads each image once, and
# its results stand in for the images from then on.

measured = grader.measure(images, masks=away.masks)
adapted = grader.adapt(measured[:20], grades[:20])

figure, axes = plt.subplots(1, 2, figsize=(8, 4.3), sharex=True, sharey=True, layout="constrained")
for ax, name, model in zip(axes, ("Before", "Adapted"), (grader, adapted), strict=True):
    # The first model would withhold its intervals from this camera. The picture shows why.
    rows = model.assess(measured[20:], confidence=0.9, other_camera=False, warn=False)
    predicted, low, high = np.array([[row["grade"], row["low"], row["high"]] for row in rows]).T
    manual = grades[20:]
    srcl.plot.plot_agreement(manual, predicted, ax=ax)
    ax.vlines(manual, low, high, alpha=0.3)
    ax.set_title(
        f"{name}: mean absolute error {np.abs(predicted - manual).mean():.3f}\n"
        f"{np.mean((low <= manual) & (manual <= high)):.0%} inside their 90% interval"
    )
plt.show()

# %%
# The same call adapts `srcl.starter`. On the command line it is
# ``srcl fit grades.csv --from MODEL -o NEW``.
