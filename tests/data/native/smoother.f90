! kernelscope: smooth
! call: smooth3d(volume, out, cols, rows, pages, horizontal, vertical)

! This gets slower when I add OpenMP. Isn't the loop parallel?
program main
  use omp_lib
  implicit none
  integer, parameter :: sp = kind(1.0)
  real(sp), allocatable :: u(:,:,:), s(:,:,:)
  double precision :: t0

  allocate(u(501,401,60), s(501,401,60))
  call random_number(u)
  t0 = omp_get_wtime()
  call smooth3d(u, s, 501, 401, 60, 10.0, 3.0)
  print *, 'It''s done; seconds:', omp_get_wtime() - t0

contains

  subroutine smooth3d(u, s, nx, ny, nz, &
                      lh, lv)
    integer, intent(in) :: nx, ny, nz
    real(sp), intent(in) :: u(nx,ny,nz), lh, lv
    real(sp), dimension(nx,ny,nz), intent(out) :: s
    call omp_set_num_threads(16)
    s = u
    call recurse(s, 1, nx, ny*nz, exp(-1/lh))
    call recurse(s, nx, ny, nz, exp(-1/lh))
    call recurse(s, nx*ny, nz, 1, exp(-1/lv))
  end subroutine smooth3d

  subroutine recurse(s, inner, n, outer, a)
    integer, intent(in) :: inner, n, outer
    real(sp), intent(inout) :: s(inner,n,outer)
    real(sp), intent(in) :: a
    real(sp), allocatable :: f(:,:), b(:)
    integer :: i, j, k
    allocate(f(inner,0:n), b(inner))
    do k = 1, outer
      f(:,0) = 0; b = 0
      do j = 1, n
        !$OMP PARALLEL DO NUM_THREADS(16) IF(inner > 1)
        do i = 1, inner
          f(i,j) = s(i,j,k) + a*f(i,j-1)
        end do
        !$OMP END PARALLEL DO
      end do
      do j = n, 1, -1
        b = s(:,j,k) + a*b
        s(:,j,k) = f(:,j) + b - s(:,j,k)
      end do
    end do
  end subroutine recurse

end program main
