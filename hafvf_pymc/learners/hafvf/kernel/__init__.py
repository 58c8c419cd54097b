"""The filter's equations, each with its hand-written adjoint, on `simd.lanes`."""
