//! Examines the machine and checks its kernels.
