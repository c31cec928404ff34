! kernelscope: grey
! call: my_fortran_grey(image, out, cols, rows)

! Fortran sees an array with its axes reversed, and its bytes are signed.
subroutine my_fortran_grey(image, grey, cols, rows)
  use iso_fortran_env, only: int8
  implicit none
  integer, intent(in) :: cols, rows
  integer(int8), intent(in) :: image(3, cols, rows)
  integer(int8), intent(out) :: grey(cols, rows)
  integer :: col, row, red, green, blue

  !$omp parallel do private(col, red, green, blue)
  do row = 1, rows
    do col = 1, cols
      red = iand(int(image(1, col, row)), 255)
      green = iand(int(image(2, col, row)), 255)
      blue = iand(int(image(3, col, row)), 255)
      grey(col, row) = int((30 * red + 59 * green + 11 * blue) / 100, int8)
    end do
  end do
end subroutine
