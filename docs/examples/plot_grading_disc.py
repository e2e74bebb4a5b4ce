"""
Outlining a disc and its cup
============================

`srcl.starter` grades a fundus photograph with no grades of your own. This one comes with
scikit-image. The starter's references are generated discs, so it is not calibrated for any camera
until it is :doc:`adapted <plot_grading_adaptation>`.
"""

import base64
import io

import matplotlib.pyplot as plt
import numpy as np
from skimage.data import retina

import srcl

photograph = retina()
starter = srcl.io.read_model("starter:disc")  # srcl.starter("disc"), with its thumbnails.
[row] = starter.estimator.assess([photograph], details=True, warn=False)
print(f"The {row['eye']} eye, with a vertical cup-to-disc ratio of {row['grade']:.2f}")

figure, (whole, close) = plt.subplots(1, 2, figsize=(8, 4), layout="constrained")
for ax in (whole, close):
    ax.imshow(photograph)
    ax.set_axis_off()
    for part, colour in (("disc", "white"), ("cup", "blue")):
        rows, columns = np.transpose(row[f"{part}_contour"]) - 0.5
        ax.fill(columns, rows, fill=False, color=colour, label=part.title())
reach = 0.8 * row["disc_height"]
close.set_xlim(row["disc_x"] - reach, row["disc_x"] + reach)
close.set_ylim(row["disc_y"] + reach, row["disc_y"] - reach)
close.legend(facecolor="0.7")

# %%
# A small network traces the cup. Its height is the grade, which comes from the references.
# These references weigh most:

figure, axes = plt.subplots(1, 6, figsize=(8, 1.9), layout="constrained")
for ax, reference in zip(axes, row["references"], strict=False):
    jpeg = base64.b64decode(starter.thumbnails[reference["index"]])
    ax.imshow(plt.imread(io.BytesIO(jpeg), format="jpeg"), interpolation="bicubic")
    ax.set_title("Ratio {grade:.2f}\n{share:.0%} of the weight".format(**reference), size="small")
    ax.set_axis_off()
plt.show()
