from . import datasets as datasets
from . import evaluation as evaluation
from . import features as features
from . import io as io
from . import metrics as metrics
from . import plot as plot
from ._runtime import kernel_info as kernel_info
from ._starters import starter as starter
from .grading._eye_difference import eye_difference as eye_difference
from .grading.cups._outlines import Outlines as Outlines
from .grading.explanation import Explanation as Explanation
from .grading.image_grader import ImageGrader as ImageGrader
from .grading.regressor import SRCLRegressor as SRCLRegressor
from .grading.regressor_cv import SRCLRegressorCV as SRCLRegressorCV
from .grading.tasks import TASKS as TASKS
from .io.models._file import load as load
from .io.models._file import save as save
from .solvers._coder import SparseCoder as SparseCoder
from .solvers._encode import sparse_encode as sparse_encode
from .solvers._group_encode import prox_sparse_group_lasso as prox_sparse_group_lasso
from .solvers._group_encode import sparse_group_encode as sparse_group_encode
from .solvers._paths import lars_path as lars_path
from .solvers._paths import lars_path_gram as lars_path_gram

__version__: str
