// kernelscope: grey
// call: my_c_grey(image, out, rows, cols)
// sweep: BAND 1, 8, 64

#define BAND 8

void my_c_grey(const unsigned char* restrict image, unsigned char* restrict out, int rows, int cols)
{
    #pragma omp parallel for schedule(dynamic, BAND)
    for (long row = 0; row < rows; row++)
        for (long at = row * cols; at < (row + 1) * cols; at++)
            out[at] = (30 * image[3 * at] + 59 * image[3 * at + 1] + 11 * image[3 * at + 2]) / 100;
}
