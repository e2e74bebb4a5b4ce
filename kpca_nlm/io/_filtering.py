from kpca_nlm._pipeline import Frame as Frame
