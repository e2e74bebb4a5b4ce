from srcl._runtime.simd cimport VF_LANES

include "srcl/_runtime/winograd.pxi"
include "kpca_nlm/_kernels/canvas.pxi"
include "kpca_nlm/_kernels/feature_projection.pxi"
include "kpca_nlm/_kernels/feature_average.pxi"
include "kpca_nlm/_kernels/passes.pxi"
include "kpca_nlm/_kernels/block_average.pxi"
include "kpca_nlm/_kernels/subspace.pxi"
include "kpca_nlm/_kernels/window_basis.pxi"
include "kpca_nlm/_kernels/diffusion.pxi"
include "kpca_nlm/_kernels/speckle_blocks.pxi"
include "kpca_nlm/_kernels/crew.pxi"
include "kpca_nlm/_kernels/network.pxi"
include "kpca_nlm/_kernels/ramps.pxi"
include "kpca_nlm/_kernels/local_mean.pxi"
include "kpca_nlm/_kernels/echoes.pxi"
include "kpca_nlm/_kernels/lanes.pxi"
include "kpca_nlm/_kernels/lanes_workspace.pxi"
include "kpca_nlm/_kernels/lanes_copy.pxi"
include "kpca_nlm/_kernels/nl_means_pairs.pxi"
include "kpca_nlm/_kernels/nl_means_row.pxi"
include "kpca_nlm/_kernels/nl_means_fast.pxi"
include "kpca_nlm/_kernels/nl_means_classic.pxi"
include "kpca_nlm/_kernels/obnlm_weights.pxi"
include "kpca_nlm/_kernels/obnlm_tandem.pxi"
include "kpca_nlm/_kernels/obnlm.pxi"


def float_lanes():
    """How many float32 values one vector of this build holds."""
    return VF_LANES
