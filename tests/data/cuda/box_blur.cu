// kernelscope: box
// call: blurKernel(image, out, cols, rows)
// block: BLOCK_SIZE x BLOCK_SIZE
#include "cuda_runtime.h"
#include "device_launch_parameters.h"
#include <stdio.h>
#include <fstream>

const int BLOCK_SIZE = 16;

__device__ int clampi(int v, int lo, int hi) { return v < lo ? lo : (v > hi ? hi : v); }

__global__ void blurKernel(unsigned char *in, unsigned char *out, int w, int h)
{
    __shared__ unsigned char tile[BLOCK_SIZE + 2][BLOCK_SIZE + 2];
    int x0 = blockIdx.x * BLOCK_SIZE, y0 = blockIdx.y * BLOCK_SIZE;
    for (int j = threadIdx.y; j < BLOCK_SIZE + 2; j += BLOCK_SIZE)
        for (int i = threadIdx.x; i < BLOCK_SIZE + 2; i += BLOCK_SIZE)
            tile[j][i] = in[clampi(y0 + j - 1, 0, h - 1) * w + clampi(x0 + i - 1, 0, w - 1)];
    // Tile is ready

    int sum = 0;
    for (int j = 0; j < 3; j++)
        for (int i = 0; i < 3; i++)
            sum += tile[threadIdx.y + j][threadIdx.x + i];
    if (x0 + threadIdx.x < w && y0 + threadIdx.y < h)
        out[(y0 + threadIdx.y) * w + x0 + threadIdx.x] = sum / 9;
}

unsigned char h_image[512 * 512];

int main()
{
    std::ifstream("lena.raw", std::ios::binary).read((char *)h_image, sizeof h_image);
    unsigned char *d_in, *d_out;
    cudaMalloc((void **)&d_in, 512 * 512);
    cudaMalloc((void **)&d_out, 512 * 512);
    cudaMemcpy(d_in, h_image, 512 * 512, cudaMemcpyHostToDevice);
    blurKernel << <dim3(32, 32), dim3(BLOCK_SIZE, BLOCK_SIZE) >> >(d_in, d_out, 512, 512);
    printf("%s\n", cudaGetErrorString(cudaDeviceSynchronize()));
}
