// kernelscope: grey
// sweep: UNROLL 1, 3

#define UNROLL 3

__global__ void my_c_grey(const sample_t* image, output_t* out, int rows, int cols)
{
    const int col = blockIdx.x * blockDim.x + threadIdx.x;
    const int row = blockIdx.y * blockDim.y + threadIdx.y;
    if (row >= rows || col >= cols) return;

    const float weights[3] = {0.3f, 0.59f, 0.11f};
    constexpr int turns = UNROLL;
    float grey = 0;
    #pragma unroll turns
    for (int channel = 0; channel < 3; ++channel)
        grey += weights[channel] * image[3 * (row * cols + col) + channel];
    out[row * cols + col] = grey;
}
