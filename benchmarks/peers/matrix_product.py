"""Prints PyTorch's GFLOP/s on a large float32 matrix product.

python -m benchmarks.peers.matrix_product
"""

import torch

from benchmarks import workloads

if __name__ == "__main__":
    matrix = torch.randn(workloads.MATRIX_SIZE, workloads.MATRIX_SIZE)
    print(workloads.gigaflops(lambda: matrix @ matrix))
