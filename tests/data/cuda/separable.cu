#include <stdio.h>

#define RADIUS 1
__constant__ float weights[2 * RADIUS + 1];
__device__ int passes;

__global__ void rows(const unsigned char* image, float* scratch, int cols)
{
    int x = threadIdx.x + blockIdx.x * blockDim.x, y = blockIdx.y;
    if (x + y == 0) passes = 1;
    if (x >= cols) return;
    float sum = 0;
    for (int k = -RADIUS; k <= RADIUS; ++k)
        sum += weights[k + RADIUS] * image[y * cols + min(max(x + k, 0), cols - 1)];
    scratch[y * cols + x] = sum;
}

template <typename T>
__global__ void columns(const T* scratch, T* out, int cols, T gain)
{
    int x = threadIdx.x + blockIdx.x * blockDim.x, y = blockIdx.y;
    if (x >= cols) return;
    T sum = 0;
    for (int k = -RADIUS; k <= RADIUS; ++k)
        sum += weights[k + RADIUS] * scratch[min(max(y + k, 0), (int)gridDim.y - 1) * cols + x];
    out[y * cols + x] = sum * gain * passes;
}

int main() { printf("%d\n", RADIUS); }
