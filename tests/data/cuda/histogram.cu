// kernelscope: histogram
// call: histo_kernel(image, rows * cols, out)
// block: 256
// grid: 1
#include <iostream>
#include <thrust/device_vector.h>
using namespace std;

#define gpuErrchk(ans) { gpuAssert((ans), __FILE__, __LINE__); }
inline void gpuAssert(cudaError_t code, const char *file, int line, bool abort = true)
{
    if (code != cudaSuccess) cerr << file << " " << line << endl;
}

__global__ void histo_kernel(unsigned char *buffer, long size, int *histo) {
    __shared__ unsigned int local[256];
    // local[threadIdx.x] = 0;
    __syncthreads();
    for (long i = threadIdx.x; i < size; i += blockDim.x)
        atomicAdd(&local[buffer[i]], 1);
    __syncthreads();
    histo[threadIdx.x] = local[threadIdx.x];
}

int main(void) {
    thrust::device_vector<unsigned char> data(1 << 20, 7);
    thrust::device_vector<int> bins(256);
    histo_kernel<<<1, 256>>>(data.data().get(), data.size(), bins.data().get());
    gpuErrchk(cudaPeekAtLastError());
    cout << bins[7] << endl;
}
