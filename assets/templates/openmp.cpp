// kernelscope: grey
// call: my_cpp_grey(image, out, rows * cols)

#include <cstdint>

struct Pixel { std::uint8_t red, green, blue; };

void my_cpp_grey(const Pixel* __restrict image, std::uint8_t* __restrict out, long count)
{
    #pragma omp parallel for
    for (long at = 0; at < count; ++at)
        out[at] = (30 * image[at].red + 59 * image[at].green + 11 * image[at].blue) / 100;
}
