"""C, C++ and Fortran on the CPU, built with the system's compiler."""
